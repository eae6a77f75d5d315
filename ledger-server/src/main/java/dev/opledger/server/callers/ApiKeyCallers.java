package dev.opledger.server.callers;

import dev.opledger.internal.caller.CallerKind;
import dev.opledger.internal.caller.Credentials;
import java.util.Optional;
import java.util.regex.Pattern;

/**
 * Names the caller by the value of {@code authorization}. A credential that changes would make a
 * retry look like another caller's call, and run it again. So those that can be recognised name
 * nobody. Thread-safe.
 */
public final class ApiKeyCallers implements CallerKind {
  private static final CallerKind AUTHORIZATION = CallerKind.header("authorization");

  /** A JWT, signed or encrypted, begins with a JSON object in base64. The other is a PASETO. */
  private static final Pattern EXPIRING =
      Pattern.compile(
          "(?<![\\w-])(?:(?:eyJ|eyA|ewo|ew0)[\\w-]*+\\.[\\w-]*+\\.|v\\d\\.(?:local|public)\\.)");

  private static final Pattern SIGNING_SCHEME =
      Pattern.compile(
          "(?i)(?:aws|digest|dpop|hawk|mac|negotiate|ntlm|scram|sharedkey|signature)\\b.*|aws4.*|sharedkeylite|.*(?:hmac|-sha).*");
  private static final Pattern SIGNATURE = Pattern.compile("(?i)(?:signature|nonce|\\bsig)\\s*=");

  private final RefusalLog refusals = new RefusalLog();

  @Override
  public Optional<String> nameOf(Credentials call) {
    return AUTHORIZATION.nameOf(call).flatMap(this::check);
  }

  private Optional<String> check(String value) {
    String[] words = value.split("\\s+", 2);
    String scheme = words.length == 1 ? "" : words[0];
    if (EXPIRING.matcher(value).find()) {
      return refusals.refuse("a token is a JWT or its like, which expires. Use --caller jwt");
    }
    if (SIGNING_SCHEME.matcher(scheme).matches() || SIGNATURE.matcher(value).find()) {
      return refusals.refuse("a call is signed, so the authorization of its retry would differ");
    }
    if (scheme.equalsIgnoreCase("basic")) {
      return refusals.refuse("a call uses Basic, whose password could be guessed from its hash");
    }
    // A scheme with nothing after it, as from a variable that is not set.
    return value.matches("(?i)bearer|basic|token|apikey|") ? Optional.empty() : Optional.of(value);
  }
}

package dev.opledger.server.callers;

import dev.opledger.internal.caller.CallerKind;
import dev.opledger.internal.caller.Credentials;
import java.util.List;
import java.util.Optional;

/** One caller for all calls that bring no credentials. Thread-safe. */
public final class SingleCaller implements CallerKind {
  private static final List<String> CREDENTIALS = List.of("authorization", "cookie");

  private final RefusalLog refusals = new RefusalLog();

  @Override
  public Optional<String> nameOf(Credentials call) {
    if (CREDENTIALS.stream().allMatch(name -> call.header(name).isEmpty())) {
      return SINGLE.nameOf(call);
    }
    return refusals.refuse(
        "a call has authorization or cookie, and under --caller single its replay would skip the"
            + " upstream's check of them. Use --caller jwt, api-key, mtls or header:NAME, or"
            + " anyone if all clients may see each other's answers");
  }
}

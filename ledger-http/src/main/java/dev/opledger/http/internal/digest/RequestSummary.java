package dev.opledger.http.internal.digest;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.Objects.requireNonNull;

import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Percent;
import dev.opledger.http.internal.wire.RequestHead;
import dev.opledger.internal.model.Hash;
import dev.opledger.internal.model.Labels;
import dev.opledger.internal.model.RequestDigest;
import dev.opledger.internal.model.Text;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * What the ledger takes from a request. The digest is a storage format, which
 * docs/internals/formats.md defines.
 *
 * @param fieldKey the key in its body, or empty for none; null if the body may hold one that cannot
 *     be read
 */
public record RequestSummary(RequestDigest digest, Labels labels, @Nullable String fieldKey) {
  private static final Predicate<String> UNRESERVED =
      Pattern.compile("[A-Za-z0-9._~-]").asMatchPredicate();

  public static RequestSummary of(RequestHead head, byte[] body, JsonFields fields)
      throws OverLimitException {
    String type = head.mediaType();
    boolean isJson = type.equals("application/json") || type.endsWith("+json");
    // Many servers read JSON whatever the type says, and curl says that it sends a form.
    JsonDigest.Summary json =
        isJson || !fields.equals(JsonFields.NONE) ? JsonDigest.read(body, fields) : null;
    if (json == null) {
      RequestDigest digest = RequestDigest.of(digest(head, notJson(head, body)));
      return new RequestSummary(
          digest, labels(head, fields, Map.of()), isJson && body.length > 0 ? null : "");
    }
    Hash named = digest(head, tagged('j', json.hash()));
    // The second is the digest with no field named, so that a new rule does not refuse a retry.
    Hash plain = named;
    if (!isJson) {
      plain = digest(head, notJson(head, body));
    } else if (!fields.ignored().isEmpty()) {
      plain =
          digest(head, tagged('j', requireNonNull(JsonDigest.read(body, JsonFields.NONE)).hash()));
    }
    return new RequestSummary(
        RequestDigest.ofAll(named, plain, named),
        labels(head, fields, json.values()),
        json.keyIsUnclear() ? null : json.values().getOrDefault(fields.key(), ""));
  }

  /** For a multipart body that a container has taken apart. */
  public static RequestSummary of(RequestHead head, MultipartDigest parts)
      throws OverLimitException {
    Hash digest = digest(head, tagged('m', parts.finish()));
    return new RequestSummary(
        RequestDigest.of(digest), labels(head, JsonFields.NONE, Map.of()), "");
  }

  private static Hash notJson(RequestHead head, byte[] body) throws OverLimitException {
    if (head.isForm() && body.length > 0) {
      return tagged('f', Forms.digest(new String(body, ISO_8859_1)));
    }
    Hash parts =
        head.isMultipart()
            ? MultipartDigest.of(requireNonNull(head.headers().get(HeaderMap.CONTENT_TYPE)), body)
            : null;
    return parts == null ? tagged('b', Hash.sha256(body)) : tagged('m', parts);
  }

  private static Hash tagged(char kind, Hash body) {
    return new Digester().tag(kind).hash(body).finish();
  }

  private static Hash digest(RequestHead head, Hash body) throws OverLimitException {
    // A retry may go to another instance, by another address.
    String host = isAddress(head.host()) ? "" : head.host().toLowerCase(Locale.ROOT);
    return new Digester()
        .tag('1')
        .text(head.verb())
        .text(withoutLast('.', host))
        .text(withoutLast('/', Percent.decode(head.path(), UNRESERVED)))
        .hash(Forms.digest(head.query()))
        .hash(body)
        .finish();
  }

  private static boolean isAddress(String host) {
    return host.contains(":")
        || Text.consistsOf(host, each -> each == '.' || (each >= '0' && each <= '9'));
  }

  private static String withoutLast(char last, String text) {
    return text.endsWith(String.valueOf(last)) ? text.substring(0, text.length() - 1) : text;
  }

  private static Labels labels(RequestHead head, JsonFields fields, Map<String, String> found) {
    Map<String, String> labels = new HashMap<>(found);
    labels.keySet().retainAll(fields.labels());
    labels.put(JsonFields.REQUEST_LABEL, head.verb() + " " + head.path());
    return Labels.ofChecked(labels);
  }
}

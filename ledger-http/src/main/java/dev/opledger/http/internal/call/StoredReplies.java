package dev.opledger.http.internal.call;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.Objects.requireNonNullElse;

import dev.opledger.http.internal.digest.JsonDigest;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Problems;
import dev.opledger.http.internal.wire.Reply;
import dev.opledger.internal.model.Outcome;
import dev.opledger.internal.model.Outcome.Entry;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.zip.GZIPInputStream;
import java.util.zip.InflaterInputStream;

/** Turns a handler's reply into the outcome that is stored, and that into a replay. */
final class StoredReplies {
  private static final String ERROR_PAGE = ":error-page";

  /** Tells a handler's reply with no content type from a finding, which cannot give one. */
  private static final String UNTYPED = ":untyped";

  private static final int MAX_INFLATED_BYTES = 16 << 20;
  private static final Pattern REFUSED = Pattern.compile(".*;\\s*q\\s*=\\s*0(\\.0*)?");

  private StoredReplies() {}

  static Outcome toOutcome(Reply reply, boolean success) {
    List<Entry> entries = new ArrayList<>();
    replayable(reply.headers().copy())
        .forEach((name, value) -> entries.add(new Entry(name, value.getBytes(ISO_8859_1))));
    if (reply.errorPage() != null) {
      entries.add(new Entry(ERROR_PAGE, new byte[0]));
    } else if (reply.headers().get(HeaderMap.CONTENT_TYPE) == null) {
      entries.add(new Entry(UNTYPED, new byte[0]));
    }
    int code = (success ? Outcome.success(null) : Outcome.refusal("")).code();
    String message = requireNonNullElse(reply.errorPage(), "");
    return new Outcome(code, message, entries, List.of(), reply.body())
        .withHttpStatus(reply.status());
  }

  /** {@code accepted} are the items of the retry's Accept-Encoding. */
  static Reply toReplay(Outcome outcome, List<String> accepted) {
    byte[] body = outcome.body();
    if (body == null) {
      return withoutBody(outcome.httpStatus(), outcome.message());
    }
    HeaderMap headers = new HeaderMap();
    for (Entry entry : requireNonNullElse(outcome.headers(), List.<Entry>of())) {
      headers.add(entry.name(), new String(entry.value(), ISO_8859_1));
    }
    String errorPage = headers.get(ERROR_PAGE) == null ? null : outcome.message();
    if (headers.get(UNTYPED) == null
        && headers.get(HeaderMap.CONTENT_TYPE) == null
        && JsonDigest.isJson(body)) {
      headers.add(HeaderMap.CONTENT_TYPE, "application/json");
    }
    // An upstream's own completion can hold any header.
    replayable(headers);
    return new Reply(outcome.httpStatus(), headers, readable(body, headers, accepted), errorPage);
  }

  /** For an error whose body was too large, has been redacted, or is a finding's. */
  static Reply withoutBody(int status, String message) {
    return Problems.of(
        status, message.isEmpty() ? "The body of this answer was not kept." : message);
  }

  private static HeaderMap replayable(HeaderMap headers) {
    headers.removeHopByHop();
    headers.removeIf(name -> name.startsWith(":") || HeaderMap.isLedgers(name));
    List.of(HeaderMap.SET_COOKIE, HeaderMap.CONTENT_LENGTH, "Date").forEach(headers::remove);
    return headers;
  }

  /** Handlers are asked not to compress. Some do all the same. */
  private static byte[] readable(byte[] body, HeaderMap headers, List<String> accepted) {
    String coding = String.join(",", headers.items("Content-Encoding"));
    if (!(coding.equals("gzip") || coding.equals("deflate"))
        || accepted.stream()
            .anyMatch(item -> item.startsWith(coding) && !REFUSED.matcher(item).matches())) {
      return body;
    }
    InputStream stored = new ByteArrayInputStream(body);
    try (InputStream in =
        coding.equals("gzip") ? new GZIPInputStream(stored) : new InflaterInputStream(stored)) {
      byte[] plain = in.readNBytes(MAX_INFLATED_BYTES);
      if (in.read() >= 0) {
        return body;
      }
      headers.remove("Content-Encoding");
      return plain;
    } catch (IOException corrupt) {
      return body;
    }
  }
}

package dev.opledger.http.internal.servlet;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.http.internal.call.KeyedRequest;
import dev.opledger.http.internal.call.RefusedException;
import dev.opledger.http.internal.digest.Forms;
import dev.opledger.http.internal.digest.JsonFields;
import dev.opledger.http.internal.digest.MultipartDigest;
import dev.opledger.http.internal.digest.RequestSummary;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.RequestHead;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.Part;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.URLEncoder;
import java.nio.charset.Charset;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A keyed request's body. The container may have taken it apart already, as when a filter before
 * this one has asked for a parameter.
 *
 * @param unread null if the container has it, and the handler gets it from there
 */
@SuppressWarnings("ArrayRecordComponent") // Bodies are megabytes; copying them would be felt.
record RequestBody(byte @Nullable [] unread, KeyedRequest.Reader summary) {
  static RequestBody read(HttpServletRequest request, KeyedRequest keyed, int limitBytes)
      throws IOException, RefusedException {
    RequestHead head = keyed.head();
    long declared = request.getContentLengthLong();
    boolean noParts = false;
    if (head.mediaType().equals("multipart/form-data")) {
      // Only the container knows the servlet's limits on parts, and where they are to be kept.
      try {
        MultipartDigest parts = digest(request.getParts());
        return new RequestBody(null, () -> RequestSummary.of(head, parts));
      } catch (IOException | ServletException | RuntimeException e) {
        // With no setting for parts it has read nothing, and the handler may parse them itself.
        noParts = true;
      }
    }
    if (declared > limitBytes) {
      throw keyed.tooLarge(limitBytes);
    }
    byte[] body =
        noParts ? unreadParts(request, keyed, limitBytes + 1) : readAtMost(request, limitBytes + 1);
    if (body.length > limitBytes) {
      throw keyed.tooLarge(limitBytes);
    }
    JsonFields fields = keyed.route().fields();
    if (body.length == 0 && declared != 0 && head.isForm()) {
      byte[] form = parsedForm(request, head);
      return new RequestBody(null, () -> RequestSummary.of(head, form, fields));
    } else if (body.length == 0 && declared > 0) {
      throw new IllegalStateException(
          "The body of a keyed request was read before the ledger could compare it. Read it behind the ledger, or pass on a request that can be read again.");
    }
    return new RequestBody(body, () -> RequestSummary.of(head, body, fields));
  }

  /** What the request holds in this process's memory. */
  int bytes() {
    return unread == null ? 0 : unread.length;
  }

  /** Refuses the request if the container began to read its parts, and gave up. */
  private static byte[] unreadParts(HttpServletRequest request, KeyedRequest keyed, int most)
      throws RefusedException {
    long declared = request.getContentLengthLong();
    try {
      byte[] body = readAtMost(request, most);
      if (declared < 0 ? body.length > 0 && body[0] == '-' : body.length >= declared) {
        return body;
      }
    } catch (IOException | IllegalStateException closedByTheContainer) {
      // The same as a body whose start is missing.
    }
    throw keyed.malformed("its parts are malformed, or over the servlet's limits");
  }

  private static byte[] readAtMost(HttpServletRequest request, int most) throws IOException {
    InputStream in = request.getInputStream();
    // Asking for no more than is expected spares a large buffer. A filter may have inflated it.
    byte[] expected = in.readNBytes((int) Math.max(0, request.getContentLengthLong()));
    int next = in.read();
    if (next < 0) {
      return expected;
    }
    ByteArrayOutputStream all = new ByteArrayOutputStream();
    all.writeBytes(expected);
    all.write(next);
    all.writeBytes(in.readNBytes(most - all.size()));
    return all.toByteArray();
  }

  private static MultipartDigest digest(Collection<Part> parts) throws IOException {
    MultipartDigest digest = new MultipartDigest();
    for (Part part : parts) {
      HeaderMap headers = new HeaderMap();
      part.getHeaderNames()
          .forEach(name -> part.getHeaders(name).forEach(value -> headers.add(name, value)));
      try (InputStream content = part.getInputStream()) {
        digest.add(headers, content);
      }
    }
    return digest;
  }

  /** Writes the form out again. Of each name's values, those of the query come first. */
  private static byte[] parsedForm(HttpServletRequest request, RequestHead head) {
    Map<String, List<String>> inQuery = Forms.parse(head.query(), UTF_8);
    Charset charset = BufferedRequest.formCharset(request);
    StringJoiner form = new StringJoiner("&");
    request
        .getParameterMap()
        .forEach(
            (name, values) ->
                Stream.of(values)
                    .skip(inQuery.getOrDefault(name, List.of()).size())
                    .forEach(
                        value ->
                            form.add(
                                URLEncoder.encode(name, charset)
                                    + "="
                                    + URLEncoder.encode(value, charset))));
    return form.toString().getBytes(UTF_8);
  }
}

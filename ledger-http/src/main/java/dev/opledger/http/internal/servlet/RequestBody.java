package dev.opledger.http.internal.servlet;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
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
import java.util.regex.Pattern;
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
  private static final Pattern FIRST_PART = Pattern.compile("(?m)^--.{1,80}\\R.");

  static RequestBody read(HttpServletRequest request, KeyedRequest keyed, int limitBytes)
      throws IOException, RefusedException {
    RequestHead head = keyed.head();
    JsonFields fields = keyed.route().fields();
    // Only the container knows the servlet's limits on parts, and where they are to be kept. Of any
    // other multipart type it would leave out the parts that have no name.
    boolean isFormData = head.mediaType().equals("multipart/form-data");
    RequestBody parts = isFormData ? containersParts(request, head) : null;
    if (parts != null) {
      return parts;
    }
    long declared = request.getContentLengthLong();
    if (head.isMultipart()) {
      byte[] unread = unreadParts(request, keyed, limitBytes);
      parts =
          unread == null
              ? containersParts(request, head)
              : new RequestBody(unread, () -> RequestSummary.of(head, unread, fields));
      if (parts == null) {
        throw keyed.malformed("its parts are malformed, or over the servlet's limits");
      }
      return parts;
    }
    boolean wasRead =
        request.getHeader("Transfer-Encoding") != null && request.getInputStream().isFinished();
    byte[] body = readWhole(request, keyed, limitBytes);
    if (body.length == 0 && declared != 0 && head.isForm()) {
      byte[] form = parsedForm(request, head);
      return new RequestBody(null, () -> RequestSummary.of(head, form, fields));
    } else if (body.length == 0 && (declared > 0 || wasRead)) {
      throw new IllegalStateException(
          "The body of a keyed request was read before the ledger could compare it. Read it behind the ledger, or pass on a request that can be read again.");
    }
    return new RequestBody(body, () -> RequestSummary.of(head, body, fields));
  }

  /** What the request holds in this process's memory. */
  int bytes() {
    return unread == null ? 0 : unread.length;
  }

  /** Null if it cannot read them, as when the servlet has no setting for parts. */
  private static @Nullable RequestBody containersParts(
      HttpServletRequest request, RequestHead head) {
    try {
      MultipartDigest parts = digest(request.getParts());
      return new RequestBody(null, () -> RequestSummary.of(head, parts));
    } catch (IOException | ServletException | RuntimeException e) {
      return null;
    }
  }

  /** Null if the container has read some or all of them. */
  private static byte @Nullable [] unreadParts(
      HttpServletRequest request, KeyedRequest keyed, int limitBytes) throws RefusedException {
    long declared = request.getContentLengthLong();
    try {
      if (declared != 0 && request.getInputStream().isFinished()) {
        return null;
      }
      byte[] body = readWhole(request, keyed, limitBytes);
      // With no length to go by, what is left after the last part has no boundary before a header.
      boolean isWhole =
          declared < 0
              ? FIRST_PART.matcher(new String(body, ISO_8859_1)).find()
              : body.length >= declared;
      return isWhole ? body : null;
    } catch (IOException | IllegalStateException closedByTheContainer) {
      return null;
    }
  }

  private static byte[] readWhole(HttpServletRequest request, KeyedRequest keyed, int limitBytes)
      throws IOException, RefusedException {
    byte[] body =
        request.getContentLengthLong() > limitBytes ? null : readAtMost(request, limitBytes + 1);
    if (body == null || body.length > limitBytes) {
      throw keyed.tooLarge(limitBytes);
    }
    return body;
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

package dev.opledger.http.internal.wire;

import static java.util.Objects.requireNonNullElse;

import java.util.Locale;

/**
 * A request without its body. The path and the query are as the client sent them, but in ASCII.
 *
 * @param host without its port
 * @param query empty if there is none
 */
public record RequestHead(String verb, String host, String path, String query, HeaderMap headers) {
  public RequestHead {
    path = Percent.escapeNonAscii(path);
    query = Percent.escapeNonAscii(query);
  }

  /**
   * Such as {@code application/json}: in lower case, with no parameters. Empty if there is none.
   */
  public String mediaType() {
    String type = requireNonNullElse(headers.get(HeaderMap.CONTENT_TYPE), "");
    return type.split(";", 2)[0].strip().toLowerCase(Locale.ROOT);
  }

  public boolean isForm() {
    return mediaType().equals("application/x-www-form-urlencoded");
  }

  public boolean isMultipart() {
    return mediaType().startsWith("multipart/");
  }
}

package dev.opledger.http.internal.servlet;

import dev.opledger.internal.caller.Credentials;
import jakarta.servlet.http.HttpServletRequest;
import java.security.cert.X509Certificate;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** What a servlet request brings that can name its caller. */
public record RequestCredentials(HttpServletRequest request) implements Credentials {
  @Override
  public List<String> header(String name) {
    return Collections.list(request.getHeaders(name));
  }

  @Override
  public Optional<X509Certificate> certificate() {
    return request.getAttribute("jakarta.servlet.request.X509Certificate")
            instanceof X509Certificate[] chain
        ? Stream.of(chain).findFirst()
        : Optional.empty();
  }
}

package dev.opledger.server.cli;

import dev.opledger.server.policy.Protocol;
import dev.opledger.server.startup.HostPort;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** The value of {@code --upstream}: {@code HOST:PORT} for gRPC, or a URL for HTTP. */
record UpstreamAddress(Protocol protocol, HostPort address, boolean https) {
  private static final Pattern URL = Pattern.compile("(?is)http(s?)://([^/?#]*)/?(.*)");

  static final class Parser implements ITypeConverter<UpstreamAddress> {
    @Override
    public UpstreamAddress convert(String text) {
      Matcher url = URL.matcher(text.strip());
      if (!url.matches()) {
        return new UpstreamAddress(Protocol.GRPC, HostPort.parse(text), false);
      }
      String authority = url.group(2);
      if (!url.group(3).isEmpty() || !HostPort.isAuthority(authority)) {
        throw new TypeConversionException(
            "an HTTP upstream is http://HOST:PORT or https://HOST:PORT, with no user, path or query");
      }
      boolean https = !url.group(1).isEmpty();
      String port = authority.matches(".*:[0-9]+") ? "" : https ? ":443" : ":80";
      return new UpstreamAddress(Protocol.HTTP, HostPort.parse(authority + port), https);
    }
  }
}

package dev.opledger.grpc;

import java.net.InetSocketAddress;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads addresses as people write them in a server's settings. */
public final class Addresses {
  private static final Pattern FORM = Pattern.compile("(\\[[0-9a-fA-F:.]+]|[\\w.-]*):([0-9]{1,5})");

  private Addresses() {}

  /**
   * Reads {@code HOST:PORT}, and looks nothing up. No host means every interface. An IPv6 host
   * needs its brackets, and keeps them.
   *
   * @throws IllegalArgumentException for any other text
   */
  public static InetSocketAddress parse(String text) {
    Matcher form = FORM.matcher(text.strip());
    if (!form.matches() || Integer.parseInt(form.group(2)) > 65_535) {
      throw new IllegalArgumentException(
          "'" + text + "' is not HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051");
    }
    return InetSocketAddress.createUnresolved(
        form.group(1).isEmpty() ? "0.0.0.0" : form.group(1), Integer.parseInt(form.group(2)));
  }
}

package dev.opledger.it.http;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/**
 * A response.
 *
 * @param headers by name in lower case
 * @param body a character for each byte
 */
record Got(int status, Map<String, List<String>> headers, String body) {
  static Got read(InputStream socket, boolean headOnly) throws IOException {
    InputStream in = new java.io.BufferedInputStream(socket);
    int status = Integer.parseInt(line(in).substring(9, 12));
    Map<String, List<String>> headers = new TreeMap<>();
    for (String line = line(in); !line.isEmpty(); line = line(in)) {
      String[] header = line.split(":", 2);
      headers
          .computeIfAbsent(header[0].toLowerCase(Locale.ROOT), name -> new ArrayList<>())
          .add(header[1].strip());
    }
    if (status == 100) {
      return read(in, headOnly);
    }
    ByteArrayOutputStream body = new ByteArrayOutputStream();
    if (headOnly || status == 204 || status == 304) {
      return new Got(status, headers, "");
    } else if (headers.containsKey("transfer-encoding")) {
      for (int size = Integer.parseInt(line(in), 16);
          size > 0;
          size = Integer.parseInt(line(in), 16)) {
        body.writeBytes(in.readNBytes(size));
        line(in);
      }
    } else {
      body.writeBytes(
          in.readNBytes(
              Integer.parseInt(
                  headers.getOrDefault("content-length", List.of("99999999")).get(0))));
    }
    return new Got(status, headers, body.toString(ISO_8859_1));
  }

  static String line(InputStream in) throws IOException {
    StringBuilder line = new StringBuilder();
    for (int next = in.read(); next != '\n'; next = in.read()) {
      if (next < 0) {
        throw new java.io.EOFException("the connection ended after: " + line);
      }
      line.append((char) next);
    }
    return line.toString().strip();
  }

  /** Null if it is missing. */
  String header(String name) {
    List<String> values = headers.get(name.toLowerCase(Locale.ROOT));
    return values == null ? null : String.join(", ", values);
  }

  String id() {
    return header("Opledger-Operation-Id");
  }

  /** The status, and then the ledger's reason or the word "replayed" if there is one. */
  String verdict() {
    String reason = header("Opledger-Reason");
    return status
        + (reason != null
            ? " " + reason
            : "true".equals(header("Idempotent-Replayed")) ? " replayed" : "");
  }

  JsonObject json() {
    return JsonParser.parseString(new String(body.getBytes(ISO_8859_1), UTF_8)).getAsJsonObject();
  }

  /** Without what belongs to one connection or moment, and the ledger's own headers. */
  Got plain() {
    Map<String, List<String>> kept = new TreeMap<>(headers);
    kept.keySet()
        .removeAll(
            Set.of(
                "date",
                "connection",
                "content-length",
                "transfer-encoding",
                "opledger-operation-id",
                "idempotent-replayed"));
    return new Got(status, kept, body);
  }

  /** What a replay of it must have. */
  Got stored() {
    Got plain = plain();
    plain.headers.remove("set-cookie");
    return plain;
  }
}

package dev.opledger.server.tls;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.opledger.server.startup.ReloadedFile;
import dev.opledger.server.startup.StartupException;
import java.io.IOException;
import java.io.StringReader;
import java.nio.file.Path;
import java.security.PrivateKey;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import org.bouncycastle.asn1.pkcs.PrivateKeyInfo;
import org.bouncycastle.cert.X509CertificateHolder;
import org.bouncycastle.cert.jcajce.JcaX509CertificateConverter;
import org.bouncycastle.openssl.PEMKeyPair;
import org.bouncycastle.openssl.PEMParser;
import org.bouncycastle.openssl.X509TrustedCertificateBlock;
import org.bouncycastle.openssl.jcajce.JcaPEMKeyConverter;
import org.bouncycastle.util.io.pem.PemObject;
import org.jspecify.annotations.Nullable;

/**
 * The certificates or the key in one PEM file, whatever else it holds. Each method throws {@link
 * StartupException}, which never quotes the file.
 */
final class PemFile {
  private final String name;
  private final String text;

  PemFile(String flag, Path file) {
    this(flag, file, new ReloadedFile.Source(flag, file).read());
  }

  PemFile(String flag, Path file, byte[] bytes) {
    name = flag + " " + file;
    // The parser silently skips a block that does not begin its line, as after a byte-order mark
    // or where two files were joined with no line end between them.
    text = new String(bytes, ISO_8859_1).replaceAll("-----(BEGIN|END) [\\w ]+-----", "\n$0\n");
  }

  /** At least one, in the file's order. */
  List<X509Certificate> certificates() {
    List<X509Certificate> certificates = new ArrayList<>();
    for (Object block : blocks("CERTIFICATE")) {
      Object certificate =
          block instanceof X509TrustedCertificateBlock trusted
              ? trusted.getCertificateHolder()
              : block;
      try {
        certificates.add(
            new JcaX509CertificateConverter().getCertificate((X509CertificateHolder) certificate));
      } catch (CertificateException | ClassCastException e) {
        throw refusal("holds a damaged certificate, number " + (certificates.size() + 1));
      }
    }
    return certificates;
  }

  PrivateKey privateKey() {
    Object block = blocks("PRIVATE KEY").get(0);
    Object key = block instanceof PEMKeyPair pair ? pair.getPrivateKeyInfo() : block;
    if (!(key instanceof PrivateKeyInfo plain)) {
      throw refusal("is encrypted; 'openssl pkey' writes it without its password");
    }
    try {
      return new JcaPEMKeyConverter().getPrivateKey(plain);
    } catch (IOException e) {
      throw refusal("holds a key that is damaged, or of a kind that Java does not know");
    }
  }

  /** What the parser makes of each block whose label ends with {@code kind}. */
  private List<Object> blocks(String kind) {
    String noun = kind.toLowerCase(Locale.ROOT);
    List<Object> found = new ArrayList<>();
    try (PEMParser parser = parserOf(kind)) {
      for (Object block = parser.readObject(); block != null; block = parser.readObject()) {
        found.add(block);
      }
    } catch (IOException | RuntimeException mayQuoteTheFile) {
      throw refusal(
          "is cut short or damaged, or its " + noun + " is in a form that TLS does not use");
    }
    if (found.isEmpty()) {
      throw refusal(
          "holds no %s in PEM, which is ASCII text with a line like -----BEGIN %s-----"
              .formatted(noun, kind));
    }
    return found;
  }

  /** A plain parser fails on a label that it does not know, such as {@code DH PARAMETERS}. */
  private PEMParser parserOf(String kind) {
    return new PEMParser(new StringReader(text)) {
      @Override
      public @Nullable PemObject readPemObject() throws IOException {
        PemObject block = super.readPemObject();
        while (block != null && !block.getType().endsWith(kind)) {
          block = super.readPemObject();
        }
        return block;
      }
    };
  }

  StartupException refusal(String why) {
    return new StartupException(name + " " + why);
  }

  @Override
  public String toString() {
    return name;
  }
}

package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestCertificate;
import dev.opledger.internal.caller.CertificateNames;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The name that a certificate gives its caller is stored, as a hash, and can never change. */
@Tag(Slow.TAG)
class PeerNameTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "CN=mesh | dns:a.test,uri:spiffe://test/a | spiffe://test/a",
        "OU=pay,CN=ann | dns:shared.test | OU=pay,CN=ann",
        "O=Acme | dns:a.test | a.test",
        "O=Acme | ip:127.0.0.1 | O=Acme"
      })
  void mostSpecificNameIsTheCaller(String subject, String names, String caller, @TempDir Path dir)
      throws Exception {
    Path pem = TestCertificate.create(dir, "peer", subject, names).certificate();
    try (InputStream in = Files.newInputStream(pem)) {
      var leaf = (X509Certificate) CertificateFactory.getInstance("X.509").generateCertificate(in);

      assertThat(CertificateNames.of(leaf)).contains(caller);
    }
  }
}

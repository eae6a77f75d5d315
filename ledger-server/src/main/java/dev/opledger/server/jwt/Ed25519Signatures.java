package dev.opledger.server.jwt;

import com.nimbusds.jose.JOSEException;
import com.nimbusds.jose.JWSHeader;
import com.nimbusds.jose.JWSVerifier;
import com.nimbusds.jose.crypto.impl.EdDSAProvider;
import com.nimbusds.jose.jwk.OctetKeyPair;
import com.nimbusds.jose.util.Base64URL;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.PublicKey;
import java.security.Signature;
import org.bouncycastle.asn1.edec.EdECObjectIdentifiers;
import org.bouncycastle.asn1.x509.AlgorithmIdentifier;
import org.bouncycastle.asn1.x509.SubjectPublicKeyInfo;
import org.bouncycastle.openssl.jcajce.JcaPEMKeyConverter;

/** Checks Ed25519 signatures with the JDK. Nimbus's processor knows only RSA, EC and HMAC keys. */
final class Ed25519Signatures extends EdDSAProvider implements JWSVerifier {
  private final PublicKey key;

  Ed25519Signatures(PublicKey key) {
    this.key = key;
  }

  static PublicKey publicKey(OctetKeyPair pair) throws IOException {
    return new JcaPEMKeyConverter()
        .getPublicKey(
            new SubjectPublicKeyInfo(
                new AlgorithmIdentifier(EdECObjectIdentifiers.id_Ed25519), pair.getDecodedX()));
  }

  @Override
  public boolean verify(JWSHeader header, byte[] signed, Base64URL signature) throws JOSEException {
    try {
      Signature check = Signature.getInstance("Ed25519");
      check.initVerify(key);
      check.update(signed);
      return header.getCriticalParams() == null && check.verify(signature.decode());
    } catch (GeneralSecurityException e) {
      throw new JOSEException("Cannot check an Ed25519 signature", e);
    }
  }
}

package dev.opledger.server.tls;

import dev.opledger.server.startup.ReloadedFile;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.PrivateKey;
import java.security.PublicKey;
import java.security.Signature;
import java.security.cert.X509Certificate;
import java.security.interfaces.ECPublicKey;
import java.security.interfaces.RSAPublicKey;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A certificate chain, and the private key that has been proved to belong to it. */
public final class Identity {
  private static final Logger log = LoggerFactory.getLogger(Identity.class);
  private static final Map<String, String> SIGNATURES =
      Map.of("RSA", "SHA256withRSA", "EC", "SHA256withECDSA");

  /** The JDK accepts no shorter key from a peer. */
  private static final int MIN_RSA_BITS = 1024;

  final List<X509Certificate> chain;
  final PrivateKey key;

  private Identity(PemFile chainFile, PemFile keyFile) {
    chain = chainFile.certificates();
    PublicKey open = chain.get(0).getPublicKey();
    if (!SIGNATURES.containsKey(open.getAlgorithm())) {
      throw chainFile.refusal("is for " + open.getAlgorithm() + ", and TLS here needs RSA or EC");
    }
    if (open instanceof RSAPublicKey rsa && rsa.getModulus().bitLength() < MIN_RSA_BITS) {
      throw chainFile.refusal(
          "has an RSA key of under " + MIN_RSA_BITS + " bits; use 2048 or more");
    }
    key = keyFile.privateKey();
    if (!isPair(key, open)) {
      throw keyFile.refusal("is not the key of the first certificate in " + chainFile);
    }
    // Not a refusal, because peers in Go and on OpenSSL do accept it.
    if (open instanceof ECPublicKey ec && ec.getParams().getOrder().bitLength() == 521) {
      log.warn(
          "{} has a P-521 key, which opledger and other peers on BoringSSL refuse;"
              + " use P-256, P-384 or RSA",
          chainFile);
    }
  }

  /** Reads the pair once; {@code flagPrefix} is as for {@link #watch}. */
  public static Identity read(String flagPrefix, Path chain, Path key) {
    return new Identity(
        new PemFile(flagPrefix + "-cert", chain), new PemFile(flagPrefix + "-key", key));
  }

  /**
   * Reads the pair now and whenever either file changes, for the life of the process.
   *
   * @param flagPrefix the flags' names, less {@code -cert} and {@code -key}
   */
  public static Supplier<Identity> watch(String flagPrefix, Path chain, Path key) {
    String chainFlag = flagPrefix + "-cert";
    String keyFlag = flagPrefix + "-key";
    AtomicBoolean replacing = new AtomicBoolean();
    return ReloadedFile.watchTogether(
        List.of(new ReloadedFile.Source(chainFlag, chain), new ReloadedFile.Source(keyFlag, key)),
        contents -> {
          PemFile chainFile = new PemFile(chainFlag, chain, contents.get(0));
          Identity next = new Identity(chainFile, new PemFile(keyFlag, key, contents.get(1)));
          Instant end = next.chain.get(0).getNotAfter().toInstant();
          // At the start there is no better one to keep.
          if (replacing.getAndSet(true) && end.isBefore(Instant.now())) {
            throw chainFile.refusal("expired at " + end);
          }
          return next;
        });
  }

  /** Whether what the key signs is verified by {@code open}. */
  private static boolean isPair(PrivateKey key, PublicKey open) {
    try {
      Signature signature = Signature.getInstance(SIGNATURES.get(open.getAlgorithm()));
      signature.initSign(key);
      byte[] proof = signature.sign();
      signature.initVerify(open);
      return signature.verify(proof);
    } catch (GeneralSecurityException anotherKindOrSize) {
      return false;
    }
  }
}

package dev.opledger.server.jwt;

import com.nimbusds.jwt.proc.BadJWTException;

/** Why a token is refused. The reason is one of a few fixed texts, and quotes nothing of it. */
final class Refusal extends BadJWTException {
  private static final long serialVersionUID = 1;

  Refusal(String reason) {
    super(reason);
  }
}

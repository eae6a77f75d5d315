package dev.opledger.http.internal.call;

import dev.opledger.http.internal.wire.Reply;

/** A request is answered before the ledger has claimed anything for it. */
public final class RefusedException extends Exception {
  private static final long serialVersionUID = 1L;

  private final transient Reply reply;

  RefusedException(Reply reply) {
    super(null, null, false, false);
    this.reply = reply;
  }

  public Reply reply() {
    return reply;
  }
}

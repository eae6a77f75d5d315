package dev.opledger.http.internal.digest;

/** A request is past a limit on its form. The message says which, and quotes nothing of it. */
public final class OverLimitException extends Exception {
  private static final long serialVersionUID = 1L;

  OverLimitException(String what) {
    super(what, null, false, false);
  }
}

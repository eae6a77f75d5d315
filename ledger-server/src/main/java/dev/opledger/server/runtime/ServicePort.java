package dev.opledger.server.runtime;

import dev.opledger.server.startup.HostPort;

/** The port on which clients call. */
public interface ServicePort extends AutoCloseable {
  /** Bounds the wait for calls that the ledger does not track, such as an open stream. */
  int GRACE_SECONDS = 5;

  HostPort address();

  /** Tells clients to take new calls elsewhere. Running calls go on. */
  void stopAccepting();
}

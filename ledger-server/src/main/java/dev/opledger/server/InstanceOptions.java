package dev.opledger.server;

import picocli.CommandLine.Mixin;

/** The flags of every command that serves. */
final class InstanceOptions {
  @Mixin DatabaseOptions database = new DatabaseOptions();
  @Mixin PortOptions ports = new PortOptions();
  @Mixin LedgerOptions ledger = new LedgerOptions();
}

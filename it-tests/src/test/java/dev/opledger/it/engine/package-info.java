/** One ledger's behaviour, through gRPC and {@code runOnce}. */
package dev.opledger.it.engine;

/** The background work under strain: the purge, reconcilers and health. */
package dev.opledger.jdbc.recovery;

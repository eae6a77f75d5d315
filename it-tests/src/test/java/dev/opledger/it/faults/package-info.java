/** Faults placed at chosen moments: cut round trips, crashes, failover and black holes. */
package dev.opledger.it.faults;

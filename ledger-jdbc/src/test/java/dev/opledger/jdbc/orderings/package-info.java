/** Races in the engine, each run in a chosen order on the real store. */
package dev.opledger.jdbc.orderings;

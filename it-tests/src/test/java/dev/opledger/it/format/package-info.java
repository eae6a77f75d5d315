/** A ledger in each released storage format, and its upgrade to today's. */
package dev.opledger.it.format;

/** What operators and retrying clients rely on. */
package dev.opledger.it.operations;

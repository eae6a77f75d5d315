/** The executable's commands, ports and embedded database. */
package dev.opledger.it.server;

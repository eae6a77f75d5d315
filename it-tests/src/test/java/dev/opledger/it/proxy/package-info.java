/** The proxy, as a process in front of real upstreams. */
package dev.opledger.it.proxy;

/** Real server processes with a 256 MB heap, under more than they can carry. */
package dev.opledger.it.overload;

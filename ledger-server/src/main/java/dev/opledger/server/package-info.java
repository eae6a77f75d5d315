/** The executable: its commands, flags, ports and life cycle. Not library API. */
@NullMarked
package dev.opledger.server;

import org.jspecify.annotations.NullMarked;

/** The PostgreSQL server that the executable runs when it is given no database. Not library API. */
@NullMarked
package dev.opledger.postgres;

import org.jspecify.annotations.NullMarked;

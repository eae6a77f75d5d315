package dev.opledger.http.internal.wire;

import org.jspecify.annotations.Nullable;

/**
 * A whole response.
 *
 * @param body null if it could not be kept
 * @param errorPage the message of a servlet's {@code sendError}, for which the container draws the
 *     body; otherwise null
 */
@SuppressWarnings("ArrayRecordComponent") // Bodies are megabytes; copying them would be felt.
public record Reply(
    int status, HeaderMap headers, byte @Nullable [] body, @Nullable String errorPage) {
  public Reply(int status, HeaderMap headers, byte @Nullable [] body) {
    this(status, headers, body, null);
  }
}

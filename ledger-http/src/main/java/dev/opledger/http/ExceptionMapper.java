package dev.opledger.http;

import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;

/** Says what answer an exception of a keyed request's handler stands for. */
@FunctionalInterface
public interface ExceptionMapper {
  /**
   * Writes the answer, which then counts as its status does. A {@code TRANSACTIONAL} attempt is
   * rolled back even if that is a success, and the answer is stored as a refusal.
   *
   * @param response has no status or body yet
   * @return false if there is none, and the exception is a failure that says nothing about the
   *     effect
   */
  boolean answer(Throwable thrown, HttpServletRequest request, HttpServletResponse response)
      throws Exception;
}

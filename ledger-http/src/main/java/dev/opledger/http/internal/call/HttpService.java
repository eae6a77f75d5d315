package dev.opledger.http.internal.call;

import dev.opledger.Ledger;
import dev.opledger.Reason;
import dev.opledger.http.internal.wire.Problems;
import dev.opledger.http.internal.wire.Reply;
import dev.opledger.internal.Engine;
import dev.opledger.internal.call.Admission;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.model.Identity;

/** One service's HTTP requests on one ledger. Thread-safe. */
public final class HttpService {
  final Admission admission;
  private final String method;

  /** Throws {@link IllegalArgumentException} for a malformed name. */
  public HttpService(Ledger ledger, String name) {
    this.admission = Engine.of(ledger).admission();
    this.method = methodOf(name);
  }

  /** Throws {@link IllegalArgumentException} for a malformed name. */
  public static String methodOf(String name) {
    return Identity.httpMethod(name);
  }

  /** The method of all its operations. */
  public String method() {
    return method;
  }

  /** The answer to a keyed request that has run nothing, and for which there is no room. */
  public Reply overloaded(String why) {
    return refusal(new Answer.Declined(Reason.OVERLOADED, why));
  }

  Reply refusal(Answer.Declined why) {
    return Problems.of(admission.count(method, why), null);
  }
}

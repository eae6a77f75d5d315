package dev.opledger.harness.chaos.library;

import dev.opledger.demo.v1.BankGrpc;
import dev.opledger.demo.v1.PayoutRequest;
import dev.opledger.demo.v1.PayoutResponse;
import io.grpc.MethodDescriptor;

/**
 * What a request asks its handler to do, by name in its payee. Most misbehave in the first attempt
 * only, so that the key must still end with one effect.
 */
public enum Script {
  ANSWER_THEN_WRITE(Method.WRITE),
  ANSWER_THEN_THROW(Method.WRITE),
  END_THROUGH_UNWRAP(Method.WRITE),
  END_THROUGH_DRIVER_CLASS(Method.WRITE),
  END_THROUGH_ARRAY(Method.WRITE),
  END_THROUGH_METADATA(Method.WRITE),
  END_THROUGH_ESCAPE_SYNTAX(Method.WRITE),
  THROW_WITH_COPY_OPEN(Method.WRITE),

  /** Really ends the transaction, in every attempt. */
  END_THROUGH_LEAKED_CONNECTION(Method.WRITE),

  SUCCEED_IN_TIME(Method.PAY),
  SUCCEED_AFTER_TIMEOUT(Method.PAY),
  DECLARE_NOT_APPLIED_THEN_REFUSE(Method.CONSUME),

  CHARGE_THEN_SAVE(Method.ORDER),
  CHARGE_THEN_THROW(Method.ORDER),
  CHARGE_THEN_REFUSE(Method.ORDER),
  CHARGE_IS_DECLINED(Method.ORDER),
  CHARGE_IS_NOT_ANSWERED(Method.ORDER);

  /** The methods of {@link LibraryServer}, which borrow the bank's messages. */
  enum Method {
    WRITE("Write"),
    PAY("Pay"),
    CONSUME("Consume"),
    ORDER("Order");

    static final String SERVICE = "opledger.chaos.Library";

    private final String name;

    Method(String name) {
      this.name = name;
    }

    MethodDescriptor<PayoutRequest, PayoutResponse> descriptor() {
      return BankGrpc.getPayoutMethod().toBuilder()
          .setFullMethodName(SERVICE + "/" + name)
          .setSchemaDescriptor(null)
          .build();
    }
  }

  private final Method method;

  Script(Method method) {
    this.method = method;
  }

  public MethodDescriptor<PayoutRequest, PayoutResponse> method() {
    return method.descriptor();
  }

  /** Whether its key is meant to become unknown, at least for a time. */
  public boolean leavesUnknown() {
    return this == END_THROUGH_LEAKED_CONNECTION
        || this == SUCCEED_AFTER_TIMEOUT
        || this == CHARGE_IS_NOT_ANSWERED;
  }

  static Script of(PayoutRequest request) {
    return valueOf(request.getPayee());
  }
}

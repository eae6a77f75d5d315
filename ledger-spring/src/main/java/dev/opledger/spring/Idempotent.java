package dev.opledger.spring;

import dev.opledger.Effect;
import io.grpc.Status;
import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Makes a unary method of a gRPC service bean, or a method of a Spring MVC controller, safe to
 * retry: it runs once for each idempotency key, and every duplicate gets its answer. On any other
 * method it fails the application's start.
 *
 * <p>It protects calls that come through the server, and not direct calls of the Java method.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
public @interface Idempotent {
  /**
   * Where the method's effect happens. A {@code TRANSACTIONAL} method runs in one Spring
   * transaction, which commits together with its outcome.
   */
  Effect value();

  /** Whether a call with no key is refused. A {@code TRANSACTIONAL} method always refuses it. */
  boolean requireKey() default false;

  /**
   * A string field of the request, or a member of its JSON body, that holds the key, such as {@code
   * meta.request_id}. The header is used only when the field is empty.
   */
  String keyField() default "";

  /** Request fields, such as a client's timestamp, in which a retry may differ. */
  String[] ignoreFields() default {};

  /**
   * Up to 8 request fields, or 7 members of a JSON body, such as a customer and an amount, that
   * operators see as labels.
   */
  String[] labelFields() default {};

  /** The codes with which a gRPC method fails only when it has had no effect. */
  Status.Code[] notAppliedCodes() default {};

  /** The HTTP statuses with which a controller's method fails only when it has had no effect. */
  int[] notAppliedStatuses() default {};

  /** Replaces {@code opledger.timeout}: a time such as {@code 20s}, or a property placeholder. */
  String timeout() default "";

  /** Replaces {@code opledger.retention}: a time such as {@code 30d}, or a property placeholder. */
  String retention() default "";
}

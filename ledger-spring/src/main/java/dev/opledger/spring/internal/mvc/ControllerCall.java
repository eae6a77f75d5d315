package dev.opledger.spring.internal.mvc;

import dev.opledger.Attempt;
import dev.opledger.Effect;
import dev.opledger.http.Exchange;
import dev.opledger.spring.internal.annotated.MethodSecurity;
import dev.opledger.spring.internal.transaction.SpringTransactions;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.http.ProblemDetail;
import org.springframework.http.ResponseEntity;
import org.springframework.http.converter.HttpMessageConversionException;
import org.springframework.web.ErrorResponse;
import org.springframework.web.HttpMediaTypeNotAcceptableException;
import org.springframework.web.bind.annotation.ResponseBody;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.context.request.async.WebAsyncManager;
import org.springframework.web.context.request.async.WebAsyncUtils;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.servlet.ModelAndView;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerAdapter;

/**
 * One dispatch of a keyed request to its controller: the first, or that with an asynchronous
 * result.
 */
final class ControllerCall {
  private final Exchange exchange;
  private final HandlerMethod method;
  private final Rendering views;
  private final SpringTransactions transactions;
  private final HttpServletRequest request;
  private final HttpServletResponse response;
  private final WebAsyncManager async;

  /** Whether the method has its result, so that a later exception is not its refusal. */
  private boolean returned;

  ControllerCall(
      Exchange exchange, HandlerMethod method, Rendering views, SpringTransactions transactions) {
    this.exchange = exchange;
    this.method = method;
    this.views = views;
    this.transactions = transactions;
    this.request = exchange.request();
    this.response = views.withErrorPages(request, exchange.response());
    this.async = WebAsyncUtils.getAsyncManager(request);
  }

  @Nullable ModelAndView run(
      RequestMappingHandlerAdapter claiming, @Nullable MethodSecurity security) throws Exception {
    request.setAttribute(Rendering.HANDLER, method);
    if (async.hasConcurrentResult()) {
      returned = !(async.getConcurrentResult() instanceof Throwable);
      inAttempt(() -> views.adapter.handle(request, response, method));
      return null;
    }
    exchange.inPlaceOfLostDispatch(this::keepStatusOfResult);
    ClaimingMethod.Claim claim =
        (arguments, invocation) -> {
          if (security != null) {
            security.check(method.getBean(), arguments);
          }
          transactions.releaseIdleConnection();
          inAttempt(() -> invocation.invoke(this::afterMethod));
        };
    request.setAttribute(ClaimingMethod.CLAIM, claim);
    return claiming.handle(request, response, method);
  }

  private void afterMethod() {
    transactions.flush();
    returned = true;
  }

  private interface Work {
    @Nullable ModelAndView run() throws Exception;
  }

  private void inAttempt(Work work) throws Exception {
    try {
      exchange.run(() -> write(work));
    } catch (Carrier released) {
      // The attempt had no effect, so the dispatcher may say what it likes.
      throw released.carried;
    }
  }

  private void write(Work work) throws Carrier {
    try {
      views.render(work.run(), request, response);
    } catch (Exception e) {
      if (!returned) {
        throw new Carrier(e);
      }
      // A converter runs once the status is set, and an external effect stands whatever it does.
      boolean inConverter =
          e instanceof HttpMediaTypeNotAcceptableException
              || e instanceof HttpMessageConversionException;
      if (!inConverter || Attempt.current().effect() == Effect.TRANSACTIONAL) {
        throw new Unwritten(e);
      }
      exchange.dropBody();
    }
    if (response.getStatus() >= HttpServletResponse.SC_BAD_REQUEST) {
      transactions.noteFailure(Attempt.current(), null);
    }
  }

  /** Nothing can be rendered with no request, but most results show their status. */
  private void keepStatusOfResult() throws ServletException {
    Object result = async.getConcurrentResult();
    ResponseStatus declared =
        Optional.ofNullable(method.getMethodAnnotation(ResponseStatus.class))
            .orElseGet(
                () ->
                    AnnotatedElementUtils.findMergedAnnotation(
                        method.getBeanType(), ResponseStatus.class));
    boolean isBody =
        method.hasMethodAnnotation(ResponseBody.class)
            || AnnotatedElementUtils.hasAnnotation(method.getBeanType(), ResponseBody.class);
    if (result instanceof ResponseEntity<?> entity) {
      response.setStatus(entity.getStatusCode().value());
    } else if (!isBody
        || result instanceof Throwable
        || result instanceof ProblemDetail
        || result instanceof ErrorResponse
        || result instanceof ModelAndView) {
      throw new Unwritten(new IllegalStateException("the request ended before its result"));
    } else if (declared != null) {
      response.setStatus(declared.code().value());
    }
  }

  /** Carries a controller's exception, which may be a checked one, through the filter. */
  static class Carrier extends ServletException {
    private static final long serialVersionUID = 1L;

    final Exception carried;

    Carrier(Exception carried) {
      super(carried);
      this.carried = carried;
    }
  }

  /** The method has returned, and its result could not be written. That stands for no status. */
  static final class Unwritten extends Carrier {
    private static final long serialVersionUID = 1L;

    Unwritten(Exception carried) {
      super(carried);
    }
  }
}

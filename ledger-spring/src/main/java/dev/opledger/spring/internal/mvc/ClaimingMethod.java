package dev.opledger.spring.internal.mvc;

import static java.util.Objects.requireNonNull;

import jakarta.servlet.http.HttpServletRequest;
import java.lang.reflect.Modifier;
import org.jspecify.annotations.Nullable;
import org.springframework.util.ReflectionUtils;
import org.springframework.web.context.request.NativeWebRequest;
import org.springframework.web.context.request.ServletWebRequest;
import org.springframework.web.context.request.async.WebAsyncUtils;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.method.support.ModelAndViewContainer;
import org.springframework.web.servlet.ModelAndView;
import org.springframework.web.servlet.View;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerAdapter;
import org.springframework.web.servlet.mvc.method.annotation.ServletInvocableHandlerMethod;
import org.springframework.web.servlet.mvc.support.RedirectAttributes;
import org.springframework.web.servlet.support.RequestContextUtils;

/**
 * One call of a controller's method, with the claim between the binding of its arguments and the
 * method itself. The attempt goes on until its result has been written, since that is its outcome.
 */
final class ClaimingMethod extends ServletInvocableHandlerMethod {
  /** The request's attribute that has its {@link Claim}. */
  static final String CLAIM = ClaimingMethod.class.getName();

  interface Claim {
    /** Runs the invocation if the claim wins, and answers the request in any case. */
    void run(@Nullable Object[] arguments, Invocation invocation) throws Exception;
  }

  interface Invocation {
    /** Returns the view to render, or null if the response has been written. */
    @Nullable ModelAndView invoke(Runnable afterMethod) throws Exception;
  }

  private @Nullable Object @Nullable [] bound;
  private @Nullable Runnable afterMethod;

  private ClaimingMethod(HandlerMethod method) {
    super(method);
  }

  /** An adapter with all the settings of the application's, many of which have no getter. */
  static RequestMappingHandlerAdapter adapterLike(RequestMappingHandlerAdapter own) {
    if (own.getClass() != RequestMappingHandlerAdapter.class) {
      throw new IllegalArgumentException(
          "the application has a RequestMappingHandlerAdapter of its own class, whose code the starter would leave out. Use IdempotencyFilter");
    }
    RequestMappingHandlerAdapter claiming =
        new RequestMappingHandlerAdapter() {
          @Override
          protected ServletInvocableHandlerMethod createInvocableHandlerMethod(
              HandlerMethod method) {
            return new ClaimingMethod(method);
          }
        };
    ReflectionUtils.doWithFields(
        RequestMappingHandlerAdapter.class,
        field -> {
          ReflectionUtils.makeAccessible(field);
          field.set(claiming, field.get(own));
        },
        field -> !Modifier.isStatic(field.getModifiers()));
    return claiming;
  }

  @Override
  public void invokeAndHandle(
      ServletWebRequest request, ModelAndViewContainer views, @Nullable Object... provided)
      throws Exception {
    try {
      var unused = invokeForRequest(request, views, provided);
    } catch (Bound expected) {
      // Spring has bound and validated the arguments.
    }
    Claim claim = (Claim) requireNonNull(request.getRequest().getAttribute(CLAIM));
    claim.run(
        requireNonNull(bound),
        after -> {
          afterMethod = after;
          super.invokeAndHandle(request, views, provided);
          return views.isRequestHandled() || isAsynchronous(request)
              ? null
              : toView(views, request.getRequest());
        });
    if (!isAsynchronous(request)) {
      views.setRequestHandled(true);
    }
  }

  @Override
  protected @Nullable Object[] getMethodArgumentValues(
      NativeWebRequest request, @Nullable ModelAndViewContainer views, @Nullable Object... provided)
      throws Exception {
    return bound == null ? super.getMethodArgumentValues(request, views, provided) : bound;
  }

  @Override
  public boolean shouldValidateArguments() {
    return bound == null && super.shouldValidateArguments();
  }

  @Override
  protected @Nullable Object doInvoke(@Nullable Object... arguments) throws Exception {
    if (afterMethod == null) {
      bound = arguments;
      throw new Bound();
    }
    Object result = super.doInvoke(arguments);
    afterMethod.run();
    return result;
  }

  private static boolean isAsynchronous(ServletWebRequest request) {
    return WebAsyncUtils.getAsyncManager(request).isConcurrentHandlingStarted();
  }

  private static ModelAndView toView(ModelAndViewContainer views, HttpServletRequest request) {
    ModelAndView view = new ModelAndView(views.getViewName(), views.getModel(), views.getStatus());
    if (views.getView() instanceof View given) {
      view.setView(given);
    }
    if (views.getModel() instanceof RedirectAttributes redirect) {
      RequestContextUtils.getOutputFlashMap(request).putAll(redirect.getFlashAttributes());
    }
    return view;
  }

  /** Stops Spring just before it calls the method. */
  private static final class Bound extends RuntimeException {
    private static final long serialVersionUID = 1L;

    Bound() {
      super(null, null, false, false);
    }
  }
}

package dev.opledger.spring.internal.mvc;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.web.error.ErrorPage;
import org.springframework.boot.web.server.AbstractConfigurableWebServerFactory;
import org.springframework.boot.web.server.context.WebServerApplicationContext;
import org.springframework.context.ApplicationContext;
import org.springframework.core.annotation.AnnotationAwareOrderComparator;
import org.springframework.web.servlet.DispatcherServlet;
import org.springframework.web.servlet.HandlerExceptionResolver;
import org.springframework.web.servlet.HandlerExecutionChain;
import org.springframework.web.servlet.HandlerMapping;
import org.springframework.web.servlet.ModelAndView;
import org.springframework.web.servlet.RequestToViewNameTranslator;
import org.springframework.web.servlet.View;
import org.springframework.web.servlet.ViewResolver;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerAdapter;
import org.springframework.web.servlet.support.RequestContextUtils;
import org.springframework.web.util.ServletRequestPathUtils;

/**
 * Does within an attempt what the dispatcher and the container would do after it, with the same
 * beans: views, exception handlers and error pages. So the stored response is the one that the
 * client gets.
 */
final class Rendering {
  /**
   * The request's handler, with its controller. Spring's own attribute has only the bean's name.
   */
  static final String HANDLER = Rendering.class.getName() + ".handler";

  final RequestMappingHandlerAdapter adapter;

  private final ApplicationContext context;
  private final List<HandlerExceptionResolver> exceptionResolvers;
  private final List<ViewResolver> viewResolvers;
  private final Collection<ErrorPage> errorPages;

  Rendering(ApplicationContext context) {
    this.context = context;
    this.adapter =
        context.getBean("requestMappingHandlerAdapter", RequestMappingHandlerAdapter.class);
    this.exceptionResolvers = inOrder(context, HandlerExceptionResolver.class);
    this.viewResolvers = inOrder(context, ViewResolver.class);
    AbstractConfigurableWebServerFactory server =
        context instanceof WebServerApplicationContext
            ? context.getBeanProvider(AbstractConfigurableWebServerFactory.class).getIfUnique()
            : null;
    this.errorPages = server == null ? List.of() : server.getErrorPages();
  }

  private static <T> List<T> inOrder(ApplicationContext context, Class<T> type) {
    return context.getBeansOfType(type).values().stream()
        .sorted(AnnotationAwareOrderComparator.INSTANCE)
        .toList();
  }

  /** Does nothing for null. */
  void render(@Nullable ModelAndView view, HttpServletRequest request, HttpServletResponse response)
      throws Exception {
    if (view == null) {
      return;
    }
    Locale locale = RequestContextUtils.getLocale(request);
    response.setLocale(locale);
    View found = view.getView();
    if (found == null) {
      String name =
          view.hasView()
              ? view.getViewName()
              : context.getBean(RequestToViewNameTranslator.class).getViewName(request);
      found = resolve(requireNonNull(name), locale);
    }
    if (view.getStatus() != null) {
      request.setAttribute(View.RESPONSE_STATUS_ATTRIBUTE, view.getStatus());
      response.setStatus(view.getStatus().value());
    }
    found.render(view.getModel(), request, response);
  }

  private View resolve(String name, Locale locale) throws Exception {
    for (ViewResolver resolver : viewResolvers) {
      View view = resolver.resolveViewName(name, locale);
      if (view != null) {
        return view;
      }
    }
    throw new ServletException("there is no view " + name);
  }

  /** Writes what the application makes of an exception. False if it makes nothing of it. */
  boolean answer(Throwable thrown, HttpServletRequest request, HttpServletResponse held) {
    Exception failure = thrown instanceof Exception plain ? plain : new ServletException(thrown);
    HttpServletResponse response = withErrorPages(request, held);
    Object handler = request.getAttribute(HANDLER);
    request.removeAttribute(HandlerMapping.PRODUCIBLE_MEDIA_TYPES_ATTRIBUTE);
    request.setAttribute(DispatcherServlet.EXCEPTION_ATTRIBUTE, failure);
    try {
      for (HandlerExceptionResolver resolver : exceptionResolvers) {
        ModelAndView view = resolver.resolveException(request, response, handler, failure);
        if (view != null) {
          render(view.isEmpty() ? null : view, request, response);
          return true;
        }
      }
      return false;
    } catch (Exception e) {
      if (e.equals(failure)) {
        // Spring Security's resolver throws a denial on, for its filter.
        return false;
      }
      throw new IllegalStateException("the answer to an exception could not be written", e);
    }
  }

  /** The container would draw the page again for each replay, with a new time in it. */
  HttpServletResponse withErrorPages(HttpServletRequest request, HttpServletResponse held) {
    return new HttpServletResponseWrapper(held) {
      @Override
      public void sendError(int status) throws IOException {
        sendError(status, "");
      }

      @Override
      public void sendError(int status, @Nullable String message) throws IOException {
        if (!drawErrorPage(request, held, status, requireNonNullElse(message, ""))) {
          held.sendError(status, message);
        }
      }
    };
  }

  /** False if the page is not a controller's, or cannot be drawn for this request. */
  private boolean drawErrorPage(
      HttpServletRequest request, HttpServletResponse held, int status, String message)
      throws IOException {
    ErrorPage page =
        errorPages.stream()
            .filter(each -> each.getStatusCode() == status || each.isGlobal())
            .min(Comparator.comparing(ErrorPage::isGlobal))
            .orElse(null);
    held.resetBuffer();
    if (page == null) {
      return false;
    }
    held.setContentType(null);
    held.setStatus(status);
    try {
      HttpServletRequest error = new ErrorPageRequest(request, page.getPath(), status, message);
      var unused = ServletRequestPathUtils.parseAndCache(error);
      HandlerExecutionChain chain =
          context.getBean("requestMappingHandlerMapping", HandlerMapping.class).getHandler(error);
      if (chain == null) {
        return false;
      }
      render(adapter.handle(error, held, chain.getHandler()), error, held);
    } catch (Exception leftToTheContainer) {
      return false;
    }
    held.getOutputStream().close();
    return true;
  }
}

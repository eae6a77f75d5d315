package dev.opledger.it.http;

import dev.opledger.fixtures.Unchecked;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.ServletContext;
import jakarta.servlet.ServletContextEvent;
import jakarta.servlet.ServletContextListener;
import jakarta.servlet.http.HttpServlet;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Consumer;
import org.apache.catalina.Context;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;
import org.apache.tomcat.util.descriptor.web.ErrorPage;
import org.eclipse.jetty.ee11.servlet.ErrorPageErrorHandler;
import org.eclipse.jetty.ee11.servlet.ServletContextHandler;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;

/** A servlet container on loopback. The status 410 has an error page, at {@code /error-page}. */
enum Container {
  TOMCAT {
    @Override
    Running start(String contextPath, Consumer<ServletContext> setUp) throws Exception {
      Path base = Files.createTempDirectory(Path.of("target"), "tomcat").toAbsolutePath();
      Tomcat tomcat = new Tomcat();
      tomcat.setBaseDir(base.toString());
      Connector connector = new Connector();
      connector.setProperty("address", "127.0.0.1");
      connector.setProperty("maxSwallowSize", "-1");
      connector.setPort(0);
      tomcat.setConnector(connector);
      Context context = tomcat.addContext(contextPath, base.toString());
      context.addServletContainerInitializer((classes, servlets) -> setUp.accept(servlets), null);
      ErrorPage page = new ErrorPage();
      page.setErrorCode(410);
      page.setLocation("/error-page");
      context.addErrorPage(page);
      tomcat.start();
      return new Running(
          connector.getLocalPort(),
          () -> {
            tomcat.stop();
            tomcat.destroy();
          });
    }
  },

  JETTY {
    @Override
    Running start(String contextPath, Consumer<ServletContext> setUp) throws Exception {
      Server server = new Server(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
      ServerConnector connector = (ServerConnector) server.getConnectors()[0];
      connector.setAcceptQueueSize(1024);
      connector
          .getConnectionFactory(HttpConnectionFactory.class)
          .getHttpConfiguration()
          .setUriCompliance(UriCompliance.UNSAFE);
      ServletContextHandler context =
          new ServletContextHandler(
              contextPath.isEmpty() ? "/" : contextPath, ServletContextHandler.SESSIONS);
      context.getServletHandler().setDecodeAmbiguousURIs(true);
      context.addEventListener(
          new ServletContextListener() {
            @Override
            public void contextInitialized(ServletContextEvent event) {
              setUp.accept(event.getServletContext());
            }
          });
      ErrorPageErrorHandler pages = new ErrorPageErrorHandler();
      pages.addErrorPage(410, "/error-page");
      context.setErrorHandler(pages);
      server.setHandler(context);
      server.start();
      return new Running(connector.getLocalPort(), server::stop);
    }
  };

  record Running(int port, AutoCloseable stop) implements AutoCloseable {
    @Override
    public void close() {
      Unchecked.run(stop::close);
    }
  }

  abstract Running start(String contextPath, Consumer<ServletContext> setUp) throws Exception;

  /** Serves one servlet at every path, behind these filters. */
  Running serve(HttpServlet servlet, Filter... filters) {
    return Unchecked.get(() -> start("", context -> mount(context, servlet, filters)));
  }

  static void mount(ServletContext context, HttpServlet servlet, Filter... filters) {
    var registered = context.addServlet("servlet", servlet);
    registered.setAsyncSupported(true);
    registered.addMapping("/*");
    for (int i = 0; i < filters.length; i++) {
      var filter = context.addFilter("filter" + i, filters[i]);
      filter.setAsyncSupported(true);
      filter.addMappingForUrlPatterns(java.util.EnumSet.allOf(DispatcherType.class), true, "/*");
    }
  }
}

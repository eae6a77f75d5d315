package dev.opledger.server.telemetry;

import static java.nio.charset.StandardCharsets.UTF_8;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.PatternLayout;
import ch.qos.logback.classic.spi.Configurator;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.ConsoleAppender;
import ch.qos.logback.core.Layout;
import ch.qos.logback.core.encoder.LayoutWrappingEncoder;
import ch.qos.logback.core.spi.ContextAwareBase;
import org.slf4j.LoggerFactory;
import org.slf4j.bridge.SLF4JBridgeHandler;

/**
 * Sets up Logback, which finds this class as a service. The log goes to standard error in UTF-8, as
 * text until it is switched to JSON.
 */
public final class Logs extends ContextAwareBase implements Configurator {
  private static final String LEVEL_PROPERTY = "org.slf4j.simpleLogger.log.dev.opledger";

  private static volatile boolean json;

  @Override
  public ExecutionStatus configure(LoggerContext loggers) {
    // Never lower: at debug level, Netty logs the headers and bytes of every call.
    loggers.getLogger(Logger.ROOT_LOGGER_NAME).setLevel(Level.INFO);
    loggers
        .getLogger("dev.opledger")
        .setLevel(Level.toLevel(System.getProperty(LEVEL_PROPERTY), Level.INFO));
    // The ledger reports an outage itself; the pool would add a stack trace for each connection.
    loggers.getLogger("com.zaxxer.hikari").setLevel(Level.ERROR);
    // Its warnings quote requests.
    loggers.getLogger("org.eclipse.jetty").setLevel(Level.ERROR);
    // It logs the value of a text header that is not ASCII.
    loggers.getLogger("io.grpc.internal.TransportFrameUtil").setLevel(Level.OFF);

    PatternLayout text = new PatternLayout();
    text.setPattern("%date{yyyy-MM-dd'T'HH:mm:ss.SSSXXX} %level %logger{0} - %message%n");
    write(loggers, text);
    return ExecutionStatus.DO_NOT_INVOKE_NEXT_IF_ANY;
  }

  /** Takes in what gRPC, the driver and OpenTelemetry log through the JDK. */
  public static void includeJdkLog() {
    SLF4JBridgeHandler.removeHandlersForRootLogger();
    SLF4JBridgeHandler.install();
  }

  public static void useJson() {
    json = true;
    write((LoggerContext) LoggerFactory.getILoggerFactory(), new JsonLayout());
  }

  public static boolean isJson() {
    return json;
  }

  private static void write(LoggerContext loggers, Layout<ILoggingEvent> layout) {
    layout.setContext(loggers);
    layout.start();
    LayoutWrappingEncoder<ILoggingEvent> encoder = new LayoutWrappingEncoder<>();
    encoder.setLayout(layout);
    encoder.setCharset(UTF_8);
    ConsoleAppender<ILoggingEvent> console = new ConsoleAppender<>();
    console.setContext(loggers);
    console.setTarget("System.err");
    console.setEncoder(encoder);
    console.start();
    Logger root = loggers.getLogger(Logger.ROOT_LOGGER_NAME);
    root.detachAndStopAllAppenders();
    root.addAppender(console);
  }
}

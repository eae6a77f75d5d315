package dev.opledger.server;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.server.cli.DemoCommand;
import dev.opledger.server.cli.SchemaCommand;
import dev.opledger.server.cli.ServeCommand;
import dev.opledger.server.ops.OpsCommand;
import dev.opledger.server.options.DatabaseOptions;
import dev.opledger.server.options.Quantities;
import dev.opledger.server.startup.HostPort;
import dev.opledger.server.startup.OutOfMemory;
import dev.opledger.server.startup.StartupException;
import dev.opledger.server.telemetry.Logs;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintWriter;
import java.time.Duration;
import java.time.ZoneOffset;
import java.util.Locale;
import java.util.ResourceBundle;
import java.util.TimeZone;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.IVersionProvider;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ParseResult;
import picocli.CommandLine.RunLast;
import picocli.CommandLine.ScopeType;
import picocli.CommandLine.UnmatchedArgumentException;

/**
 * The {@code opledger} command. A command line that does not parse ends it with code 2 and any
 * other failure to start with code 1, each with one line on standard error.
 */
@Command(
    name = "opledger",
    description = "Makes gRPC and HTTP calls safe to retry.",
    subcommands = {DemoCommand.class, ServeCommand.class, SchemaCommand.class},
    scope = ScopeType.INHERIT,
    mixinStandardHelpOptions = true,
    versionProvider = Main.Version.class,
    showDefaultValues = true,
    sortOptions = false,
    abbreviateSynopsis = true,
    usageHelpWidth = 100,
    footer = {
      "",
      "Every flag can also come from the environment: --data-dir is OPLEDGER_DATA_DIR.",
      "Durations are written like 500ms, 10s, 5m, 24h or 7d."
    })
public final class Main {
  private Main() {}

  public static void main(String[] arguments) {
    // Some locales write numbers in other digits, and dates in another calendar.
    Locale.setDefault(Locale.ROOT);
    // The driver sends the JVM's zone, and a database that does not know it refuses to connect.
    TimeZone.setDefault(TimeZone.getTimeZone(ZoneOffset.UTC));
    Logs.includeJdkLog();
    OutOfMemory.exitOnIt();
    System.exit(
        commandLine(arguments)
            .execute(arguments.length == 0 ? new String[] {"--help"} : arguments));
  }

  /** Returns the parser for these arguments. */
  public static CommandLine commandLine(String... arguments) {
    CommandLine root = new CommandLine(new Main());
    // picocli reads every command that it is given, which would slow the start of a server.
    if (arguments.length == 0 || !root.getSubcommands().containsKey(arguments[0])) {
      root.addSubcommand(new OpsCommand());
      // JSON is UTF-8 in any locale, and System.out would hide a failed write.
      root.setOut(new PrintWriter(new FileOutputStream(FileDescriptor.out), true, UTF_8));
    }
    return root.registerConverter(Duration.class, Quantities::duration)
        .registerConverter(HostPort.class, HostPort::parse)
        .registerConverter(DatabaseUrl.class, DatabaseOptions::parseUrl)
        .setCaseInsensitiveEnumValuesAllowed(true)
        .setExpandAtFiles(false)
        .setUsageHelpLongOptionsMaxWidth(30)
        .setDefaultValueProvider(Variables::defaultOf)
        .setExecutionStrategy(
            flags -> {
              Variables.warnOfUnread(root);
              return new RunLast().execute(flags);
            })
        .setParameterExceptionHandler(Main::reportBadFlag)
        .setExecutionExceptionHandler(Main::reportFailure);
  }

  private static int reportBadFlag(ParameterException failure, String[] arguments) {
    String problem = String.valueOf(failure.getMessage());
    if (failure instanceof UnmatchedArgumentException unmatched) {
      problem = describe(unmatched);
    } else if (failure.getArgSpec() instanceof OptionSpec flag
        && failure.getValue() != null
        && failure.getValue().equals(System.getenv(Variables.nameOf(flag)))) {
      problem += " (set by " + Variables.nameOf(flag) + ")";
    }
    CommandLine command = failure.getCommandLine();
    report(command, problem + "; see '" + command.getCommandSpec().qualifiedName() + " --help'");
    return ExitCode.USAGE;
  }

  /** Names no value, since the value of a mistyped flag may be a password. */
  private static String describe(UnmatchedArgumentException failure) {
    String first = failure.getUnmatched().get(0);
    boolean beforeCommand = !failure.getCommandLine().getSubcommands().isEmpty();
    if (first.startsWith("-")) {
      return "Unknown flag "
          + first.replaceFirst("(?s)[=\\s].*", "")
          + (beforeCommand ? " (a command's flags come after its name)" : "");
    }
    return beforeCommand
        ? "Unknown command '" + first + "'"
        : "A value is not preceded by its flag";
  }

  private static int reportFailure(Exception failure, CommandLine command, ParseResult flags) {
    LoggerFactory.getLogger(Main.class).debug("Could not start", failure);
    report(
        command, failure instanceof StartupException ? failure.getMessage() : failure.toString());
    return ExitCode.SOFTWARE;
  }

  private static void report(CommandLine command, @Nullable String problem) {
    String line = String.valueOf(problem).strip().replaceAll("\\s*\\R\\s*", " ");
    String withoutPasswords =
        line.replaceAll("(://[^:/\\s]*:).*@", "$1***@")
            .replaceAll("(?i)(password=)[^&\\s]*", "$1***");
    if (Logs.isJson()) {
      LoggerFactory.getLogger(Main.class).error("{}", withoutPasswords);
    } else {
      command.getErr().println("opledger: " + withoutPasswords);
    }
  }

  static final class Version implements IVersionProvider {
    @Override
    public String[] getVersion() {
      return new String[] {
        "opledger "
            + ResourceBundle.getBundle("dev.opledger.server.build", Locale.ROOT)
                .getString("version")
      };
    }
  }
}

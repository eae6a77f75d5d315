package dev.opledger.server;

import dev.opledger.jdbc.DatabaseUrl;
import dev.opledger.server.ops.OpsCommand;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;
import picocli.CommandLine;
import picocli.CommandLine.Model.ArgSpec;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;

/** The {@code OPLEDGER_*} variables of the environment, which give the flags their defaults. */
final class Variables {
  private static final String PREFIX = "OPLEDGER_";

  /**
   * What Kubernetes sets in every pod for a service named {@code opledger} or {@code opledger-*}.
   */
  private static final Pattern SERVICE_LINK =
      Pattern.compile(
          "\\w+_(SERVICE_HOST|SERVICE_PORT\\w*|PORT_\\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)=.*"
              + "|\\w+_PORT=(tcp|udp|sctp)://.*");

  private Variables() {}

  static String nameOf(OptionSpec flag) {
    return PREFIX + flag.longestName().substring(2).replace('-', '_').toUpperCase(Locale.ROOT);
  }

  static @Nullable String defaultOf(ArgSpec argument) {
    if (!(argument instanceof OptionSpec flag) || !hasVariable(flag)) {
      return null;
    }
    String value = System.getenv(nameOf(flag));
    // A secret that failed to load must not give each replica an embedded ledger of its own.
    if (value == null || (value.isBlank() && flag.type() != DatabaseUrl.class)) {
      return null;
    }
    // picocli expands variables in a default, which would rewrite a password with a dollar sign.
    return value.replace("$", "$$");
  }

  /**
   * Warns of each variable that no command reads, since several commands may share an environment.
   * The warning has no value in it: that of a mistyped name may be a password.
   */
  static void warnOfUnread(CommandLine root) {
    Set<String> unread = new TreeSet<>();
    for (Map.Entry<String, String> variable : System.getenv().entrySet()) {
      if (variable.getKey().startsWith(PREFIX)
          && !SERVICE_LINK.matcher(variable.getKey() + "=" + variable.getValue()).matches()) {
        unread.add(variable.getKey());
      }
    }
    removeReadBy(root, unread);
    // A server's parser lacks this command, because it is slow to load.
    if (!unread.isEmpty()) {
      removeReadBy(new CommandLine(new OpsCommand()), unread);
    }
    for (String name : unread) {
      LoggerFactory.getLogger(Variables.class)
          .warn("The variable {} sets no flag, and is ignored", name);
    }
  }

  private static void removeReadBy(CommandLine command, Set<String> names) {
    command.getCommandSpec().options().stream()
        .filter(Variables::hasVariable)
        .map(Variables::nameOf)
        .forEach(names::remove);
    command.getSubcommands().values().forEach(each -> removeReadBy(each, names));
  }

  private static boolean hasVariable(OptionSpec flag) {
    CommandSpec parent = flag.command().parent();
    // A proxy's OPLEDGER_CALLER must not filter a listing, or say whose data is erased.
    boolean ownToOpsSubcommand = parent != null && parent.name().equals("ops") && !flag.inherited();
    return !flag.usageHelp() && !flag.versionHelp() && !ownToOpsSubcommand;
  }
}

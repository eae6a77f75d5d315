package dev.opledger.harness.chaos;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import dev.opledger.harness.chaos.Checker.Violation;
import dev.opledger.harness.chaos.Evidence.Mark;
import dev.opledger.harness.chaos.Evidence.Row;
import dev.opledger.harness.chaos.library.Journal;
import dev.opledger.harness.chaos.library.Script;
import dev.opledger.internal.model.State;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.regex.Pattern;

/** The counts that a run ends with. */
final class Summary {
  private static final int EXAMPLES = 3;

  private static final Pattern AMBIGUOUS_COMMIT =
      Pattern.compile("The commit of operation=(\\w+) is ambiguous");

  private final StringBuilder text = new StringBuilder();

  void addKeys(List<Key> keys) {
    add("Keys", keys, Summary::routeOf);
    add(
        "Calls answered OK",
        keys.stream()
            .flatMap(key -> key.answers().stream())
            .filter(answer -> answer.verdict().equals(Key.Answer.OK))
            .toList(),
        Key.Answer::node);
    add("Answers", keys.stream().flatMap(key -> key.verdicts().stream()).toList(), v -> v);
  }

  /**
   * A fault counts as having hit a commit only if its target was seen inside COMMIT, and a server
   * logged the commit of that very key as ambiguous. Each such line is credited to one fault at
   * most, and the commits that other faults hit by chance are not counted.
   */
  void addFaults(List<Fault> faults, Deployment deployment) throws IOException {
    List<String> ambiguous = new ArrayList<>();
    for (Node node : deployment.nodes()) {
      AMBIGUOUS_COMMIT
          .matcher(Files.readString(node.log()))
          .results()
          .forEach(line -> ambiguous.add(Key.shortHashIn(line.group(1))));
    }
    int ambiguousCommits = ambiguous.size();
    List<Fault> hits = new ArrayList<>();
    for (Fault fault : faults) {
      String key = fault.committingKey();
      if (!key.isEmpty() && ambiguous.remove(Key.shortHashOf(key))) {
        hits.add(fault);
      }
    }
    add("Faults", faults, fault -> words(fault.kind()));
    add("Faults shown to have hit a commit", hits, fault -> words(fault.kind()));
    line("Ambiguous commits in the servers' logs", ambiguousCommits);
    if (deployment.databases() instanceof ReplicatedServers servers) {
      line("Waits for a lost standby, cancelled", servers.cancelledWaits());
    }
    line(
        "Longest wait for the second host, in ms",
        faults.stream()
            .filter(fault -> fault.kind() == Fault.Kind.SILENT_HOST)
            .mapToLong(fault -> fault.endMillis() - fault.startMillis())
            .max()
            .orElse(0));
  }

  /** Shows that each of the four ways over HTTP was in use when faults came. */
  void addHttp(List<Key> keys, List<Fault> faults, Deployment deployment) {
    Map<String, List<Key>> byWay =
        keys.stream()
            .filter(key -> key.transport() == Key.Transport.HTTP)
            .collect(groupingBy(Summary::wayOf, TreeMap::new, toList()));
    byWay.forEach(
        (way, its) -> {
          line(way + ": keys", its.size());
          add(way + ": faults", met(its, faults, deployment), fault -> words(fault.kind()));
        });
  }

  private static String wayOf(Key key) {
    boolean external = key.route() == Key.Route.PAYOUT || key.route() == Key.Route.PROXIED;
    return (key.route().isProxied() ? "HTTP proxy, " : "Filter, ")
        + (external ? "external" : "transactional");
  }

  /** The faults of a node, or of something that it needed, during which a call to it was open. */
  private static List<Fault> met(List<Key> ofOneWay, List<Fault> faults, Deployment deployment) {
    boolean proxied = ofOneWay.get(0).route().isProxied();
    List<Key.Answer> calls = ofOneWay.stream().flatMap(key -> key.answers().stream()).toList();
    long longest =
        calls.stream().mapToLong(call -> call.heardMillis() - call.sentMillis()).max().orElse(0);
    NavigableMap<Long, List<Key.Answer>> bySending =
        calls.stream().collect(groupingBy(Key.Answer::sentMillis, TreeMap::new, toList()));
    return faults.stream()
        .filter(fault -> proxied || fault.kind() != Fault.Kind.PROVIDER_OUTAGE)
        .filter(
            fault ->
                bySending
                    .subMap(fault.startMillis() - longest, true, fault.endMillis(), true)
                    .values()
                    .stream()
                    .flatMap(List::stream)
                    .filter(call -> fault.startMillis() <= call.heardMillis())
                    .anyMatch(
                        call ->
                            fault.instance().isEmpty()
                                || deployment.node(call.node()).hasBeen(fault.instance())))
        .toList();
  }

  void addLedger(List<Key> keys, Evidence evidence, Checker checker) {
    Collection<Row> rows = evidence.rows().values();
    add("Operations", rows, row -> row.state().name());
    line(
        "Unknowns that their owner settled later",
        rows.stream()
            .filter(row -> row.marks().contains(Mark.WAS_UNKNOWN) && !isUnknown(row))
            .count());
    add("Steps", evidence.steps().values(), row -> row.state().name());
    line("Charges", evidence.charges().size());
    line(
        "Unfinished operations",
        rows.stream().filter(row -> row.marks().contains(Mark.UNFINISHED)).count());
    List<Key> unknown = keys.stream().filter(key -> evidence.unknownOf(key).isPresent()).toList();
    add("Unknowns left for an operator", unknown, Summary::routeOf);
    add(
        "Of those, whose handler never started",
        unknown.stream()
            .filter(key -> !evidence.hasStarted(key))
            .flatMap(key -> evidence.unknownOf(key).stream())
            .toList(),
        row -> checker.excuseFor(row).map(Summary::words).orElse("unexplained"));
    Unexplained unexplained = checker.unexplained(keys);
    add("Of those, that no script or kill explains", unexplained.keys(), Summary::routeOf);
    line("  the most that is not a flood", unexplained.floodMark());
  }

  void addScripts(List<Journal.Line> journal) {
    add(
        "Scripts that handlers began",
        journal.stream().filter(line -> line.deed() == Journal.Deed.BEGAN).toList(),
        line -> words(Script.valueOf(line.id())));
  }

  void addViolations(List<Violation> violations) {
    line("Violations", violations.size());
    violations.stream()
        .collect(groupingBy(Violation::rule))
        .forEach(
            (rule, all) -> {
              line("  " + rule.breach(), all.size());
              all.stream()
                  .limit(EXAMPLES)
                  .forEach(example -> text.append("    ").append(example.detail()).append('\n'));
            });
  }

  private <T> void add(String title, Collection<T> all, Function<T, String> group) {
    line(title, all.size());
    all.stream()
        .collect(groupingBy(group, TreeMap::new, counting()))
        .forEach((name, count) -> line("  " + name, count));
  }

  private void line(String title, long count) {
    text.append(String.format(Locale.ROOT, "%-42s %,9d%n", title, count));
  }

  private static boolean isUnknown(Row row) {
    return row.state() == State.COMPLETION_UNKNOWN;
  }

  private static String routeOf(Key key) {
    return words(key.route()) + (key.transport() == Key.Transport.HTTP ? ", over HTTP" : "");
  }

  private static String words(Enum<?> constant) {
    return constant.name().toLowerCase(Locale.ROOT).replace('_', ' ');
  }

  @Override
  public String toString() {
    return text.toString();
  }
}

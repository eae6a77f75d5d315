package dev.opledger.harness.bench;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/** The top of a flight recording as text, which Java 17's own tools cannot give. */
final class FlightDigest {
  private static final int LINES = 8;

  private FlightDigest() {}

  static void print(Path recording, long calls) throws IOException {
    Map<String, Long> threads = new HashMap<>();
    Map<String, Long> methods = new HashMap<>();
    Map<String, Long> owners = new HashMap<>();
    Map<String, Long> allocators = new HashMap<>();
    Set<Long> sampledThreads = new HashSet<>();
    List<RecordedEvent> events = new ArrayList<>(RecordingFile.readAllEvents(recording));
    events.sort(Comparator.comparing(RecordedEvent::getStartTime));
    for (RecordedEvent event : events) {
      if (event.getStackTrace() == null || event.getStackTrace().getFrames().isEmpty()) {
        continue;
      }
      List<RecordedFrame> frames = event.getStackTrace().getFrames();
      switch (event.getEventType().getName()) {
        case "jdk.ExecutionSample" -> {
          String thread = String.valueOf(event.getThread("sampledThread").getJavaName());
          threads.merge(thread.replaceAll("[-\\d]+$", ""), 1L, Long::sum);
          methods.merge(name(frames.get(0)), 1L, Long::sum);
          owners.merge(owner(frames), 1L, Long::sum);
        }
        case "jdk.ObjectAllocationSample" -> {
          // A thread's first sample weighs all that it allocated before the recording began.
          if (!sampledThreads.add(event.getThread().getId())) {
            allocators.merge(owner(frames), event.getLong("weight"), Long::sum);
          }
        }
        default -> {}
      }
    }
    printShares("Java CPU by thread", threads);
    printShares("Java CPU by method", methods);
    printShares("Java CPU by nearest caller in dev.opledger", owners);
    printShares("Allocation, about " + sum(allocators) / calls + " bytes a call", allocators);
  }

  private static String owner(List<RecordedFrame> frames) {
    return frames.stream()
        .filter(frame -> frame.getMethod().getType().getName().startsWith("dev.opledger."))
        .findFirst()
        .map(FlightDigest::name)
        .orElse("(none)");
  }

  private static String name(RecordedFrame frame) {
    String type = frame.getMethod().getType().getName();
    return type.substring(type.lastIndexOf('.') + 1) + "." + frame.getMethod().getName();
  }

  private static long sum(Map<String, Long> weights) {
    return weights.values().stream().mapToLong(weight -> weight).sum();
  }

  private static void printShares(String title, Map<String, Long> weights) {
    System.out.println(title + ":");
    long total = sum(weights);
    weights.entrySet().stream()
        .sorted(Map.Entry.<String, Long>comparingByValue().reversed())
        .limit(LINES)
        .forEach(
            e ->
                System.out.printf(
                    Locale.ROOT, "%7.1f%%  %s%n", 100.0 * e.getValue() / total, e.getKey()));
  }
}

package dev.opledger.harness.bench;

import com.google.common.math.Quantiles;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ToLongFunction;
import java.util.stream.IntStream;
import org.HdrHistogram.Histogram;

/** The measured rounds of one lane. */
final class Series {
  /**
   * A median and its 95% confidence interval. The bounds are two of the values, chosen by rank, so
   * they assume nothing of the distribution. With under eleven values they are the extremes.
   */
  record Spread(double median, double low, double high) {
    static Spread of(List<Double> values) {
      List<Double> sorted = values.stream().sorted().toList();
      int count = sorted.size();
      int outside = (int) Math.max(0, (count - 1.96 * Math.sqrt(count)) / 2 - 1);
      return new Spread(
          Quantiles.median().compute(values), sorted.get(outside), sorted.get(count - 1 - outside));
    }
  }

  private final List<Round> rounds = new ArrayList<>();
  private final Histogram latencyMicros = new Histogram(3);

  void add(Round round) {
    rounds.add(round);
    latencyMicros.add(round.sample().latencyMicros());
  }

  Spread callsPerSecond() {
    return Spread.of(rounds.stream().map(Round::callsPerSecond).toList());
  }

  /** Compares each round with the other lane's round beside it, so that slow drift cancels. */
  Spread over(Series other) {
    return Spread.of(
        IntStream.range(0, rounds.size())
            .mapToObj(i -> rounds.get(i).callsPerSecond() / other.rounds.get(i).callsPerSecond())
            .toList());
  }

  double latencyMillis(double percentile) {
    return latencyMicros.getValueAtPercentile(percentile) / 1000.0;
  }

  long total(ToLongFunction<Round> cost) {
    return rounds.stream().mapToLong(cost).sum();
  }

  double perCall(ToLongFunction<Round> cost) {
    return (double) total(cost) / total(Round::calls);
  }
}

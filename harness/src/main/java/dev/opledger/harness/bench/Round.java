package dev.opledger.harness.bench;

/**
 * One timed run and what it cost.
 *
 * @param jitNanos how long this JVM's compilers were at work
 */
record Round(
    Load.Sample sample,
    long jvmCpuNanos,
    long postgresCpuNanos,
    long jitNanos,
    long walBytes,
    long writeTransactions) {

  long calls() {
    return sample.answered().count();
  }

  double callsPerSecond() {
    return sample.callsPerSecond();
  }
}

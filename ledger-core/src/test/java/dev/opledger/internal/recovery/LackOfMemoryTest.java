package dev.opledger.internal.recovery;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.LedgerException;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Background work outlives a lack of memory, but tells the application, which may want to exit. */
class LackOfMemoryTest {
  private final OutOfMemoryError lack = new OutOfMemoryError();

  @Test
  void jobPassesItOn() throws InterruptedException {
    assertThat(passedOnBy(() -> Upkeep.run(this::runOutOfMemory))).containsExactly(lack);
  }

  @Test
  void jobPassesItOnWhenTheDriverHasWrappedIt() throws InterruptedException {
    assertThat(passedOnBy(jobThatFailsWith(new SQLException(lack)))).containsExactly(lack);
  }

  @Test
  void jobKeepsOtherFailuresToItself() throws InterruptedException {
    assertThat(passedOnBy(jobThatFailsWith(new SQLException()))).isEmpty();
  }

  private void runOutOfMemory() {
    throw lack;
  }

  private static Runnable jobThatFailsWith(SQLException cause) {
    return () ->
        Upkeep.run(
            () -> {
              throw new LedgerException("the database failed", cause);
            });
  }

  private static List<Throwable> passedOnBy(Runnable work) throws InterruptedException {
    List<Throwable> heard = new ArrayList<>();
    List<Boolean> outlived = new ArrayList<>();
    Thread thread =
        new Thread(
            () -> {
              work.run();
              outlived.add(true);
            });
    thread.setUncaughtExceptionHandler((failed, thrown) -> heard.add(thrown));
    thread.start();
    thread.join();
    assertThat(outlived).isNotEmpty();
    return heard;
  }
}

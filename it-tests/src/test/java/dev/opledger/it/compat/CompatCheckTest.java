package dev.opledger.it.compat;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

class CompatCheckTest {
  private static final String CHANGELOG =
      """
      # Changelog
      ## 0.3.0
      ### Breaks
      - The lease is longer. <!-- compat: opledger serve --lease: defaults to 10s -->
      ## 0.2.0
      - A method is gone. <!-- compat: a.B.c(): METHOD_REMOVED -->
      """;
  private static final String LEASE = "opledger serve --lease: defaults to 10s";

  @Test
  void listedBreakIsAccepted() {
    assertThat(CompatCheck.faults(List.of(LEASE), CHANGELOG)).isEmpty();
  }

  @Test
  void earlierVersionsListExcusesNothing() {
    assertThat(CompatCheck.faults(List.of(LEASE, "a.B.c(): METHOD_REMOVED"), CHANGELOG))
        .containsExactly("a break that CHANGELOG.md does not list: a.B.c(): METHOD_REMOVED");
  }

  @Test
  void lineThatListsNoBreakIsAFault() {
    assertThat(CompatCheck.faults(List.of(), CHANGELOG))
        .containsExactly("CHANGELOG.md lists what is no break: " + LEASE);
  }
}

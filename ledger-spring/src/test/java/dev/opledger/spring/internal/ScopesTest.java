package dev.opledger.spring.internal;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ScopesTest {
  private static final Optional<String> NONE = Optional.empty();

  @Test
  void differentPartsNeverGiveOneText() {
    List<Optional<String>> parts =
        Stream.of(null, "", "-", "a", "1:a", "a-", "0:", "1").map(Optional::ofNullable).toList();
    List<Optional<String>> texts = new ArrayList<>();
    parts.forEach(a -> parts.forEach(b -> parts.forEach(c -> texts.add(Scopes.join(a, b, c)))));

    assertThat(texts).hasSize(512).doesNotHaveDuplicates();
  }

  @Test
  void textKeepsTheFormWhoseHashIsStored() {
    assertThat(Scopes.join(NONE, NONE, NONE)).isEmpty();
    assertThat(Scopes.join(NONE, Optional.of("https://id"), Optional.of("acme")))
        .contains("-10:https://id4:acme");
  }
}

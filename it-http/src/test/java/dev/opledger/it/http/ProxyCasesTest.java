package dev.opledger.it.http;

import dev.opledger.fixtures.Slow;
import org.junit.jupiter.api.Tag;

@Tag(Slow.TAG)
class ProxyCasesTest extends Cases {
  ProxyCasesTest() {
    super(Door.proxy());
  }
}

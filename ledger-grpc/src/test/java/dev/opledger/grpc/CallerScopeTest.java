package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Effect;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.Status;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** One caller's name under several tenants, with one key and one request. */
class CallerScopeTest {
  @AutoClose private static final TestDatabase database = TestDatabase.forStore();

  private final String key = UUID.randomUUID().toString();
  @AutoClose private final StubBank bank = new StubBank(database, settings -> {}, new Tenants());

  @ParameterizedTest
  @EnumSource
  void anotherScopeGetsKeyReusedAndTheFirstItsReplay(Effect effect) {
    Exchange<?> first = bank.call(effect, key, "acme").join();

    Exchange<?> other = bank.call(effect, key, "globex").join();
    Exchange<?> retry = bank.call(effect, key, "acme").join();

    assertThat(other.verdict()).isEqualTo("KEY_REUSED");
    assertThat(other.message()).isNull();
    assertThat(retry.replayed()).isTrue();
    assertThat(retry.message()).isNotNull().isEqualTo(first.message());
    assertThat(bank.starts).hasValue(1);
  }

  @Test
  void callWithNoScopeDoesNotGetAScopedAnswer() {
    assertThat(transfer("acme").verdict()).isEqualTo("OK");

    assertThat(transfer(null).verdict()).isEqualTo("KEY_REUSED");
  }

  @Test
  void keyThatWasStoredWithNoScopeReplaysForAny() {
    Exchange<?> first = transfer(null);

    for (String tenant : List.of("acme", "globex")) {
      assertThat(transfer(tenant).message()).isNotNull().isEqualTo(first.message());
    }
    assertThat(bank.starts).hasValue(1);
  }

  @Test
  void anotherScopeCannotTakeOverAReleasedKey() {
    bank.handler = responder -> responder.fail(Status.UNAVAILABLE);
    transfer("acme");
    bank.handler = StubBank.Responder::succeed;

    assertThat(transfer("globex").verdict()).isEqualTo("KEY_REUSED");
    assertThat(transfer("acme").verdict()).isEqualTo("OK");
  }

  @Test
  void releasedKeyWithNoScopeBelongsToTheScopeThatFinishesIt() {
    bank.handler = responder -> responder.fail(Status.UNAVAILABLE);
    transfer(null);
    bank.handler = StubBank.Responder::succeed;

    assertThat(transfer("acme").verdict()).isEqualTo("OK");
    assertThat(transfer("globex").verdict()).isEqualTo("KEY_REUSED");
  }

  @Test
  void anotherScopeThatComesDuringTheAttemptDoesNotShareItsAnswer() {
    CountDownLatch finish = new CountDownLatch(1);
    bank.handler =
        responder -> {
          finish.await();
          responder.succeed();
        };
    var owner = bank.call(Effect.TRANSACTIONAL, key, "acme");
    Waiting.until(() -> bank.starts.get() == 1);

    try {
      assertThat(transfer("globex").verdict()).isEqualTo("KEY_REUSED");
    } finally {
      finish.countDown();
    }

    assertThat(owner.join().verdict()).isEqualTo("OK");
  }

  @Test
  void scopeThatCannotBeReadRunsNothing() {
    assertThat(transfer(Tenants.UNREADABLE).verdict()).isEqualTo("CALLER_UNKNOWN");

    assertThat(bank.starts).hasValue(0);
  }

  private Exchange<?> transfer(String tenant) {
    return bank.call(Effect.TRANSACTIONAL, key, tenant).join();
  }

  private static final class Tenants implements CallerResolver {
    static final String UNREADABLE = "?";

    @Override
    public Optional<String> resolve(ServerCall<?, ?> call, Metadata headers) {
      return Optional.of("alice");
    }

    @Override
    public Optional<String> scope(ServerCall<?, ?> call, Metadata headers) {
      String tenant = headers.get(StubBank.TENANT_HEADER);
      if (UNREADABLE.equals(tenant)) {
        throw new IllegalArgumentException("no such tenant");
      }
      return Optional.ofNullable(tenant);
    }
  }
}

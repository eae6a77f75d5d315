package dev.opledger.grpc;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.Attempt;
import dev.opledger.AttemptWrapper;
import dev.opledger.Effect;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Waiting;
import io.grpc.Status;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import javax.sql.DataSource;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A protected handler finds all that it would find with no ledger. */
class HandlerThreadTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();

  private final String key = UUID.randomUUID().toString();
  private final List<String> seen = new CopyOnWriteArrayList<>();

  @BeforeAll
  static void createTenants() {
    database.execute(
        """
        CREATE SCHEMA acme; CREATE TABLE acme.entry (memo text);
        CREATE SCHEMA globex; CREATE TABLE globex.entry (memo text)
        """);
  }

  @ParameterizedTest
  @EnumSource
  void handlerRunsOnTheServersThreadInsideOnHalfClose(Effect effect) {
    try (StubBank bank = new StubBank(database)) {
      bank.handler =
          responder -> {
            seen.add(Thread.currentThread().getName());
            seen.add(StubBank.TENANT.get());
            responder.succeed();
          };

      assertThat(bank.call(effect, key, "acme").join().verdict()).isEqualTo("OK");

      assertThat(seen).containsExactly(StubBank.THREAD_NAME, "acme");
    }
  }

  @ParameterizedTest
  @EnumSource
  void outerInterceptorsThreadLocalPicksTheSchema(Effect effect) {
    try (StubBank bank = new StubBank(database, ledger -> ledger.transactions(byTenant()))) {
      bank.handler =
          responder -> {
            bank.write(key + StubBank.CONTEXT_TENANT.get());
            responder.succeed();
          };

      for (String tenant : List.of("acme", "globex")) {
        assertThat(bank.call(effect, key + tenant, tenant).join().verdict()).isEqualTo("OK");
      }

      assertThat(memosIn("public")).isEmpty();
      assertThat(memosIn("acme")).containsExactly(key + "acme");
      assertThat(memosIn("globex")).containsExactly(key + "globex");
    }
  }

  @Test
  void retryOfAReleasedAttemptFindsItsOwnThreadLocal() {
    try (StubBank bank = new StubBank(database)) {
      bank.handler =
          responder -> {
            seen.add(StubBank.TENANT.get());
            responder.fail(Status.UNAVAILABLE);
          };

      bank.call(Effect.TRANSACTIONAL, key, "first").join();
      bank.call(Effect.TRANSACTIONAL, key, "second").join();

      assertThat(seen).containsExactly("first", "second");
    }
  }

  @ParameterizedTest
  @EnumSource
  void callsContextSurroundsTheWrapperAndItsCommit(Effect effect) {
    AttemptWrapper wrapper =
        method -> {
          note("prepare");
          return (attempt, stages) -> {
            note("before");
            stages.runHandler();
            note("between");
            stages.finish();
            note("after");
          };
        };
    try (StubBank bank = new StubBank(database, ledger -> ledger.wrapAttempts(wrapper))) {
      assertThat(bank.call(effect, key, "acme").join().verdict()).isEqualTo("OK");

      Waiting.until(() -> seen.size() == 4);
      assertThat(seen).containsExactly("prepare acme", "before acme", "between acme", "after acme");
    }
  }

  @ParameterizedTest
  @EnumSource
  void callsContextIsThereAfterTheCommit(Effect effect) {
    try (StubBank bank = new StubBank(database)) {
      bank.handler =
          responder -> {
            Attempt.current().afterCommit(() -> note("committed"));
            responder.succeed();
          };

      assertThat(bank.call(effect, key, "acme").join().verdict()).isEqualTo("OK");

      Waiting.until(() -> !seen.isEmpty());
      assertThat(seen).containsExactly("committed acme");
    }
  }

  private void note(String place) {
    seen.add(place + " " + StubBank.CONTEXT_TENANT.get());
  }

  private List<String> memosIn(String schema) {
    return database.queryStrings(
        "SELECT memo FROM " + schema + ".entry WHERE starts_with(memo, ?)", key);
  }

  /** Like a framework's routing data source, it has a default for threads with no tenant. */
  private static DataSource byTenant() {
    Map<String, DataSource> pools = new ConcurrentHashMap<>();
    InvocationHandler route =
        (proxy, method, arguments) -> {
          String schema = Optional.ofNullable(StubBank.TENANT.get()).orElse("public");
          return method.invoke(
              pools.computeIfAbsent(schema, name -> StubBank.pool(database, name)), arguments);
        };
    return (DataSource)
        Proxy.newProxyInstance(
            HandlerThreadTest.class.getClassLoader(), new Class<?>[] {DataSource.class}, route);
  }
}

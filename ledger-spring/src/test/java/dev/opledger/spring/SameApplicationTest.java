package dev.opledger.spring;

import static dev.opledger.spring.bank.Setup.LAZY_REPLICA;
import static dev.opledger.spring.bank.Setup.RESETTING_WRAPPER;
import static dev.opledger.spring.bank.Setup.ROUTING;
import static dev.opledger.spring.bank.Setup.SCHEMA_PROVIDER;
import static dev.opledger.spring.bank.Setup.TENANT_COLUMN;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Ledger;
import dev.opledger.RejectedException;
import dev.opledger.Result;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.Trip;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.fixtures.Waiting;
import dev.opledger.spring.bank.Account;
import dev.opledger.spring.bank.Bank;
import dev.opledger.spring.bank.Bank.Outcome;
import dev.opledger.spring.bank.Bank.Teller;
import dev.opledger.spring.bank.LockedAccounts;
import dev.opledger.spring.bank.Setup;
import dev.opledger.spring.bank.Tenant;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Work;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.Request;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.grpc.Context;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import jakarta.persistence.EntityManager;
import jakarta.persistence.EntityManagerFactory;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.sql.Connection;
import java.sql.Statement;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.dao.ConcurrencyFailureException;
import org.springframework.dao.DataIntegrityViolationException;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.StatementCallback;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionException;
import org.springframework.transaction.UnexpectedRollbackException;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

/** A first call leaves the rows that the same application leaves with no starter, or it fails. */
@Tag(Slow.TAG)
class SameApplicationTest {
  private static final MethodDescriptor<Request, Reply> PLAIN = ShopGrpc.getPlainMethod();
  private static final MethodDescriptor<Request, Reply> ANNOTATED = ShopGrpc.getAnnotatedMethod();

  @Retention(RetentionPolicy.RUNTIME)
  @ParameterizedTest
  @EnumSource(
      value = Setup.class,
      names = {"TENANT_COLUMN", "SCHEMA_PROVIDER", "SCHEMA_WRAPPER", "ROUTING"})
  @interface WithTenants {}

  @Retention(RetentionPolicy.RUNTIME)
  @ParameterizedTest
  @EnumSource(
      value = Setup.class,
      names = {"TENANT_COLUMN", "ROUTING"})
  @interface WithAndWithoutJpa {}

  @AfterAll
  static void stop() {
    Bank.stopAll();
  }

  private static Outcome ok(String... rows) {
    return new Outcome("OK", List.of(rows));
  }

  private static Outcome failed(String result, String... rows) {
    return new Outcome(result, List.of(rows));
  }

  private static String rowOfA(Setup setup, int amount) {
    return (setup == TENANT_COLUMN ? "public a " : "a a ") + amount;
  }

  private static TransactionTemplate serializable(Teller teller) {
    TransactionTemplate template =
        new TransactionTemplate(teller.app().bean(PlatformTransactionManager.class));
    template.setIsolationLevel(TransactionDefinition.ISOLATION_SERIALIZABLE);
    return template;
  }

  /** Commits from outside the application. */
  private static void deposit(Teller teller, int amount) {
    teller
        .app()
        .database
        .execute(
            "UPDATE orders SET amount = amount + ?, version = version + 1 WHERE name = ?",
            amount,
            teller.order().name);
  }

  private static Result runOnce(Teller teller, Ledger.Block block) {
    return teller
        .app()
        .bean(Ledger.class)
        .runOnce(
            Command.of(Effect.TRANSACTIONAL, "job", "jobs.Fees/Charge", teller.order().name, null),
            block);
  }

  /** Runs it on a thread that carries the call's context, as a coroutine's does, and waits. */
  private static void carrying(Runnable work) {
    CompletableFuture.runAsync(Context.current().wrap(work), task -> new Thread(task).start())
        .join();
  }

  /** Gives a controller the account as "open in view" would. */
  private static void inView(Teller teller, Consumer<Account> controller) {
    EntityManagerFactory factory = teller.app().bean(EntityManagerFactory.class);
    try (EntityManager entities = factory.createEntityManager()) {
      TransactionSynchronizationManager.bindResource(factory, new EntityManagerHolder(entities));
      controller.accept(teller.find());
    } finally {
      TransactionSynchronizationManager.unbindResource(factory);
    }
  }

  @Nested
  class Tenants {
    @WithTenants
    void tenantThatAnInterceptorSetsGetsTheRow(Setup setup) {
      for (MethodDescriptor<Request, Reply> method : List.of(ANNOTATED, PLAIN)) {
        assertThat(
                Bank.on(setup)
                    .compare(
                        ANNOTATED,
                        method,
                        t -> t.order().with("x-tenant", "a").does(() -> t.open(5))))
            .isEqualTo(ok(rowOfA(setup, 5)));
      }
    }

    @WithTenants
    void tenantThatTheHandlerSetsGetsTheRow(Setup setup) {
      Bank.Script script =
          t -> t.order().does(() -> Tenant.as("a", () -> t.service().required(() -> t.open(5))));

      assertThat(Bank.on(setup).compare(PLAIN, script)).isEqualTo(ok(rowOfA(setup, 5)));
    }

    @WithTenants
    void handlerMayLookUpItsTenantFirst(Setup setup) {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.service().readOnly(() -> t.query("SELECT count(*) FROM orders"));
                        Tenant.as("a", () -> t.service().required(() -> t.open(5)));
                      });

      assertThat(Bank.on(setup).compare(PLAIN, script)).isEqualTo(ok(rowOfA(setup, 5)));
    }

    @Test
    void queryWithNoTransactionReadsFromTheTenantThatTheHandlerSet() {
      Bank.Script script =
          t -> {
            t.given("a", "a", 10);
            Runnable debit =
                () -> {
                  Account account = t.accounts().findByName(t.order().name);
                  account.amount -= 3;
                  t.accounts().save(account);
                };
            t.order().does(() -> Tenant.as("a", debit));
          };

      assertThat(Bank.on(SCHEMA_PROVIDER).compare(PLAIN, script)).isEqualTo(ok("a a 7"));
    }

    @Test
    void entityOfOneTenantIsNotServedToAnother() {
      Bank.Script script =
          t -> {
            t.given("a", "a", 10);
            t.given("b", "b", 20);
            t.order()
                .does(
                    () -> {
                      Tenant.as("a", t::find);
                      Tenant.as("b", () -> t.service().required(() -> t.find().amount++));
                    });
          };

      assertThat(Bank.on(SCHEMA_PROVIDER).compare(PLAIN, script)).isEqualTo(ok("a a 10", "b b 21"));
    }

    @ParameterizedTest
    @EnumSource(names = {"TENANT_COLUMN", "SCHEMA_PROVIDER", "ROUTING"})
    void laterTransactionForAnotherTenantFailsTheCallThoughTheHandlerGoesOn(Setup setup) {
      List<String> reasons = new CopyOnWriteArrayList<>();
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        Tenant.as("a", () -> t.service().required(() -> t.open(5)));
                        try {
                          Tenant.as("b", () -> t.service().required(() -> t.order().insert()));
                        } catch (TransactionException e) {
                          reasons.add(e.getMessage());
                        }
                      });

      assertThat(Bank.on(setup).send(PLAIN, script)).isEqualTo(failed("INTERNAL"));
      assertThat(reasons).singleElement().asString().contains("changed after the attempt's");
    }

    @Test
    void laterStatementForAnotherRouteFailsTheCall() {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.query("SELECT 1");
                        Tenant.as("a", () -> t.open(5));
                      });

      assertThat(Bank.on(ROUTING).send(PLAIN, script)).isEqualTo(failed("INTERNAL"));
    }

    @Test
    void tenantThatIsSetInsideAnOpenTransactionChangesNothing() {
      Bank.Script script =
          t -> t.order().does(() -> Tenant.as("a", () -> t.service().required(() -> t.open(5))));

      assertThat(Bank.on(ROUTING).compare(ANNOTATED, script)).isEqualTo(ok("public a 5"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"success", "refusal", "failed flush"})
    void schemaIsResetBeforeAnyoneElseGetsTheConnection(String ending) throws Exception {
      Bank bank = Bank.on(SCHEMA_PROVIDER);
      HikariDataSource pool = bank.withStarter.bean(HikariDataSource.class);
      CompletableFuture<String> lentMeanwhile = new CompletableFuture<>();
      // Listeners run between the transaction's end and the reset.
      Runnable borrow =
          () ->
              Unchecked.run(
                  () -> {
                    try (Connection connection = pool.getConnection()) {
                      lentMeanwhile.complete(connection.getSchema());
                    }
                  });
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.app()
                            .bean(EntityManager.class)
                            .persist(
                                new Account(t.order().name, ending.endsWith("flush") ? -1 : 5));
                        t.app().context.publishEvent(new Work.Event(() -> {}, borrow, borrow));
                        if (ending.equals("refusal")) {
                          Work.refuse();
                        }
                      });
      List<Connection> all = new ArrayList<>();

      Outcome outcome = Tenant.everywhere("a", () -> bank.send(PLAIN, script));

      assertThat(outcome.result().equals("OK")).isEqualTo(ending.equals("success"));
      assertThat(lentMeanwhile).succeedsWithin(Duration.ofMinutes(1)).isEqualTo("public");
      Waiting.until(() -> pool.getHikariPoolMXBean().getActiveConnections() == 0);
      try {
        while (all.size() < pool.getMaximumPoolSize()) {
          all.add(pool.getConnection());
        }
        assertThat(all).map(each -> Unchecked.get(each::getSchema)).containsOnly("public");
      } finally {
        for (Connection each : all) {
          each.close();
        }
      }
    }

    @Test
    void secondSessionThatWouldResetTheSchemaFailsTheCall() {
      List<Consumer<Teller>> others =
          List.of(
              t -> carrying(() -> Tenant.as("a", () -> t.service().required(t.order()::insert))),
              t -> carrying(() -> Tenant.as("a", () -> t.accounts().findByName("any"))),
              t -> {
                try (var own = t.app().bean(EntityManagerFactory.class).createEntityManager()) {
                  own.find(Account.class, "any");
                }
              });

      for (Consumer<Teller> other : others) {
        Bank.Script script =
            t ->
                t.order()
                    .with("x-tenant", "a")
                    .does(
                        () -> {
                          other.accept(t);
                          t.open(5);
                        });

        assertThat(Bank.on(SCHEMA_PROVIDER).send(ANNOTATED, script)).isEqualTo(failed("INTERNAL"));
      }
    }

    @Test
    void sessionsOfOtherThreadsMayFollowOneAnother() {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        carrying(() -> Tenant.as("a", () -> t.accounts().findByName("any")));
                        carrying(() -> Tenant.as("a", () -> t.open(5)));
                        carrying(() -> Tenant.as("b", () -> t.open(7)));
                      });

      assertThat(Bank.on(SCHEMA_PROVIDER).compare(PLAIN, script)).isEqualTo(ok("a a 5", "b b 7"));
    }

    @Test
    void otherThreadsStatementForAnotherRouteFailsTheCall() {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.open(5);
                        carrying(() -> Tenant.as("b", () -> t.open(7)));
                      });

      assertThat(Bank.on(ROUTING).send(PLAIN, script)).isEqualTo(failed("INTERNAL"));
    }

    @Test
    void wrapperResetsTheConnectionOfAReadOnlyTransaction() {
      List<Integer> left = new CopyOnWriteArrayList<>();
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        int before = Setup.OPEN_WRAPPERS.get();
                        Tenant.as("a", () -> t.wallets().findById("any"));
                        left.add(Setup.OPEN_WRAPPERS.get() - before);
                      });

      assertThat(Bank.on(RESETTING_WRAPPER).compare(PLAIN, script)).isEqualTo(ok());
      assertThat(left).containsExactly(0, 0);
    }

    @Test
    void entityFromOneSchemaOfAWrapperIsNotWrittenToAnother() {
      Bank.Script loadsAgain =
          t -> {
            t.given("a", "a", 10);
            t.given("b", "b", 500);
            Runnable credit = () -> t.wallets().findById(t.order().name).orElseThrow().amount++;
            t.order()
                .does(
                    () -> {
                      Tenant.as("a", () -> t.wallets().findById(t.order().name));
                      Tenant.as("b", () -> t.service().required(credit));
                    });
          };
      Bank.Script changesFirst =
          t -> {
            t.given(500);
            t.given("a", "a", 10);
            Runnable credit = () -> t.wallets().findById(t.order().name).orElseThrow().amount++;
            t.order().does(() -> Tenant.as("a", credit));
          };
      Bank bank = Bank.on(RESETTING_WRAPPER);

      assertThat(bank.compare(PLAIN, loadsAgain)).isEqualTo(ok("a a 10", "b b 501"));
      assertThat(bank.send(PLAIN, changesFirst))
          .isEqualTo(failed("INTERNAL", "public public 500", "a a 10"));
    }

    @ParameterizedTest
    @EnumSource(names = {"SCHEMA_PROVIDER", "ROUTING"})
    void listenerCannotWriteUnderTheDefaultTenantOnceTheHandlerHasClearedItsOwn(Setup setup) {
      for (boolean setsItAgain : List.of(false, true)) {
        Bank.Script script =
            t -> {
              Runnable write = () -> t.service().requiresNew(() -> t.open(5));
              Runnable listener = setsItAgain ? () -> Tenant.as("a", write) : write;
              Runnable publish =
                  () -> t.app().context.publishEvent(new Work.Event(() -> {}, listener, () -> {}));
              t.order().does(() -> Tenant.as("a", () -> t.service().required(publish)));
            };

        assertThat(Bank.on(setup).send(PLAIN, script)).isEqualTo(setsItAgain ? ok("a a 5") : ok());
      }
    }

    @Test
    void sameCallerAndKeyUnderAnotherTenantGetsNoReplay() {
      Teller teller = Bank.on(TENANT_COLUMN).teller(PLAIN);
      Order order = teller.order().does(() -> teller.open(5));

      assertThat(Stream.of("a", "b", "a"))
          .map(tenant -> order.with("x-tenant", tenant).result())
          .containsExactly("OK", "INVALID_ARGUMENT KEY_REUSED", "OK replayed");
    }

    @Test
    void sameCommandUnderAnotherTenantGetsNoReplay() {
      Teller teller = Bank.on(TENANT_COLUMN).teller(PLAIN);
      List<Class<?>> results = new ArrayList<>();

      for (String tenant : List.of("a", "b", "a")) {
        Tenant.as(tenant, () -> results.add(runOnce(teller, attempt -> new byte[0]).getClass()));
      }

      assertThat(results)
          .containsExactly(Result.Applied.class, Result.KeyReused.class, Result.Applied.class);
    }

    @Test
    void keyThatWasStoredWithNoTenantReplaysUnderAny() {
      Order stored = Bank.on(ROUTING).teller(PLAIN).order().does(() -> {});
      assertThat(stored.result()).isEqualTo("OK");

      Order retry = stored.sentTo(Bank.on(TENANT_COLUMN).withStarter);

      assertThat(retry.with("x-tenant", "a").result()).isEqualTo("OK replayed");
    }
  }

  @Nested
  class Reads {
    @ParameterizedTest
    @EnumSource(names = {"TENANT_COLUMN", "SCHEMA_PROVIDER", "ROUTED_REPLICA"})
    void entityFromAReadOnlyTransactionIsStillSavedWhenItChanges(Setup setup) {
      Bank.Script script =
          t -> {
            t.given(10);
            t.given("replica", "public", 99);
            t.order()
                .does(
                    () -> {
                      Account account = t.find();
                      account.amount -= 1;
                      t.accounts().count();
                      t.service().required(() -> {});
                      account.amount -= 2;
                    });
          };
      Bank.Script changeOnly =
          t -> {
            t.given(10);
            t.order().does(() -> t.find().amount -= 3);
          };

      assertThat(Bank.on(setup).compare(ANNOTATED, PLAIN, script))
          .isEqualTo(ok("public public 7", "replica public 99"));
      assertThat(Bank.on(setup).compare(ANNOTATED, PLAIN, changeOnly))
          .isEqualTo(ok("public public 7"));
    }

    @ParameterizedTest
    @EnumSource(names = {"TENANT_COLUMN", "SCHEMA_PROVIDER", "ROUTED_REPLICA"})
    void entityFromAReadOnlyTransactionStillLoadsLazily(Setup setup) {
      for (boolean loadsApart : List.of(false, true)) {
        Bank.Script script =
            t -> {
              t.given(10);
              t.order()
                  .does(
                      () -> {
                        Account account = t.accounts().getReferenceById(t.order().name);
                        if (loadsApart) {
                          t.service().notSupported(() -> account.debit(0));
                        }
                        account.debit(3);
                      });
            };

        assertThat(Bank.on(setup).compare(ANNOTATED, PLAIN, script))
            .isEqualTo(ok("public public 7"));
      }
    }

    @Test
    void lockOfARepositorysFinderLastsUntilTheCommit() {
      List<Long> free = new CopyOnWriteArrayList<>();
      String count =
          "SELECT count(*) FROM (SELECT FROM orders WHERE name = ? FOR UPDATE SKIP LOCKED) free";
      Bank.Script script =
          t -> {
            t.given(10);
            t.order()
                .does(
                    () -> {
                      t.app().bean(LockedAccounts.class).findById(t.order().name).get().amount--;
                      free.add(t.app().database.queryLong(count, t.order().name));
                    });
          };

      assertThat(Bank.on(TENANT_COLUMN).compare(ANNOTATED, PLAIN, script))
          .isEqualTo(ok("public public 9"));
      assertThat(free).containsExactly(0L, 0L);
    }

    @ParameterizedTest
    @EnumSource(names = {"ROUTED_REPLICA", "LAZY_REPLICA"})
    void applicationWithAReplicaStartsAndWritesToThePrimary(Setup setup) {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.service().readOnly(() -> t.query("SELECT 1"));
                        t.service().required(() -> t.open(5));
                      });

      assertThat(Bank.on(setup).compare(PLAIN, script)).isEqualTo(ok("public public 5"));
    }

    @Test
    void readGoesToTheReplicaOnlyBeforeTheFirstWrite() {
      List<String> schemas = new ArrayList<>();
      Bank.Script script =
          t -> {
            Runnable read = () -> schemas.add(t.query("SELECT current_schema"));
            t.order()
                .does(
                    () -> {
                      t.service().readOnly(read);
                      t.service().required(() -> t.open(5));
                      t.service().readOnly(read);
                    });
          };

      assertThat(Bank.on(LAZY_REPLICA).send(PLAIN, script)).isEqualTo(ok("public public 5"));
      assertThat(schemas).containsExactly("replica", "public");
    }

    @ParameterizedTest
    @EnumSource(names = {"TENANT_COLUMN", "ROUTING", "ROUTED_REPLICA", "LAZY_REPLICA"})
    void writeInAReadOnlyTransactionCannotCommitByItself(Setup setup) {
      Bank.Script script = t -> t.order().does(() -> t.service().readOnly(t.order()::insert));

      assertThat(Bank.on(setup).compare(PLAIN, script).rows()).isEmpty();
    }

    @Test
    void accountThatIsOpenInViewIsDebitedInsideRunOnce() {
      Teller teller = Bank.on(TENANT_COLUMN).teller(PLAIN);
      teller.given(10);

      inView(
          teller,
          account -> {
            Ledger.Block debit =
                attempt -> {
                  account.amount -= 3;
                  return new byte[0];
                };
            assertThat(runOnce(teller, debit)).isInstanceOf(Result.Applied.class);
            assertThat(runOnce(teller, debit)).isInstanceOf(Result.Applied.class);
            assertThat(teller.rows()).containsExactly("public public 7");

            teller.service().required(() -> account.amount--);
          });

      assertThat(teller.rows()).containsExactly("public public 6");
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void debitInViewThatDidNotCommitIsNotSavedLater(boolean refuses) {
      Teller teller = Bank.on(TENANT_COLUMN).teller(PLAIN);
      teller.given(10);

      inView(
          teller,
          account -> {
            Ledger.Block debit =
                attempt -> {
                  account.amount -= 3;
                  throw refuses ? new RejectedException("limit") : new IllegalStateException();
                };
            assertThat(runOnce(teller, debit))
                .isInstanceOf(refuses ? Result.Rejected.class : Result.Retry.class);
            teller.service().required(() -> teller.find().amount--);
          });

      assertThat(teller.rows()).containsExactly("public public 9");
    }

    @Test
    void lockingFinderSeesWhatWasCommittedSinceAnEarlierRead() {
      Bank.Script script =
          t -> {
            t.given(10);
            t.order()
                .does(
                    () -> {
                      t.wallets().findById(t.order().name);
                      deposit(t, 100);
                      t.service()
                          .required(() -> t.wallets().findLockedByName(t.order().name).amount -= 3);
                    });
          };

      assertThat(Bank.on(RESETTING_WRAPPER).compare(PLAIN, script))
          .isEqualTo(ok("public public 107"));
    }

    @WithAndWithoutJpa
    void eventOfAReadOnlyTransactionWaitsForTheRealCommit(Setup setup) {
      Teller teller = Bank.on(setup).teller(PLAIN);
      List<String> heard = new CopyOnWriteArrayList<>();
      Work.Event event =
          new Work.Event(() -> {}, () -> heard.add("commit"), () -> heard.add("rollback"));
      Order order = teller.order();
      order.does(
          () -> {
            teller.service().readOnly(() -> teller.app().context.publishEvent(event));
            if (order.runs() == 1) {
              throw new IllegalStateException();
            }
          });

      assertThat(order.result()).isEqualTo("INTERNAL");
      Tenant.awaitIdle();
      assertThat(order.result()).isEqualTo("OK");
      Tenant.awaitIdle();
      assertThat(heard).containsExactly("rollback", "commit");
    }

    @Test
    void handlerCanCatchTheFailureOfALookupAndKeepsItsEntities() {
      List<String> heard = new CopyOnWriteArrayList<>();
      Work.Event event =
          new Work.Event(() -> {}, () -> heard.add("commit"), () -> heard.add("rollback"));
      Bank.Script script =
          t -> {
            t.given(10);
            Runnable lookup =
                () -> {
                  t.app().context.publishEvent(event);
                  Work.refuse();
                };
            t.order()
                .does(
                    () -> {
                      Account account = t.find();
                      assertThatThrownBy(() -> t.service().readOnly(lookup));
                      account.amount--;
                    });
          };

      assertThat(Bank.on(TENANT_COLUMN).send(PLAIN, script)).isEqualTo(ok("public public 9"));
      assertThat(heard).containsExactly("rollback");
    }
  }

  @Nested
  class Refusals {
    private final Bank bank = Bank.on(TENANT_COLUMN);

    private Runnable wrongPin(Teller teller) {
      return () -> {
        teller.open(1);
        throw new Work.WrongPin();
      };
    }

    @WithAndWithoutJpa
    void noRollbackForOnTheMethodKeepsTheWritesWithTheRefusal(Setup setup) {
      List<Order> orders = new ArrayList<>();

      Outcome outcome =
          Bank.on(setup)
              .compare(ShopGrpc.getKeepingMethod(), t -> orders.add(t.order().does(wrongPin(t))));

      assertThat(outcome).isEqualTo(failed("PERMISSION_DENIED", "public public 1"));
      assertThat(orders.get(1).result()).isEqualTo("PERMISSION_DENIED replayed");
      assertThat(orders.get(1).runs()).isOne();
    }

    @WithAndWithoutJpa
    void noRollbackForOnAServiceKeepsTheWritesWithTheRefusal(Setup setup) {
      Bank.Script thrown = t -> t.order().does(() -> t.service().keeping(wrongPin(t)));
      Bank.Script caught =
          t ->
              t.order()
                  .handledBy(
                      replies -> {
                        assertThatThrownBy(() -> t.service().keeping(wrongPin(t)));
                        replies.onError(Status.PERMISSION_DENIED.asException());
                      });

      assertThat(Stream.of(thrown, caught))
          .map(script -> Bank.on(setup).compare(PLAIN, script))
          .containsOnly(failed("PERMISSION_DENIED", "public public 1"));
    }

    @Test
    void noRollbackForKeepsAJobsWritesWithItsRefusal() {
      Teller teller = bank.teller(PLAIN);

      Result result =
          runOnce(
              teller,
              attempt -> {
                assertThatThrownBy(() -> teller.service().keeping(wrongPin(teller)));
                throw new RejectedException("wrong PIN");
              });

      assertThat(result).isInstanceOf(Result.Rejected.class);
      assertThat(teller.rows()).containsExactly("public public 1");
    }

    @WithAndWithoutJpa
    void outerTransactionThatRollsBackOverrulesNoRollbackFor(Setup setup) {
      Bank.Script script = t -> t.order().does(() -> t.service().keeping(wrongPin(t)));

      assertThat(Bank.on(setup).compare(ANNOTATED, script)).isEqualTo(failed("PERMISSION_DENIED"));
    }

    @Test
    void laterRefusalForAnotherReasonKeepsNothing() {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        assertThatThrownBy(() -> t.service().keeping(wrongPin(t)));
                        t.service().required(() -> t.find().amount = 100);
                        throw Status.NOT_FOUND.asRuntimeException();
                      });

      assertThat(bank.send(PLAIN, script)).isEqualTo(failed("NOT_FOUND"));
    }

    @Test
    void refusalIsNotReplacedByTheFlushOfWhatItRefuses() {
      Bank.Script script =
          t -> {
            t.given(10);
            t.order()
                .handledBy(
                    replies -> {
                      t.find().amount -= 50;
                      replies.onError(Status.FAILED_PRECONDITION.asException());
                    });
          };

      assertThat(bank.compare(ANNOTATED, script))
          .isEqualTo(failed("FAILED_PRECONDITION", "public public 10"));
    }

    @WithTenants
    void handlerCanCatchItsFirstTransactionsFailureAndGoOn(Setup setup) {
      Bank.Script script =
          t ->
              t.order()
                  .with("x-tenant", "a")
                  .does(
                      () -> {
                        for (int i = 0; i < 2; i++) {
                          assertThatThrownBy(
                                  () ->
                                      t.service()
                                          .required(
                                              () -> {
                                                t.order().insert();
                                                t.open(-1);
                                              }))
                              .isInstanceOf(DataIntegrityViolationException.class);
                        }
                        t.service().required(() -> t.open(5));
                      });

      assertThat(Bank.on(setup).compare(PLAIN, script)).isEqualTo(ok(rowOfA(setup, 5)));
    }

    @WithAndWithoutJpa
    void caughtFailureThatWouldTakeEarlierWorkWithItFailsTheCall(Setup setup) {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.service().required(() -> t.open(5));
                        assertThatThrownBy(() -> t.service().required(Work::refuse));
                      });

      assertThat(Bank.on(setup).send(PLAIN, script)).isEqualTo(failed("INTERNAL"));
    }

    @Test
    void caughtFailureThatWouldDetachAnEntityFailsTheCall() {
      for (boolean readOnly : List.of(true, false)) {
        Bank.Script script =
            t -> {
              t.given(10);
              t.order()
                  .does(
                      () -> {
                        Account account = t.find();
                        assertThatThrownBy(
                            readOnly
                                ? () ->
                                    t.service().readOnly(() -> t.service().readOnly(Work::refuse))
                                : () -> t.service().required(Work::refuse));
                        account.amount--;
                      });
            };

        assertThat(bank.send(PLAIN, script)).isEqualTo(failed("INTERNAL", "public public 10"));
      }
    }

    @WithAndWithoutJpa
    void transactionThatAnInnerOneHasMarkedThrowsBeforeTheHandlerGoesOn(Setup setup) {
      Bank.Script script =
          t -> {
            Runnable marked =
                () -> {
                  t.open(1);
                  assertThatThrownBy(() -> t.service().required(Work::refuse));
                };
            t.order()
                .does(
                    () -> {
                      assertThatThrownBy(() -> t.service().required(marked))
                          .isInstanceOf(UnexpectedRollbackException.class);
                      t.service().required(() -> t.open(5));
                    });
          };

      assertThat(Bank.on(setup).compare(PLAIN, script)).isEqualTo(ok("public public 5"));
    }

    @WithAndWithoutJpa
    void handlerCanStillReadAndRefuseAfterAFailureThatItCaught(Setup setup) {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.service().required(() -> t.open(5));
                        assertThatThrownBy(() -> t.service().required(Work::refuse));
                        t.service().readOnly(() -> t.query("SELECT 1"));
                        throw Status.ALREADY_EXISTS.asRuntimeException();
                      });

      assertThat(Bank.on(setup).send(PLAIN, script)).isEqualTo(failed("ALREADY_EXISTS"));
    }

    @WithAndWithoutJpa
    void successThatWasGivenInsideARolledBackTransactionIsNotStored(Setup setup) {
      Bank.Script script =
          t ->
              t.order()
                  .handledBy(
                      replies ->
                          assertThatThrownBy(
                              () ->
                                  t.service()
                                      .required(
                                          () -> {
                                            t.open(5);
                                            t.order().answer(replies);
                                            Work.refuse();
                                          })));

      assertThat(Bank.on(setup).send(PLAIN, script)).isEqualTo(failed("INTERNAL"));
    }
  }

  @Nested
  class Settings {
    @WithAndWithoutJpa
    void templateGetsTheIsolationThatItAsksFor(Setup setup) {
      for (boolean readsFirst : List.of(false, true)) {
        List<String> levels = new CopyOnWriteArrayList<>();
        Bank.Script script =
            t ->
                t.order()
                    .does(
                        () -> {
                          if (readsFirst) {
                            t.service().readOnly(() -> t.query("SELECT 1"));
                          }
                          levels.add(
                              serializable(t).execute(s -> t.query("SHOW transaction_isolation")));
                        });

        assertThat(Bank.on(setup).compare(PLAIN, script)).isEqualTo(ok());
        assertThat(levels).containsExactly("serializable", "serializable");
      }
    }

    @WithAndWithoutJpa
    void templateThatAsksForItsIsolationTooLateFailsTheCall(Setup setup) {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.open(5);
                        serializable(t).executeWithoutResult(s -> {});
                      });
      Bank.Script queriesFirst =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.query("SELECT 1");
                        serializable(t).executeWithoutResult(s -> {});
                      });

      assertThat(Bank.on(setup).send(PLAIN, script)).isEqualTo(failed("INTERNAL"));
      assertThat(Bank.on(setup).send(ANNOTATED, queriesFirst)).isEqualTo(failed("INTERNAL"));
    }

    @WithAndWithoutJpa
    void timeoutOfTheFirstTransactionEndsWithIt(Setup setup) {
      List<Integer> limits = new CopyOnWriteArrayList<>();
      Bank.Script script =
          t -> {
            StatementCallback<Integer> ask = Statement::getQueryTimeout;
            Runnable look = () -> limits.add(t.app().bean(JdbcTemplate.class).execute(ask));
            t.order()
                .does(
                    () -> {
                      t.service().limited(look);
                      t.service().required(look);
                      t.open(5);
                    });
          };

      assertThat(Bank.on(setup).send(PLAIN, script)).isEqualTo(ok("public public 5"));
      assertThat(limits.get(0)).isBetween(1, 1000);
      assertThat(limits.get(1)).isGreaterThan(1000);
    }

    @WithTenants
    void facadeThatOnlySupportsATransactionBeginsNone(Setup setup) {
      Bank.Script script =
          t -> {
            Runnable facade = () -> Tenant.as("a", () -> t.service().required(() -> t.open(5)));
            t.order().does(() -> t.service().supports(facade));
          };

      assertThat(Bank.on(setup).compare(PLAIN, script)).isEqualTo(ok(rowOfA(setup, 5)));
    }

    @Test
    void serializableTransactionSeesNoEntityFromBeforeItsSnapshot() {
      Bank.Script script =
          t -> {
            t.given(10);
            t.order()
                .does(
                    () -> {
                      t.find();
                      deposit(t, 100);
                      serializable(t).executeWithoutResult(s -> t.find().amount--);
                    });
          };

      assertThat(Bank.on(TENANT_COLUMN).compare(PLAIN, script)).isEqualTo(ok("public public 109"));
    }

    @WithAndWithoutJpa
    void ordinaryCallSendsOnlyItsWriteAndItsCommit(Setup setup) {
      Bank bank = Bank.on(setup);
      List<Trip> trips = new CopyOnWriteArrayList<>();
      // The time limit goes down in steps of 100 ms, and may travel alone after the first.
      Waiting.until(() -> timeCall(bank.teller(PLAIN), trips).toMillis() < 100);

      assertThat(trips)
          .filteredOn(Trip::servesACall)
          .filteredOn(
              trip ->
                  trip.mentions("orders")
                      || trip.mentions("default_transaction_read_only")
                      || trip.mentions("SAVEPOINT"))
          .map(Trip::kind)
          .containsExactly(Trip.Kind.OTHER, Trip.Kind.HANDLER_COMMIT);
    }

    /** Leaves in {@code trips} all that went to the database during one ordinary call. */
    private Duration timeCall(Teller teller, List<Trip> trips) {
      teller.order().does(() -> teller.service().required(() -> teller.open(5)));
      trips.clear();
      Relay.Cut watch =
          teller.app().relay.cutNext(trip -> !trips.add(trip), Relay.Fault.REQUEST_LOST);
      try {
        long start = System.nanoTime();
        assertThat(teller.order().result()).isEqualTo("OK");
        return Duration.ofNanos(System.nanoTime() - start);
      } finally {
        watch.cancel();
      }
    }

    @WithAndWithoutJpa
    void nestedTransactionRunsWhereItWouldHaveBeenTheOutermost(Setup setup) {
      Bank.Script script =
          t ->
              t.order()
                  .does(
                      () -> {
                        t.service().nested(() -> t.open(5));
                        t.service().nested(() -> t.query("SELECT 1"));
                      });

      assertThat(Bank.on(setup).compare(PLAIN, script)).isEqualTo(ok("public public 5"));
    }

    @WithAndWithoutJpa
    void mandatoryTransactionFindsTheAttempts(Setup setup) {
      Bank.Script script = t -> t.order().does(() -> t.service().mandatory(() -> t.open(5)));

      assertThat(Bank.on(setup).compare(ANNOTATED, PLAIN, script)).isEqualTo(ok("public public 5"));
    }
  }

  @Nested
  class Conflicts {
    private final Bank bank = Bank.on(TENANT_COLUMN);

    private Runnable debitThatLosesOnce(Teller teller) {
      CompletableFuture<Void> lost = new CompletableFuture<>();
      return () -> {
        teller.find().amount -= 3;
        if (lost.complete(null)) {
          deposit(teller, 100);
        }
      };
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void optimisticLockFailureIsNotAppliedAndARetryWins(boolean annotated) {
      Teller teller = bank.teller(annotated ? ANNOTATED : PLAIN);
      teller.given(10);
      teller.order().does(debitThatLosesOnce(teller));

      assertThat(teller.order().result()).isEqualTo("UNAVAILABLE NOT_APPLIED");
      assertThat(teller.order().result()).isEqualTo("OK");
      assertThat(teller.rows()).containsExactly("public public 107");
    }

    @ParameterizedTest(name = "flushed by the service: {0}")
    @ValueSource(booleans = {true, false})
    void conflictThatTheHandlerCannotRetryAfterALookupIsNotApplied(boolean flushes) {
      Teller teller = bank.teller(PLAIN);
      teller.given(10);
      Runnable debit = debitThatLosesOnce(teller);
      Runnable service =
          () -> {
            debit.run();
            if (flushes) {
              teller.accounts().flush();
            }
          };
      teller
          .order()
          .does(
              () -> {
                teller.find();
                try {
                  teller.service().required(service);
                } catch (ConcurrencyFailureException lost) {
                  teller.service().required(debit);
                }
              });

      assertThat(teller.order().result()).isEqualTo("UNAVAILABLE NOT_APPLIED");
      assertThat(teller.order().result()).isEqualTo("OK");
      assertThat(teller.rows()).containsExactly("public public 107");
    }

    @Test
    void handlerCanRetryASerializableTransactionItself() {
      Bank.Script script =
          t -> {
            t.given(10);
            Runnable debit = debitThatLosesOnce(t);
            Runnable once = () -> serializable(t).executeWithoutResult(s -> debit.run());
            t.order()
                .does(
                    () -> {
                      assertThatThrownBy(once::run).isInstanceOf(ConcurrencyFailureException.class);
                      once.run();
                    });
          };

      assertThat(bank.compare(PLAIN, script)).isEqualTo(ok("public public 107"));
    }

    @Test
    void loserOfADeadlockIsNotAppliedAndARetryWins() {
      List<Teller> tellers = List.of(bank.teller(ANNOTATED), bank.teller(ANNOTATED));
      CyclicBarrier bothHoldOne = new CyclicBarrier(2);
      for (int i = 0; i < 2; i++) {
        Teller own = tellers.get(i);
        Teller other = tellers.get(1 - i);
        own.given(10);
        own.order()
            .does(
                () -> {
                  own.find().amount--;
                  own.accounts().flush();
                  if (own.order().runs() == 1) {
                    Unchecked.get(() -> bothHoldOne.await(1, TimeUnit.MINUTES));
                  }
                  other.find().amount++;
                });
      }

      var calls = tellers.stream().map(teller -> teller.order().start()).toList();

      List<String> results = calls.stream().map(call -> Order.resultOf(call.join())).toList();
      assertThat(results).containsExactlyInAnyOrder("OK", "UNAVAILABLE NOT_APPLIED");
      assertThat(tellers.get(1 - results.indexOf("OK")).order().result()).isEqualTo("OK");
      assertThat(tellers).flatMap(Teller::rows).containsOnly("public public 10");
    }
  }
}

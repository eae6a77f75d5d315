package dev.opledger.spring.bank;

import static org.assertj.core.api.Assertions.assertThat;

import dev.opledger.fixtures.TestDatabase;
import dev.opledger.spring.autoconfigure.LedgerAutoConfiguration;
import dev.opledger.spring.shop.JdbcShop;
import dev.opledger.spring.shop.Order;
import dev.opledger.spring.shop.Shop;
import dev.opledger.spring.shop.ShopService;
import dev.opledger.spring.shop.Work;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.Request;
import dev.opledger.spring.wallet.Wallets;
import io.grpc.MethodDescriptor;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import org.springframework.jdbc.core.simple.JdbcClient;

/** One {@link Setup}, running twice on one database: with the starter, and without it. */
public final class Bank {
  private static final List<String> SCHEMAS = List.of(Tenant.NONE, "a", "b", "replica");
  private static final String NO_VALIDATION = "spring.jpa.hibernate.ddl-auto=none";
  private static final Map<Setup, Bank> RUNNING = new EnumMap<>(Setup.class);
  private static TestDatabase database;

  public final Shop withStarter;
  public final Shop withoutStarter;

  /** Tells an order what its handler does, and who sends it. */
  public interface Script {
    void prepare(Teller teller);
  }

  /**
   * What a script works with. The order's name is that of its account.
   *
   * @param app one of the two applications
   */
  public record Teller(Shop app, Order order) {
    public Work service() {
      return app.bean(Work.class);
    }

    public Accounts accounts() {
      return app.bean(Accounts.class);
    }

    public Wallets wallets() {
      return app.bean(Wallets.class);
    }

    /** Loads the account in a read-only transaction of Spring Data's. */
    public Account find() {
      return accounts().findById(order.name).orElseThrow();
    }

    /** Opens the account, with JPA where the application has it. */
    public void open(int amount) {
      if (app.context.getBeanNamesForType(Accounts.class).length > 0) {
        accounts().save(new Account(order.name, amount));
      } else {
        app.bean(JdbcClient.class)
            .sql("INSERT INTO orders (name, tenant, amount) VALUES (?, ?, ?)")
            .params(order.name, Tenant.current(), amount)
            .update();
      }
    }

    /** Has the account exist before the call. */
    public void given(String schema, String tenant, int amount) {
      database.execute(
          "INSERT INTO " + schema + ".orders (name, tenant, amount) VALUES (?, ?, ?)",
          order.name,
          tenant,
          amount);
    }

    public void given(int amount) {
      given(Tenant.NONE, Tenant.NONE, amount);
    }

    public String query(String sql) {
      return app.bean(JdbcClient.class).sql(sql).query(String.class).single();
    }

    /** Each committed row, as "schema tenant amount". */
    public List<String> rows() {
      return SCHEMAS.stream()
          .flatMap(
              schema ->
                  database
                      .queryStrings(
                          "SELECT concat_ws(' ', ?::text, tenant, amount) FROM %s.orders WHERE name = ? ORDER BY amount"
                              .formatted(schema),
                          schema,
                          order.name)
                      .stream())
          .toList();
    }
  }

  /** What came of a first call with the starter. */
  public record Outcome(String result, List<String> rows) {}

  private Bank(Setup setup) {
    List<Class<?>> beans = new ArrayList<>(setup.beans);
    beans.addAll(List.of(ShopService.class, Tenant.class, JdbcShop.class));
    withStarter =
        new Shop(
            database,
            beans,
            NO_VALIDATION,
            "opledger.caller=single",
            // The default would be the role's name, and so come first in its search path.
            "opledger.schema=ledger",
            setup == Setup.ROUTING ? "opledger.db=" + database.url() : "opledger.wait=5s");
    withoutStarter =
        new Shop(
            database,
            beans,
            NO_VALIDATION,
            "spring.autoconfigure.exclude=" + LedgerAutoConfiguration.class.getName());
  }

  /** Starts it, unless an earlier test has. */
  public static synchronized Bank on(Setup setup) {
    if (database == null) {
      database = TestDatabase.create();
      for (String schema : SCHEMAS) {
        database.execute("CREATE SCHEMA IF NOT EXISTS " + schema);
        database.execute(
            "CREATE TABLE %s.orders (name text NOT NULL, tenant text, version int DEFAULT 0, amount int NOT NULL DEFAULT 0 CHECK (amount >= 0))"
                .formatted(schema));
      }
    }
    return RUNNING.computeIfAbsent(setup, Bank::new);
  }

  /** Gives back the database's connections, of which other tests need their share. */
  public static synchronized void stopAll() {
    for (Bank bank : RUNNING.values()) {
      bank.withStarter.close();
      bank.withoutStarter.close();
    }
    RUNNING.clear();
  }

  public Teller teller(MethodDescriptor<Request, Reply> method) {
    return new Teller(withStarter, withStarter.order(method));
  }

  /** Sends one call to the application with the starter. */
  public Outcome send(MethodDescriptor<Request, Reply> method, Script script) {
    return send(withStarter, method, script);
  }

  /** Requires the same rows from {@code method} with the starter and without it. */
  public Outcome compare(MethodDescriptor<Request, Reply> method, Script script) {
    return compare(method, method, script);
  }

  /** Requires the same rows from {@code original} with no starter, and {@code method} with it. */
  public Outcome compare(
      MethodDescriptor<Request, Reply> original,
      MethodDescriptor<Request, Reply> method,
      Script script) {
    Outcome expected = send(withoutStarter, original, script);
    Outcome actual = send(withStarter, method, script);
    assertThat(actual.rows())
        .as("the rows with the starter, whose answer was %s", actual.result())
        .isEqualTo(expected.rows());
    assertThat(actual.result().equals("OK"))
        .as("success, with %s against %s", actual.result(), expected.result())
        .isEqualTo(expected.result().equals("OK"));
    return actual;
  }

  private static Outcome send(Shop app, MethodDescriptor<Request, Reply> method, Script script) {
    Teller teller = new Teller(app, app.order(method));
    script.prepare(teller);
    String result = teller.order().result();
    Tenant.awaitIdle();
    return new Outcome(result, teller.rows());
  }
}

package dev.opledger.harness.shop;

import dev.opledger.fixtures.Unchecked;
import java.io.IOException;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.Callable;

/**
 * Causes one fault after another, each with a batch of keys of its own, so that every fault meets
 * calls however fast the machine is.
 */
final class Outages {
  /** The least number of keys for one fault. */
  static final int MIN_BATCH = 40;

  private static final int KEYS_FOR_A_ROUND = 4_000;
  private static final int FAILURES_TO_WAIT_FOR = 20;
  private static final Duration PATIENCE = Duration.ofMinutes(3);

  enum Kind {
    SHOP_KILLED(3),
    SHOP_RESTARTED_GRACEFULLY(2),
    PROXY_KILLED(1),
    PROXY_RESTARTED_GRACEFULLY(1),
    DEPLOY_THAT_FAILS_EVERY_CALL(1),
    RATE_LIMITER(2),
    BACKENDS_KILLED(4),
    DATABASE_CRASHED(1);

    /** How often it comes in each round of a long run. The quick ones come more often. */
    private final int weight;

    Kind(int weight) {
      this.weight = weight;
    }
  }

  /** Ends the faults early, since the audit can already say what is wrong. */
  static final class GaveUp extends Exception {
    private static final long serialVersionUID = 1;

    GaveUp(String why) {
      super(why);
    }
  }

  final Tally caused = new Tally();
  final Tally hit = new Tally();
  private final Site site;
  private final ProxiedShop shop;
  private final Shoppers shoppers;
  private final Random random;
  private int proxyTurn;

  Outages(Site site, ProxiedShop shop, Shoppers shoppers, long seed) {
    this.site = site;
    this.shop = shop;
    this.shoppers = shoppers;
    this.random = new Random(seed);
  }

  /** Returns once every key has its final answer. */
  void run(int keys) throws GaveUp, IOException, SQLException {
    List<Kind> plan = plan(keys);
    int batch = keys / (plan.size() + 1);
    shoppers.allow(keys - batch * plan.size());
    await("the first keys to be answered", shoppers::areDone);
    for (Kind kind : plan) {
      cause(kind, batch);
      caused.add(kind.name().toLowerCase(Locale.ROOT).replace('_', ' '));
      await("keys to be answered after " + kind, shoppers::haveBegunAll);
    }
    await("the last keys to be answered", shoppers::areDone);
  }

  /** A short run has each kind once. */
  private List<Kind> plan(int keys) {
    List<Kind> plan = new ArrayList<>();
    for (Kind kind : Kind.values()) {
      plan.addAll(Collections.nCopies(Math.max(1, kind.weight * (keys / KEYS_FOR_A_ROUND)), kind));
    }
    Collections.shuffle(plan, random);
    return plan;
  }

  private void cause(Kind kind, int batch) throws GaveUp, IOException, SQLException {
    switch (kind) {
      case SHOP_KILLED, SHOP_RESTARTED_GRACEFULLY ->
          restart(shop.server(), kind == Kind.SHOP_KILLED, batch);
      case PROXY_KILLED, PROXY_RESTARTED_GRACEFULLY -> {
        ServerSlot proxy = shop.proxies().get(proxyTurn++ % shop.proxies().size());
        restart(proxy, kind == Kind.PROXY_KILLED, batch);
      }
      case DEPLOY_THAT_FAILS_EVERY_CALL -> deployBadly(batch);
      case RATE_LIMITER -> {
        long before = shop.mesh().mishaps.of(Mesh.RATE_LIMITED);
        shop.mesh().limitRate(true);
        shoppers.allow(batch);
        await(
            "the rate limiter to refuse a call",
            () -> shoppers.haveBegunAll() && shop.mesh().mishaps.of(Mesh.RATE_LIMITED) > before);
        shop.mesh().limitRate(false);
      }
      case BACKENDS_KILLED -> amidCalls(batch, this::killBackends);
      case DATABASE_CRASHED -> {
        amidCalls(batch, site.cluster::stopImmediately);
        site.cluster.start();
      }
    }
  }

  private void restart(ServerSlot server, boolean kill, int batch)
      throws GaveUp, IOException, SQLException {
    amidCalls(batch, kill ? server::kill : server::terminate);
    server.start();
  }

  private void amidCalls(int batch, Runnable strike) throws GaveUp, SQLException {
    try (Gate gate = new Gate(site.database)) {
      shoppers.allow(batch);
      await("the shop to reach a COMMIT", () -> gate.heldInCommit() > 0);
      hit.add("transactions inside COMMIT at a fault", gate.heldInCommit());
      strike.run();
    }
  }

  /** The deploy comes with a migration that makes every insert fail, and is then rolled back. */
  private void deployBadly(int batch) throws GaveUp, IOException {
    shop.server().terminate();
    site.database.execute("ALTER TABLE orders ADD CONSTRAINT deploy CHECK (false) NOT VALID");
    shop.server().start();
    long before = lastOrderId();
    shoppers.allow(batch);
    await("calls to fail", () -> lastOrderId() - before >= FAILURES_TO_WAIT_FOR);
    hit.add("calls failed by a bad deploy", lastOrderId() - before);
    site.database.execute("ALTER TABLE orders DROP CONSTRAINT deploy");
  }

  /** An insert that fails still uses up an id. */
  private long lastOrderId() {
    return site.database.queryLong("SELECT last_value FROM orders_id_seq");
  }

  /** All of the shop's that are in a transaction, and half of the others, the ledger's included. */
  private void killBackends() {
    hit.add(
        "backends killed",
        site.database.queryLong(
            """
            SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM pg_stat_activity
            WHERE datname = current_database() AND backend_type = 'client backend'
              AND pid <> pg_backend_pid() AND query NOT LIKE '%pg_locks%'
              AND (usename = ? AND state <> 'idle' OR random() < 0.5)
            """,
            ProxiedShop.ROLE));
  }

  private void await(String what, Callable<Boolean> condition) throws GaveUp {
    long end = System.nanoTime() + PATIENCE.toNanos();
    for (int polls = 1; !Unchecked.get(condition); polls++) {
      Unchecked.run(() -> Thread.sleep(20));
      shop.server().requireAlive();
      if (polls % 50 == 0 && !site.everUnknown().isEmpty()) {
        throw new GaveUp("an operation became unknown");
      }
      if (System.nanoTime() - end > 0) {
        throw new GaveUp("waited " + PATIENCE.toSeconds() + " s for " + what);
      }
    }
  }
}

package dev.opledger.it.http;

import dev.opledger.Effect;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.grpc.OperationsService;
import dev.opledger.http.HttpCallerResolver;
import dev.opledger.http.IdempotencyFilter;
import dev.opledger.jdbc.PostgresLedger;
import dev.opledger.spring.Idempotent;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import javax.sql.DataSource;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestMethod;
import org.springframework.web.bind.annotation.RestController;

/** One way to put the ledger before the {@link Till}. Each has the same routes and settings. */
final class Door implements AutoCloseable {
  static final int MAX_BODY_BYTES = 1 << 20;
  static final int MAX_CALLS = 64;
  static final Duration WAIT = Duration.ofMillis(500);
  static final Duration SHORT_TIMEOUT = Duration.ofSeconds(3);

  private static final String POLICY =
      """
      methods:
        - {match: POST /tx, effect: transactional}
        - {match: POST /required/*, require-key: true}
        - {match: /lenient, not-applied-codes: [401, 429]}
        - match: POST /fields
          key-field: meta.id
          ignore-fields: [meta.sent, items.note]
          label-fields: [payee, price.units]
        - {match: POST /slow, timeout: 3s}
        - {match: POST /skipped, skip: true}
      """;

  final TestDatabase database = TestDatabase.create();

  /** Between the ledger and its database. */
  final Relay relay = Relay.to(database.port());

  private final Deque<AutoCloseable> opened = new ArrayDeque<>(List.of(relay, database));
  private final String url = database.atPort(relay.port()).url();
  private int port;
  private OperationsGrpc.OperationsBlockingStub operations;

  private Door() {
    database.execute(Till.TABLE);
  }

  static Door filter(Container container) {
    Door door = new Door();
    PostgresLedger ledger =
        door.keep(
            PostgresLedger.builder(door.url)
                .transactions(door.keep(door.database.pool(4)))
                .duplicateWait(WAIT)
                .databaseTimeout(Duration.ofSeconds(3))
                .pauseAfter(0)
                .maxCalls(MAX_CALLS)
                .start());
    Filter filter =
        IdempotencyFilter.builder(ledger, "shop", HttpCallerResolver.fromTrustedHeader("X-Caller"))
            .transactional("POST /tx")
            .requireKey("POST /required/*")
            .notAppliedCodes("/lenient", 401, 429)
            .keyField("POST /fields", "meta.id")
            .ignoreFields("POST /fields", "meta.sent", "items.note")
            .labelFields("POST /fields", "payee", "price.units")
            .timeout("POST /slow", SHORT_TIMEOUT)
            .skip("POST /skipped")
            .maxRequestBytes(MAX_BODY_BYTES)
            .build();
    door.port = door.keep(container.serve(new Till(ledger.dataSource()), filter)).port();
    door.serveOperations(ledger);
    return door;
  }

  static Door springMvc() {
    Door door = new Door();
    SpringApp app =
        door.keep(
            new SpringApp(
                door.database,
                List.of(Controller.class),
                "opledger.db=" + door.url,
                "opledger.caller=header:X-Caller",
                "opledger.wait=500ms",
                "opledger.db-timeout=3s",
                "opledger.pause-after=0",
                "opledger.max-calls=" + MAX_CALLS,
                "opledger.max-request-bytes=1MB"));
    door.port = app.port();
    door.serveOperations(app.bean(PostgresLedger.class));
    return door;
  }

  @RestController
  static class Controller {
    private final Till till;

    Controller(DataSource sales) {
      this.till = new Till(sales);
    }

    @Idempotent(Effect.TRANSACTIONAL)
    @PostMapping("/tx")
    void tx(HttpServletRequest request, HttpServletResponse response) throws IOException {
      till.service(request, response);
    }

    @Idempotent(value = Effect.EXTERNAL, requireKey = true)
    @PostMapping("/required/**")
    void required(HttpServletRequest request, HttpServletResponse response) throws IOException {
      till.service(request, response);
    }

    @Idempotent(
        value = Effect.EXTERNAL,
        notAppliedStatuses = {401, 429})
    @PostMapping("/lenient")
    void lenient(HttpServletRequest request, HttpServletResponse response) throws IOException {
      till.service(request, response);
    }

    @Idempotent(
        value = Effect.EXTERNAL,
        keyField = "meta.id",
        ignoreFields = {"meta.sent", "items.note"},
        labelFields = {"payee", "price.units"})
    @PostMapping("/fields")
    void fields(HttpServletRequest request, HttpServletResponse response) throws IOException {
      till.service(request, response);
    }

    @Idempotent(value = Effect.EXTERNAL, timeout = "3s")
    @PostMapping("/slow")
    void slow(HttpServletRequest request, HttpServletResponse response) throws IOException {
      till.service(request, response);
    }

    @PostMapping("/skipped")
    void skipped(HttpServletRequest request, HttpServletResponse response) throws IOException {
      till.service(request, response);
    }

    @Idempotent(Effect.EXTERNAL)
    @RequestMapping(
        path = "/orders/**",
        method = {
          RequestMethod.POST,
          RequestMethod.PUT,
          RequestMethod.PATCH,
          RequestMethod.DELETE,
          RequestMethod.GET,
          RequestMethod.HEAD,
          RequestMethod.OPTIONS
        })
    void orders(HttpServletRequest request, HttpServletResponse response) throws IOException {
      till.service(request, response);
    }
  }

  static Door proxy() {
    Door door = new Door();
    int upstream =
        door.keep(Container.JETTY.serve(new Till(door.keep(door.database.pool(4))))).port();
    ServerProcess proxy =
        door.keep(
            ServerProcess.start(
                "serve",
                "--db=" + door.url,
                "--upstream=http://127.0.0.1:" + upstream,
                "--service=shop",
                "--caller=header:X-Caller",
                "--policy=" + file(POLICY),
                "--wait=500ms",
                "--db-timeout=3s",
                "--pause-after=0",
                "--max-calls=" + MAX_CALLS,
                "--max-request-bytes=1MiB"));
    door.port = proxy.port();
    door.operations = OperationsGrpc.newBlockingStub(proxy.adminChannel());
    return door;
  }

  static Path file(String text) {
    return Unchecked.get(
        () ->
            Files.writeString(Files.createTempFile(Path.of("target"), "policy", ".yaml"), text)
                .toAbsolutePath());
  }

  Ask ask(String target) {
    return new Ask(port, target);
  }

  int port() {
    return port;
  }

  OperationsGrpc.OperationsBlockingStub operations() {
    return operations;
  }

  Operation operation(Got answer) {
    return operations.getOperation(GetOperationRequest.newBuilder().setId(answer.id()).build());
  }

  long sales(Ask ask) {
    return database.queryLong("SELECT count(*) FROM sale WHERE id = ?", ask.id);
  }

  private void serveOperations(PostgresLedger ledger) {
    Server server =
        Unchecked.get(
            () ->
                NettyServerBuilder.forAddress(
                        new InetSocketAddress(InetAddress.getLoopbackAddress(), 0))
                    .addService(OperationsService.builder(ledger).build())
                    .build()
                    .start());
    ManagedChannel channel =
        Grpc.newChannelBuilderForAddress(
                "127.0.0.1", server.getPort(), InsecureChannelCredentials.create())
            .build();
    opened.push(server::shutdownNow);
    opened.push(channel::shutdownNow);
    operations = OperationsGrpc.newBlockingStub(channel);
  }

  private <T extends AutoCloseable> T keep(T resource) {
    opened.push(resource);
    return resource;
  }

  @Override
  public void close() {
    opened.forEach(resource -> Unchecked.run(resource::close));
  }
}

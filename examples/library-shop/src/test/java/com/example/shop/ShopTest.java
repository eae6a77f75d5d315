package com.example.shop;

import static dev.opledger.grpc.IdempotencyClientInterceptor.withKey;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.junit.jupiter.api.Named.named;

import com.example.shop.v1.PlaceOrderRequest;
import com.example.shop.v1.PlaceOrderResponse;
import com.example.shop.v1.ShopGrpc;
import com.google.protobuf.Struct;
import com.google.protobuf.Value;
import dev.opledger.Command;
import dev.opledger.Effect;
import dev.opledger.Reason;
import dev.opledger.fixtures.Relay;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.fixtures.Trip;
import dev.opledger.grpc.IdempotencyClientInterceptor;
import dev.opledger.grpc.LedgerError;
import dev.opledger.grpc.OperationsService;
import dev.opledger.v1.GetOperationRequest;
import dev.opledger.v1.Operation;
import dev.opledger.v1.OperationsGrpc;
import dev.opledger.v1.ResolveOperationRequest;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerBuilder;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.MetadataUtils;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.Future;
import java.util.function.Function;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

@Timeout(120)
class ShopTest {
  private static final PlaceOrderRequest TEA =
      PlaceOrderRequest.newBuilder().setItem("tea").putOptions("size", "large").build();

  private final Deque<AutoCloseable> open = new ArrayDeque<>();
  private final TestDatabase database = closeAtEnd(TestDatabase.create());
  private final Relay relay = closeAtEnd(Relay.to(database.port()));
  private ShopServer shop;

  static Stream<Named<Function<DataSource, Orders>>> styles() {
    return Stream.of(
        named("JDBC", Orders::withJdbc),
        named("Jdbi", Orders::withJdbi),
        named("JdbcTemplate", Orders::withJdbcTemplate));
  }

  @ParameterizedTest
  @MethodSource("styles")
  void duplicatesPlaceOneOrder(Function<DataSource, Orders> style) throws Exception {
    start(style);
    var client = withKey(ShopGrpc.newFutureStub(connect(to(shop.server()))), "order-1");

    List<? extends Future<PlaceOrderResponse>> racing =
        Stream.generate(() -> client.placeOrder(TEA)).limit(8).toList();

    for (Future<PlaceOrderResponse> answer : racing) {
      assertThat(answer.get().getOrderId()).isEqualTo(1);
    }
    assertThat(client.placeOrder(TEA).get().getOrderId()).isEqualTo(1);
    assertThat(orderIds()).containsExactly("1");
  }

  @ParameterizedTest
  @MethodSource("styles")
  void aCommitWhoseReplyIsLostIsAnsweredAsASuccess(Function<DataSource, Orders> style)
      throws Exception {
    start(style);
    var client = withKey(ShopGrpc.newBlockingStub(connect(to(shop.server()))), "order-1");
    Relay.Cut cut = relay.cutNext(Trip.Kind.HANDLER_COMMIT, Relay.Fault.REPLY_LOST);

    assertThat(client.placeOrder(TEA).getOrderId()).isEqualTo(1);

    assertThat(cut.hit()).isDone();
    assertThat(client.placeOrder(TEA).getOrderId()).isEqualTo(1);
    assertThat(orderIds()).containsExactly("1");
  }

  @ParameterizedTest
  @MethodSource("styles")
  void aCommitThatIsLostIsRetriedIntoOneOrder(Function<DataSource, Orders> style) throws Exception {
    start(style);
    ManagedChannel retrying =
        connect(
            IdempotencyClientInterceptor.forMethods(ShopGrpc.getPlaceOrderMethod())
                .configure(to(shop.server())));
    Relay.Cut cut = relay.cutNext(Trip.Kind.HANDLER_COMMIT, Relay.Fault.REQUEST_LOST);

    // The first attempt took id 1 from the sequence, and was rolled back.
    assertThat(ShopGrpc.newBlockingStub(retrying).placeOrder(TEA).getOrderId()).isEqualTo(2);

    assertThat(cut.hit()).isDone();
    assertThat(orderIds()).containsExactly("2");
  }

  @Test
  void springsOwnCommitIsRefusedAndPlacesNoOrder() throws Exception {
    start(
        dataSource ->
            item ->
                new TransactionTemplate(new DataSourceTransactionManager(dataSource))
                    .execute(
                        status ->
                            new JdbcTemplate(dataSource)
                                .queryForObject(Orders.INSERT, Long.class, item)));
    var client = withKey(ShopGrpc.newBlockingStub(connect(to(shop.server()))), "order-1");

    Throwable failure = catchThrowable(() -> client.placeOrder(TEA));

    assertThat(LedgerError.from(failure).map(LedgerError::reason)).contains(Reason.NOT_APPLIED);
    assertThat(orderIds()).isEmpty();
  }

  /** The libraries' own generated code and JSON, on whichever protobuf the shop has chosen. */
  @Test
  void anOperatorSettlesAnUnknownInJson() throws Exception {
    start(Orders::withJdbc);
    OperationsService service =
        OperationsService.builder(shop.ledger()).services(ShopGrpc.getServiceDescriptor()).build();
    Server admin = loopback().addService(service).build().start();
    open.push(admin::shutdownNow);
    var operator = OperationsGrpc.newBlockingStub(connect(to(admin)));
    Command command =
        Command.of(Effect.EXTERNAL, "ada", "shop.v1.Shop/PlaceOrder", "k", new byte[0]);
    String id =
        shop.ledger()
            .runOnce(
                command,
                attempt -> {
                  throw new IOException("the warehouse hung up");
                })
            .operationId();
    GetOperationRequest get = GetOperationRequest.newBuilder().setId(id).build();
    Value seven = Value.newBuilder().setStringValue("7").build();
    Struct receipt = Struct.newBuilder().putFields("orderId", seven).build();

    Operation settled =
        operator.resolveOperation(
            ResolveOperationRequest.newBuilder()
                .setId(id)
                .setEtag(operator.getOperation(get).getEtag())
                .setFinding(ResolveOperationRequest.Finding.APPLIED)
                .setEvidence("the warehouse has it")
                .setResponse(Value.newBuilder().setStructValue(receipt))
                .build());

    assertThat(settled.getOutcome().getResponse().getStructValue().getFieldsMap().values())
        .containsExactly(seven);
  }

  @AfterEach
  void stop() throws Exception {
    while (!open.isEmpty()) {
      open.pop().close();
    }
  }

  private void start(Function<DataSource, Orders> style) throws IOException {
    database.execute(Orders.TABLE);
    TestDatabase relayed = closeAtEnd(database.atPort(relay.port()));
    ShopServer.Shop service = dataSource -> new ShopService(style.apply(dataSource));
    shop = closeAtEnd(ShopServer.start(loopback(), database.url(), relayed.pool(2), service));
  }

  private static ServerBuilder<?> loopback() {
    return NettyServerBuilder.forAddress(
        new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
  }

  private static ManagedChannelBuilder<?> to(Server server) {
    Metadata user = new Metadata();
    user.put(Metadata.Key.of("x-user", Metadata.ASCII_STRING_MARSHALLER), "ada");
    return Grpc.newChannelBuilderForAddress(
            "127.0.0.1", server.getPort(), InsecureChannelCredentials.create())
        .intercept(MetadataUtils.newAttachHeadersInterceptor(user));
  }

  private ManagedChannel connect(ManagedChannelBuilder<?> builder) {
    ManagedChannel channel = builder.build();
    open.push(channel::shutdownNow);
    return channel;
  }

  private List<String> orderIds() {
    return database.queryStrings("SELECT id FROM orders");
  }

  private <T extends AutoCloseable> T closeAtEnd(T resource) {
    open.push(resource);
    return resource;
  }
}

package dev.opledger.harness.shop;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.opledger.fixtures.Ports;
import dev.opledger.fixtures.Relay;
import dev.opledger.harness.shop.Purchase.Answer;
import dev.opledger.v1.OperationsGrpc;
import io.grpc.Channel;
import io.grpc.ClientInterceptors;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;

/** The Spring example's jar, with its payment provider and a relay in front of its database. */
final class SpringShop {
  final Site site;
  final Provider provider;
  final Relay relay;
  final ServerSlot server;
  final Operator operator;

  private final String password = UUID.randomUUID().toString();

  /** Starts the shop. The operator's token file goes into {@code folder}. */
  SpringShop(Site site, Path jar, Path folder) throws IOException {
    this.site = site;
    provider = site.own(new Provider());
    relay = site.own(Relay.to(site.database.port()));
    int port = Ports.lasting();
    int adminPort = Ports.lasting();
    Path tokens = Files.writeString(folder.resolve("operators"), "olga " + password + "\n");
    // The role is named as the ledger's schema is, which would otherwise become Flyway's default.
    String url = site.database.atPort(relay.port()).url() + "&currentSchema=public";
    ProcessBuilder command =
        ServerSlot.java(
            "-jar",
            jar.toString(),
            "--spring.datasource.url=" + url,
            "--spring.grpc.server.port=" + port,
            "--server.port=0",
            "--shop.provider-url=" + provider.url(),
            "--shop.password=" + password,
            "--opledger.admin-listen=127.0.0.1:" + adminPort,
            "--opledger.admin-token-file=" + tokens,
            // The sweep leaves one charge after another unknown, on purpose.
            "--opledger.pause-after=0",
            // These three let many calls be held at once, however slow the machine.
            "--spring.datasource.hikari.maximum-pool-size=30",
            "--opledger.db-timeout=50s",
            "--opledger.timeout=5m");
    server = site.start("shop", command, port, "Started ShopApplication");
    site.watchOrders(
        "public.purchase", "card AS key, item AS goods, charge_id AS detail, charge_id AS charge");
    ManagedChannel admin = ServerSlot.channelTo(adminPort);
    site.<AutoCloseable>own(admin::shutdownNow);
    operator =
        new Operator(
            OperationsGrpc.newBlockingStub(authorized(admin, "Bearer " + password)), provider);
  }

  CompletableFuture<Answer> placeOrder(Purchase purchase) {
    String login = Base64.getEncoder().encodeToString(("ann:" + password).getBytes(UTF_8));
    return GrpcProtocol.send(authorized(server.channel(), "Basic " + login), purchase);
  }

  List<Audit.Order> orders(Purchase purchase) {
    return site.orders().getOrDefault(purchase.key(), List.of());
  }

  private static Channel authorized(Channel channel, String authorization) {
    Metadata headers = new Metadata();
    headers.put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), authorization);
    return ClientInterceptors.intercept(
        channel, MetadataUtils.newAttachHeadersInterceptor(headers));
  }
}

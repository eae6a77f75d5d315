package com.example.shop;

import dev.opledger.fixtures.TestDatabase;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.net.InetAddress;
import java.net.InetSocketAddress;

/** Starts the shop with a throwaway database, on the port that its argument names. */
public final class DemoShop {
  public static void main(String[] args) throws Exception {
    TestDatabase postgres = TestDatabase.create();
    postgres.execute(Orders.TABLE);
    ShopServer shop =
        ShopServer.start(
            NettyServerBuilder.forAddress(
                new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(args[0]))),
            postgres.url(),
            postgres.pool(4),
            dataSource -> new ShopService(Orders.withJdbc(dataSource)));
    System.out.println("The shop is ready on 127.0.0.1:" + shop.server().getPort());
    shop.server().awaitTermination();
  }
}

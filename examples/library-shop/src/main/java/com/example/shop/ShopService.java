package com.example.shop;

import com.example.shop.v1.PlaceOrderRequest;
import com.example.shop.v1.PlaceOrderResponse;
import com.example.shop.v1.ShopGrpc;
import dev.opledger.Attempt;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import java.sql.SQLException;

final class ShopService extends ShopGrpc.ShopImplBase {
  private final Orders orders;

  ShopService(Orders orders) {
    this.orders = orders;
  }

  @Override
  public void placeOrder(PlaceOrderRequest request, StreamObserver<PlaceOrderResponse> responses) {
    try {
      long id = orders.add(request.getItem());
      Attempt.current().setOutcomeReference("orders/" + id);
      responses.onNext(PlaceOrderResponse.newBuilder().setOrderId(id).build());
      responses.onCompleted();
    } catch (SQLException e) {
      responses.onError(Status.UNAVAILABLE.withCause(e).asException());
    }
  }
}

package com.example.shop;

import com.example.shop.api.Order;
import com.example.shop.api.PlaceOrderRequest;
import com.example.shop.api.ShopGrpc;
import dev.opledger.Effect;
import dev.opledger.spring.Idempotent;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import org.springframework.grpc.server.service.GrpcService;
import org.springframework.transaction.annotation.Transactional;

@GrpcService
class ShopService extends ShopGrpc.ShopImplBase {
  private final Checkout checkout;

  ShopService(Checkout checkout) {
    this.checkout = checkout;
  }

  @Idempotent(Effect.TRANSACTIONAL)
  @Transactional
  @Override
  public void placeOrder(PlaceOrderRequest request, StreamObserver<Order> responses) {
    Checkout.Placed placed;
    try {
      placed = checkout.placeOrder(request.getItem(), request.getCard());
    } catch (Checkout.NoSuchItem e) {
      throw Status.NOT_FOUND.withDescription(e.getMessage()).asRuntimeException();
    } catch (Checkout.CardDeclined e) {
      throw Status.FAILED_PRECONDITION.withDescription(e.getMessage()).asRuntimeException();
    }
    responses.onNext(
        Order.newBuilder().setOrderId(placed.orderId()).setChargeId(placed.chargeId()).build());
    responses.onCompleted();
  }
}

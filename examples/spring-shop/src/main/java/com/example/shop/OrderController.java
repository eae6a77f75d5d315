package com.example.shop;

import dev.opledger.Effect;
import dev.opledger.spring.Idempotent;
import java.util.regex.Pattern;
import org.springframework.http.HttpStatus;
import org.springframework.http.ProblemDetail;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;

@RestController
class OrderController {
  private static final Pattern NAME = Pattern.compile("[\\w-]{1,100}");

  /** Spring answers 400 to a body that the constructor refuses. */
  record Basket(String item, String card) {
    Basket {
      if (!isName(item) || !isName(card)) {
        throw new IllegalArgumentException("An order needs an item and a card.");
      }
    }
  }

  private final Checkout checkout;

  OrderController(Checkout checkout) {
    this.checkout = checkout;
  }

  @Idempotent(Effect.TRANSACTIONAL)
  @Transactional
  @PostMapping("/orders")
  @ResponseStatus(HttpStatus.CREATED)
  public Checkout.Placed placeOrder(@RequestBody Basket basket) {
    return checkout.placeOrder(basket.item(), basket.card());
  }

  @ExceptionHandler
  ProblemDetail noSuchItem(Checkout.NoSuchItem e) {
    return ProblemDetail.forStatusAndDetail(HttpStatus.NOT_FOUND, e.getMessage());
  }

  @ExceptionHandler
  ProblemDetail cardDeclined(Checkout.CardDeclined e) {
    return ProblemDetail.forStatusAndDetail(HttpStatus.PAYMENT_REQUIRED, e.getMessage());
  }

  private static boolean isName(String text) {
    return text != null && NAME.matcher(text).matches();
  }
}

package dev.opledger.http.internal.route;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RoutePatternTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      *                      | DELETE | /                | true
      POST *                 | PUT    | /a               | false
      /orders                | PATCH  | /orders          | true
      post   /Orders/        | POST   | /orders          | true
      POST /orders           | POST   | /orders/1        | false
      POST /orders           | POST   | /orders.json     | false
      POST /orders*          | POST   | /orders.json     | true
      POST /orders/*         | POST   | /orders          | true
      POST /orders/**        | POST   | /orders/1/refund | true
      POST /orders/*         | POST   | /ordersx         | false
      POST /orders/{id}      | POST   | /orders/1        | true
      POST /orders/:id       | POST   | /orders/1/refund | false
      POST /orders/<int:id>  | POST   | /orders          | false
      POST /orders/*/refund  | POST   | /orders/1/refund | true
      POST /orders/*/refund  | POST   | /orders/1/2/refund | false
      POST /v1/{name}:cancel | POST   | /v1/a%3Acancel   | true
      POST /a*a              | POST   | /a               | false
      POST /café             | POST   | /caf%C3%A9       | true
      """)
  void matches(String pattern, String verb, String path, boolean expected) {
    assertThat(new RoutePattern(pattern, false).matches(verb, PathReadings.of(path).get(0)))
        .isEqualTo(expected);
  }

  @Test
  void patternThatTakesProtectionAwayLeavesOutItsOwnPath() {
    RoutePattern skipped = new RoutePattern("/orders/*", /* narrow= */ true);

    assertThat(skipped.matches("POST", List.of("orders"))).isFalse();
    assertThat(skipped.matches("POST", List.of("orders", "1"))).isTrue();
  }

  @ParameterizedTest
  @CsvSource({
    "*,POST /a,true",
    "POST /a,/a,false",
    "/a/*,POST /a/{id}/b,true",
    "/a/{id},/a/*,false",
    "/a/1,/a/{id},false",
    "/a/{x},/a/{y},true"
  })
  void covers(String earlier, String later, boolean expected) {
    assertThat(new RoutePattern(earlier, false).covers(new RoutePattern(later, false)))
        .isEqualTo(expected);
  }
}

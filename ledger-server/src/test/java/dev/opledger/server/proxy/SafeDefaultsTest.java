package dev.opledger.server.proxy;

import static dev.opledger.fixtures.Exchange.keyed;
import static dev.opledger.server.proxy.Calls.newKey;
import static dev.opledger.server.proxy.Calls.pay;
import static dev.opledger.server.proxy.Calls.with;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.Reason;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.grpc.internal.wire.Headers;
import dev.opledger.internal.decision.Answer;
import dev.opledger.internal.model.Identity;
import io.grpc.Channel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.health.v1.HealthCheckRequest;
import io.grpc.health.v1.HealthCheckResponse.ServingStatus;
import io.grpc.health.v1.HealthGrpc;
import java.time.Duration;
import java.util.List;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What a proxy with the README's flags does about the things that usually stand around it. */
@Tag(Slow.TAG)
class SafeDefaultsTest {
  @AutoClose private static final TestDatabase database = TestDatabase.create();
  @AutoClose private static final TestUpstream upstream = new TestUpstream().start();

  @AutoClose
  private static final ServerProcess proxy = Calls.proxy(database, upstream.address()).start();

  private static final Channel channel = proxy.channel();

  private final String key = newKey();

  @BeforeEach
  void echo() {
    upstream.behave(TestUpstream.Call::echo);
  }

  @ParameterizedTest
  @CsvSource({
    "IN_PROGRESS, ABORTED, '%s', COMPLETION_UNKNOWN",
    "IN_PROGRESS, ABORTED, 'the payout failed: rpc error: desc = %s; try later', COMPLETION_UNKNOWN",
    "APPLIED_WITHOUT_RESPONSE, ALREADY_EXISTS, '%s', COMPLETION_UNKNOWN",
    "IN_PROGRESS, NOT_FOUND, 'no account is named %s', NOT_FOUND",
    "IN_PROGRESS, ABORTED, '%.40s', ABORTED",
    "KEY_REUSED, INVALID_ARGUMENT, '%s', INVALID_ARGUMENT"
  })
  void anotherLedgersWordIsKnownByItsCodeAndWholeMessage(
      Reason reason, Status.Code code, String wrapping, String verdict) {
    String message =
        new Answer.Declined(reason, "an earlier call")
            .message(Identity.of("k", "next", "a.B/C").id());
    upstream.behave(
        call -> call.fail(code.toStatus().withDescription(wrapping.formatted(message))));

    assertThat(List.of(pay(channel, key), pay(channel, key)))
        .extracting(Exchange::verdict)
        .containsOnly(verdict);
  }

  @ParameterizedTest
  @ValueSource(strings = {"authorization", "cookie"})
  void singleCallerGivesNoReplayToACallWithCredentials(String header) {
    assertThat(pay(channel, key).verdict()).isEqualTo("OK");

    assertThat(pay(channel, with(keyed(key), header, "garbage")).verdict())
        .isEqualTo("CALLER_UNKNOWN");
    assertThat(pay(channel, with(new Metadata(), header, "garbage")).verdict()).isEqualTo("OK");
    assertThat(proxy.output()).contains("--caller single").doesNotContain("garbage");
  }

  @Test
  void anyoneKeepsTheKeysOfTheSingleCaller() {
    assertThat(pay(channel, key).verdict()).isEqualTo("OK");

    try (ServerProcess open =
        Calls.proxy(database, upstream.address(), "--caller=Anyone").start()) {
      assertThat(pay(open.channel(), with(keyed(key), "authorization", "Bearer x")).replayed())
          .isTrue();
    }
  }

  @Test
  void keyedCallForbidsAMeshToRetryAndOtherCallsStayAsTheyAre() {
    List<String> steering =
        List.of(
            "x-envoy-retry-on",
            "x-envoy-retry-grpc-on",
            "x-envoy-retriable-status-codes",
            "x-envoy-retriable-header-names",
            "x-envoy-hedge-on-per-try-timeout",
            "x-envoy-upstream-rq-per-try-timeout-ms",
            "x-envoy-upstream-rq-timeout-ms",
            "l5d-retry-grpc",
            "l5d-retry-http",
            "l5d-retry-limit",
            "l5d-retry-timeout",
            "l5d-timeout");
    Metadata.Key<String> maxRetries = Headers.ascii("x-envoy-max-retries");
    UnaryOperator<Metadata> send =
        headers -> {
          steering.forEach(name -> with(headers, name, "1"));
          pay(
              channel,
              with(with(headers, maxRetries.name(), "5"), "x-envoy-external-address", "a"));
          return upstream.calls().get(upstream.calls().size() - 1).headers();
        };

    Metadata keyed = send.apply(keyed(key));
    Metadata plain = send.apply(new Metadata());

    assertThat(keyed.keys())
        .doesNotContainAnyElementsOf(steering)
        .contains("x-envoy-external-address");
    assertThat(keyed.getAll(maxRetries)).containsExactly("0");
    assertThat(plain.keys()).containsAll(steering);
    assertThat(plain.getAll(maxRetries)).containsExactly("5");
  }

  @Test
  void healthOfANameThatOnlyTheUpstreamKnowsIsPassedOn() {
    upstream.health.setStatus("readiness", ServingStatus.SERVING);
    assertThat(Calls.health(channel, "readiness")).isEqualTo(ServingStatus.SERVING);
    assertThatThrownBy(() -> Calls.health(channel, "nobody's")).hasMessageContaining("NOT_FOUND");

    var watch =
        HealthGrpc.newBlockingStub(channel)
            .withDeadlineAfter(Duration.ofMinutes(1))
            .watch(HealthCheckRequest.newBuilder().setService("readiness").build());
    for (int i = 0; i < 3; i++) {
      assertThat(watch.next().getStatus()).isEqualTo(ServingStatus.SERVING);
      upstream.health.setStatus("readiness", ServingStatus.NOT_SERVING);
      assertThat(watch.next().getStatus()).isEqualTo(ServingStatus.NOT_SERVING);
      upstream.health.setStatus("readiness", ServingStatus.SERVING);
    }
  }
}

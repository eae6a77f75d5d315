package dev.opledger.server.http;

import static java.util.Objects.requireNonNull;

import dev.opledger.http.internal.call.ForwardedRequest;
import dev.opledger.http.internal.call.KeyedRequest;
import dev.opledger.http.internal.call.RefusedException;
import dev.opledger.http.internal.digest.RequestSummary;
import dev.opledger.http.internal.wire.HeaderMap;
import dev.opledger.http.internal.wire.Problems;
import dev.opledger.http.internal.wire.Reply;
import dev.opledger.server.proxy.MeshHeaders;
import dev.opledger.server.proxy.ProxySettings;
import dev.opledger.server.runtime.HttpLimits;
import dev.opledger.server.runtime.MemoryBudget;
import java.io.IOException;
import java.time.Duration;
import org.eclipse.jetty.io.Content;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A keyed request through the proxy: reads its body, submits it, sends it upstream if its claim
 * wins, and holds the response until the engine has decided.
 */
final class KeyedForward implements WholeBody.Listener, ForwardedRequest.Sender {
  private static final Logger log = LoggerFactory.getLogger(KeyedForward.class);

  /** How much of a response is asked of the budget at a time. */
  private static final int STEP_BYTES = 128 << 10;

  private final ProxyHandler proxy;
  private final ProxySettings.Limits limits;
  private final ClientSide client;
  private final HttpLimits.Place place;
  private final KeyedRequest request;
  private volatile byte @Nullable [] body;

  KeyedForward(
      ProxyHandler proxy, ClientSide client, HttpLimits.Place place, KeyedRequest request) {
    this.proxy = proxy;
    this.limits = proxy.settings.limits();
    this.client = client;
    this.place = place;
    this.request = request;
  }

  void start() {
    try {
      request.begin();
      if (client.request.getLength() > limits.requestBytes()) {
        throw request.tooLarge(limits.requestBytes());
      }
      new WholeBody(client.request, limits.requestBytes(), this).run();
    } catch (RefusedException e) {
      client.send(e.reply());
    }
  }

  @Override
  public boolean mayReadOn(int addedBytes, int totalBytes, Runnable resume) {
    return place.addRequest(addedBytes);
  }

  @Override
  public void onBroken(Throwable failure) {
    if (place.tryCommitToRun()) {
      client.send(Problems.of(408, "The request was not run: its body did not arrive whole."));
    }
  }

  @Override
  public void onBody(byte @Nullable [] whole) {
    if (!place.tryCommitToRun()) {
      return;
    }
    try {
      if (whole == null) {
        throw request.tooLarge(limits.requestBytes());
      } else if (request.read(
          () -> RequestSummary.of(client.head, whole, request.route().fields()))) {
        body = whole;
        ForwardedRequest.submit(
            request, whole.length, this, client.ended, proxy.answerThreads, this::answer);
      } else {
        proxy.passThrough(client, sourceOf(whole));
      }
    } catch (RefusedException e) {
      client.send(e.reply());
    }
  }

  private void answer(Reply reply) {
    body = null;
    place.sent();
    client.send(reply);
  }

  @Override
  public void send(ForwardedRequest attempt, Duration timeLeft) {
    place.account().workStarted(timeLeft);
    client.addForwardingHeaders();
    MeshHeaders.forbidRetries(client.head.headers());
    Sending.start(
        proxy.upstream, client.head, sourceOf(requireNonNull(body)), timeLeft, new Answer(attempt));
  }

  private Content.@Nullable Source sourceOf(byte[] whole) {
    return whole.length == 0 ? null : ClientSide.inSlices(whole);
  }

  @Override
  public void onLeft() {
    place.account().workDone();
  }

  private final class Answer implements Sending.Listener, WholeBody.Listener {
    private final ForwardedRequest attempt;
    private final MemoryBudget.Account account = place.account();
    private long askedBytes = MemoryBudget.FREE_BYTES;
    private int status;
    private HeaderMap headers = new HeaderMap();
    private Content.@Nullable Source content;

    Answer(ForwardedRequest attempt) {
      this.attempt = attempt;
    }

    @Override
    public void onNoResponse(boolean mayHaveLeft, String why) {
      if (mayHaveLeft) {
        attempt.unanswered(why);
      } else {
        attempt.neverSent(why);
      }
    }

    @Override
    public void onResponse(int given, HeaderMap givenHeaders, Content.Source source) {
      status = given;
      headers = givenHeaders;
      content = source;
      new WholeBody(source, limits.relayedBytes(), this).run();
    }

    @Override
    public boolean mayReadOn(int addedBytes, int totalBytes, Runnable resume) {
      if (totalBytes <= askedBytes) {
        return true;
      }
      askedBytes += STEP_BYTES;
      account.whenRoomFor(STEP_BYTES, () -> proxy.answerThreads.execute(resume));
      return false;
    }

    @Override
    public void onBroken(Throwable failure) {
      account.answerComplete();
      attempt.unanswered("the upstream's answer broke off");
    }

    /** A status is worth more than its body, so one that cannot be kept is only left out. */
    @Override
    public void onBody(byte @Nullable [] whole) {
      if (whole == null) {
        requireNonNull(content).fail(new IOException("the response is over the limit"));
      }
      account.responseArrived(whole == null ? 0 : whole.length);
      boolean dropped = whole == null || account.mustDropResponse();
      if (dropped) {
        account.responsePassedOn();
        log.warn(
            "Dropped the response of operation={}: {}",
            client.head.headers().get(HeaderMap.OPERATION_ID),
            whole == null
                ? "it is over --max-relayed-bytes"
                : "no memory for it came free in time");
      }
      var unused = account.answerEnded(() -> {});
      account.answerComplete();
      attempt.answered(new Reply(status, headers, dropped ? null : whole));
    }
  }
}

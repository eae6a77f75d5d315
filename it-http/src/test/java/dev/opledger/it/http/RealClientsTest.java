package dev.opledger.it.http;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.opledger.fixtures.Slow;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicReference;
import okhttp3.MediaType;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.RequestBody;
import okhttp3.Response;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Real clients lose the answer to a request that has run, send it again, and get that answer. */
@Tag(Slow.TAG)
class RealClientsTest {
  private static final String BODY = "{\"amount\":1}";
  private static final String PYTHON =
      """
      import sys, requests
      from urllib3.util import Retry
      session = requests.Session()
      session.trust_env = False
      session.mount("http://", requests.adapters.HTTPAdapter(max_retries=Retry(total=5, allowed_methods=None)))
      headers = {"Idempotency-Key": sys.argv[2], "X-Case": sys.argv[2], "X-Caller": "ann"}
      sys.stdout.buffer.write(session.post(sys.argv[1], json={"amount": 1}, headers=headers).content)
      """;

  @AutoClose private static final Door filter = Door.filter(Container.TOMCAT);
  @AutoClose private static final Door proxy = Door.proxy();

  /** Each returns the body that it ends up with. */
  enum Client {
    CURL {
      @Override
      String post(String url, String key) throws Exception {
        return run(
            "curl",
            "--silent",
            "--noproxy",
            "*",
            "--retry",
            "3",
            "--retry-all-errors",
            "-H",
            "Idempotency-Key: " + key,
            "-H",
            "X-Case: " + key,
            "-H",
            "X-Caller: ann",
            "--data",
            BODY,
            url);
      }
    },

    /** It sends no POST again by itself. */
    JDK {
      @Override
      String post(String url, String key) throws Exception {
        HttpClient client = HttpClient.newHttpClient();
        HttpRequest request =
            HttpRequest.newBuilder(URI.create(url))
                .headers("Idempotency-Key", key, "X-Case", key, "X-Caller", "ann")
                .POST(HttpRequest.BodyPublishers.ofString(BODY))
                .build();
        assertThatThrownBy(() -> client.send(request, HttpResponse.BodyHandlers.ofString()))
            .isInstanceOf(IOException.class);
        return client.send(request, HttpResponse.BodyHandlers.ofString()).body();
      }
    },

    /** It sends a POST again by itself, if the connection had been used before. */
    OKHTTP {
      @Override
      String post(String url, String key) throws Exception {
        OkHttpClient client = new OkHttpClient.Builder().proxy(java.net.Proxy.NO_PROXY).build();
        client
            .newCall(
                new Request.Builder()
                    .url(url)
                    .head()
                    .header("X-Case", "warm")
                    .header("X-Status", "204")
                    .build())
            .execute()
            .close();
        Request request =
            new Request.Builder()
                .url(url)
                .header("Idempotency-Key", key)
                .header("X-Case", key)
                .header("X-Caller", "ann")
                .post(RequestBody.create(BODY, MediaType.get("application/json")))
                .build();
        try (Response response = client.newCall(request).execute()) {
          return response.body().string();
        }
      }
    },

    PYTHON_REQUESTS {
      @Override
      String post(String url, String key) throws Exception {
        String python = System.getProperty("opledger.python", "");
        assumeTrue(!python.isEmpty(), "-Dopledger.python names a Python that has requests");
        return run(python, "-c", PYTHON, url, key);
      }
    };

    abstract String post(String url, String key) throws Exception;

    static String run(String... command) throws Exception {
      Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
      String output = new String(process.getInputStream().readAllBytes(), UTF_8);
      assertThat(process.waitFor()).as(output).isZero();
      return output;
    }
  }

  @ParameterizedTest
  @EnumSource(Client.class)
  void retryAfterALostAnswerGetsTheFirstResponse(Client client) throws Exception {
    for (Door door : List.of(filter, proxy)) {
      String key = UUID.randomUUID().toString();
      AtomicReference<Got> lost = new AtomicReference<>();
      try (RawUpstream link = new RawUpstream(0)) {
        link.script = call -> loseFirstAnswer(call, door, lost);

        String body = client.post("http://127.0.0.1:" + link.port() + "/orders", key);

        assertThat(lost.get().verdict()).isEqualTo("201");
        assertThat(body.getBytes(UTF_8)).isEqualTo(lost.get().body().getBytes(ISO_8859_1));
        assertThat(Till.runs(key)).isOne();
      }
    }
  }

  /** Passes each request on as the client wrote it. */
  private static void loseFirstAnswer(RawUpstream.Call call, Door door, AtomicReference<Got> lost)
      throws IOException {
    StringBuilder request = new StringBuilder(call.line() + "\r\n");
    call.headers().forEach((name, value) -> request.append(name + ": " + value + "\r\n"));
    Ask ask = door.ask("");
    Got answer = ask.sendOn(ask.connect(), (request + "\r\n" + call.body()).getBytes(UTF_8));
    if (call.line().startsWith("POST") && lost.compareAndSet(null, answer)) {
      call.socket().close();
    } else {
      call.answer(answer.status(), "", new String(answer.body().getBytes(ISO_8859_1), UTF_8));
    }
  }
}

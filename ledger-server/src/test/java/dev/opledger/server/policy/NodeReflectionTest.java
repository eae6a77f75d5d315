package dev.opledger.server.policy;

import static dev.opledger.server.policy.Shop.detail;
import static dev.opledger.server.policy.Shop.field;
import static dev.opledger.server.policy.Shop.item;
import static dev.opledger.server.policy.Shop.labels;
import static dev.opledger.server.policy.Shop.meta;
import static dev.opledger.server.policy.Shop.send;
import static dev.opledger.server.policy.Shop.text;
import static dev.opledger.server.proxy.Calls.newKey;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import com.google.protobuf.ByteString;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Slow;
import dev.opledger.fixtures.TestDatabase;
import dev.opledger.server.proxy.Calls;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The descriptors of a real Node server, whose reflection names no file's imports. */
@Tag(Slow.TAG)
class NodeReflectionTest {
  private static final Path SOURCES = Path.of("src/test/resources/node-upstream");
  private static final String PLACE = "shop.v1.Shop/Place";
  private static final String CANCEL = "shop.v1.Shop/Cancel";

  @Test
  void aProtoWithImportsIsUnderstood() throws Exception {
    Process node = startNode();
    String policy = Shop.policy("methods:\n- match: " + CANCEL + "\n  key-field: meta.request_id");
    try (TestDatabase database = TestDatabase.create();
        ServerProcess proxy =
            Calls.proxy(database, node.inputReader().readLine(), policy).start()) {
      assertReplayed(proxy, labels("b", "c", "a"), labels("c", "a", "b"));
      assertReplayed(proxy, line(labels("b", "c", "a")), line(labels("c", "a", "b")));
      assertReplayed(
          proxy,
          detail("shop.v1.Line", labels("b", "c", "a")),
          detail("shop.v1.Line", labels("c", "a", "b")));

      String list = newKey();
      ByteString extra = field(10, item("tea"));
      assertThat(send(proxy, PLACE, list, extra)).isEqualTo("OK");
      assertThat(send(proxy, PLACE, list, extra, extra)).isEqualTo("KEY_REUSED");

      ByteString keyed = meta(newKey(), "p");
      assertThat(send(proxy, CANCEL, "", keyed)).isEqualTo("OK");
      assertThat(send(proxy, CANCEL, "", keyed)).isEqualTo("replayed");
      assertThat(proxy.output()).doesNotContain("Doing without");
    } finally {
      node.destroyForcibly();
    }
  }

  private static ByteString line(ByteString value) {
    return field(9, text(1, "first"), field(2, value));
  }

  private static void assertReplayed(ServerProcess proxy, ByteString first, ByteString retry) {
    String key = newKey();
    assertThat(send(proxy, PLACE, key, first)).isEqualTo("OK");
    assertThat(send(proxy, PLACE, key, retry)).as(proxy.output()).isEqualTo("replayed");
  }

  private static Process startNode() throws Exception {
    String property = System.getProperty("opledger.node", "");
    assumeFalse(property.isEmpty(), "needs -Dopledger.node=PATH");
    Path node = Path.of(property).toAbsolutePath();
    Path directory =
        Files.createTempDirectory(Path.of("target").toAbsolutePath(), "node-upstream-");
    for (String name : List.of("package.json", "server.js", "shop.proto", "common.proto")) {
      Files.copy(SOURCES.resolve(name), directory.resolve(name));
    }
    Path output = directory.resolve("output");
    ProcessBuilder npm =
        new ProcessBuilder("sh", "-c", "npm install --no-audit --ignore-scripts")
            .directory(directory.toFile())
            .redirectErrorStream(true)
            .redirectOutput(output.toFile());
    npm.environment().put("PATH", node.getParent() + File.pathSeparator + System.getenv("PATH"));
    Process install = npm.start();
    try {
      assertThat(install.waitFor(3, TimeUnit.MINUTES)).isTrue();
      assertThat(install.exitValue()).as(Files.readString(output)).isZero();
    } finally {
      install.destroyForcibly();
    }
    return new ProcessBuilder(node.toString(), "server.js")
        .directory(directory.toFile())
        .redirectError(ProcessBuilder.Redirect.INHERIT)
        .start();
  }
}

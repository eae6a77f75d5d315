package dev.opledger.server.policy;

import com.google.protobuf.AnyProto;
import com.google.protobuf.ByteString;
import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.TextFormat;
import com.google.protobuf.UnknownFieldSet;
import dev.opledger.fixtures.Exchange;
import dev.opledger.fixtures.ServerProcess;
import dev.opledger.fixtures.Unchecked;
import dev.opledger.server.proxy.Calls;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** A schema, and its messages put together field by field so that a test chooses their order. */
final class Shop {
  private static final String MESSAGES =
      """
      syntax: "proto3" dependency: "google/protobuf/any.proto"
      message_type {
        name: "Order"
        field { number: 1 name: "item" type: TYPE_STRING }
        field { number: 2 name: "meta" type_name: "Meta" }
        field { number: 3 name: "labels" type_name: "LabelsEntry" label: LABEL_REPEATED }
        field { number: 4 name: "detail" type_name: ".google.protobuf.Any" }
        nested_type {
          name: "LabelsEntry" options { map_entry: true }
          field { number: 1 name: "key" type: TYPE_STRING }
          field { number: 2 name: "value" type: TYPE_STRING }
        }
      }
      message_type {
        name: "Meta"
        field { number: 1 name: "request_id" type: TYPE_STRING }
        field { number: 2 name: "process" type: TYPE_STRING }
      }
      """;

  private Shop() {}

  /** The service {@code NAME.Shop}. Each method takes an Order, and Watch is a stream. */
  static FileDescriptor schema(String name, String... methods) {
    FileDescriptorProto.Builder file = FileDescriptorProto.newBuilder();
    Unchecked.run(() -> TextFormat.merge(MESSAGES, file));
    file.setName(name + ".proto").setPackage(name).addServiceBuilder().setName("Shop");
    for (String method : methods) {
      file.getServiceBuilder(0)
          .addMethodBuilder()
          .setName(method)
          .setInputType("Order")
          .setOutputType("Order")
          .setServerStreaming(method.equals("Watch"));
    }
    FileDescriptor[] imports = {AnyProto.getDescriptor()};
    return Unchecked.get(() -> FileDescriptor.buildFrom(file.build(), imports));
  }

  static ByteString item(String name) {
    return text(1, name);
  }

  static ByteString meta(String requestId, String process) {
    return field(2, text(1, requestId), text(2, process));
  }

  static ByteString labels(String... keys) {
    return entries(3, keys);
  }

  static ByteString entries(int number, String... keys) {
    ByteString entries = ByteString.EMPTY;
    for (String key : keys) {
      entries = entries.concat(field(number, text(1, key), text(2, "yes")));
    }
    return entries;
  }

  static ByteString detail(String type, ByteString... payload) {
    return field(4, text(1, "type.googleapis.com/" + type), field(2, payload));
  }

  static ByteString text(int number, String value) {
    return field(number, ByteString.copyFromUtf8(value));
  }

  static ByteString field(int number, ByteString... parts) {
    return UnknownFieldSet.newBuilder()
        .mergeLengthDelimitedField(number, ByteString.copyFrom(List.of(parts)))
        .build()
        .toByteString();
  }

  /** Returns the verdict, or "replayed". An empty key sends no header. */
  static String send(ServerProcess proxy, String method, String key, ByteString... fields) {
    Exchange<byte[]> answer = exchange(proxy, method, key, fields);
    return answer.replayed() && answer.status().isOk() ? "replayed" : answer.verdict();
  }

  static Exchange<byte[]> exchange(
      ServerProcess proxy, String method, String key, ByteString... fields) {
    return Exchange.send(
            proxy.channel(),
            Calls.method(method),
            key.isEmpty() ? Exchange.keyed() : Exchange.keyed(key),
            ByteString.copyFrom(List.of(fields)).toByteArray())
        .join();
  }

  /**
   * Returns the flag for a policy file with this text, which lasts as long as the build's files.
   */
  static String policy(String text) {
    Path target = Path.of("target").toAbsolutePath();
    return "--policy="
        + Unchecked.get(
            () -> Files.writeString(Files.createTempFile(target, "policy-", ".yaml"), text));
  }
}

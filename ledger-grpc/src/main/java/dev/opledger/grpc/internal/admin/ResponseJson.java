package dev.opledger.grpc.internal.admin;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonNull;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import com.google.gson.JsonPrimitive;
import com.google.gson.Strictness;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonToken;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.TypeRegistry;
import com.google.protobuf.UninitializedMessageException;
import com.google.protobuf.Value;
import com.google.protobuf.util.JsonFormat;
import java.io.IOException;
import java.io.StringReader;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.util.Optional;
import java.util.TreeMap;

/** Converts between a stored response and protobuf's JSON mapping of it. */
final class ResponseJson {
  /** JSON is several times larger, and clients take 4 MiB a message by default. */
  private static final int MAX_SHOWN_BYTES = 256 * 1024;

  /** From here on a double, which is how a JSON number arrives, may have lost digits. */
  private static final double FIRST_INEXACT_NUMBER = 0x1p53;

  /** The parser's messages quote their input, and a status must fit in a trailer. */
  private static final int MAX_COMPLAINT_LENGTH = 300;

  private ResponseJson() {}

  /** Returns nothing for a response that has to be shown as bytes. */
  static Optional<Value> fromBytes(byte[] response, Descriptor type) {
    if (response.length > MAX_SHOWN_BYTES) {
      return Optional.empty();
    }
    try {
      return Optional.of(
          toValue(
              JsonFormat.printer().usingTypeRegistry(registry(type)).print(parse(response, type))));
    } catch (InvalidProtocolBufferException | IllegalArgumentException e) {
      return Optional.empty();
    }
  }

  /** The same for an HTTP body. One with a number that a double would change is shown as bytes. */
  static Optional<Value> fromBody(byte[] body) {
    if (body.length > MAX_SHOWN_BYTES) {
      return Optional.empty();
    }
    try {
      String json = UTF_8.newDecoder().decode(ByteBuffer.wrap(body)).toString();
      JsonReader reader = new JsonReader(new StringReader(json));
      reader.setStrictness(Strictness.STRICT);
      return isExact(JsonParser.parseReader(reader)) && reader.peek() == JsonToken.END_DOCUMENT
          ? Optional.of(toValue(json))
          : Optional.empty();
    } catch (IOException | JsonParseException | IllegalArgumentException e) {
      return Optional.empty();
    }
  }

  /** Throws {@link IllegalArgumentException} for a number that may have lost digits. */
  static byte[] toBody(Value json) {
    return toGson(json).toString().getBytes(UTF_8);
  }

  private static Value toValue(String json) throws InvalidProtocolBufferException {
    Value.Builder value = Value.newBuilder();
    JsonFormat.parser().merge(json, value);
    // A Value nests deeper than its message did; this fails where the client's parser would.
    return Value.parseFrom(value.build().toByteString());
  }

  private static boolean isExact(JsonElement json) {
    if (json instanceof JsonPrimitive value && value.isNumber()) {
      return BigDecimal.valueOf(value.getAsDouble()).compareTo(value.getAsBigDecimal()) == 0;
    } else if (json instanceof JsonObject object) {
      return object.asMap().values().stream().allMatch(ResponseJson::isExact);
    }
    return !(json instanceof JsonArray array)
        || array.asList().stream().allMatch(ResponseJson::isExact);
  }

  /** Throws {@link IllegalArgumentException} unless the JSON is a message of this type. */
  static byte[] toBytes(Value json, Descriptor type) {
    DynamicMessage.Builder message = DynamicMessage.newBuilder(type);
    try {
      JsonFormat.parser().usingTypeRegistry(registry(type)).merge(toGson(json).toString(), message);
      return message.build().toByteArray();
    } catch (InvalidProtocolBufferException | UninitializedMessageException e) {
      throw mismatch(type, e);
    }
  }

  /** Throws {@link IllegalArgumentException} unless the bytes are a message of this type. */
  static DynamicMessage parse(byte[] response, Descriptor type) {
    try {
      return DynamicMessage.parseFrom(type, response);
    } catch (InvalidProtocolBufferException e) {
      throw mismatch(type, e);
    }
  }

  private static JsonElement toGson(Value value) {
    return switch (value.getKindCase()) {
      case STRUCT_VALUE -> {
        // Sorted, so that a repeated finding has the same bytes however its client orders maps.
        JsonObject object = new JsonObject();
        new TreeMap<>(value.getStructValue().getFieldsMap())
            .forEach((name, member) -> object.add(name, toGson(member)));
        yield object;
      }
      case LIST_VALUE -> {
        JsonArray array = new JsonArray();
        value.getListValue().getValuesList().forEach(element -> array.add(toGson(element)));
        yield array;
      }
      case NUMBER_VALUE -> toGson(value.getNumberValue());
      case STRING_VALUE -> new JsonPrimitive(value.getStringValue());
      case BOOL_VALUE -> new JsonPrimitive(value.getBoolValue());
      case NULL_VALUE, KIND_NOT_SET -> JsonNull.INSTANCE;
    };
  }

  private static JsonElement toGson(double number) {
    if (Double.isNaN(number) || Math.abs(number) >= FIRST_INEXACT_NUMBER) {
      throw new IllegalArgumentException(
          "the number "
              + number
              + " may have lost digits on its way here; write it in quotes, or send bytes");
    }
    // The parser takes a number for a string field, where 42 must not become "42.0".
    return number == Math.rint(number)
        ? new JsonPrimitive((long) number)
        : new JsonPrimitive(number);
  }

  /** What an {@code Any} may hold: the types of the response's file and of the files it imports. */
  private static TypeRegistry registry(Descriptor type) {
    return TypeRegistry.newBuilder().add(type).build();
  }

  private static IllegalArgumentException mismatch(Descriptor type, Exception e) {
    String complaint = String.valueOf(e.getMessage());
    return new IllegalArgumentException(
        "it is not a valid %s: %s"
            .formatted(
                type.getFullName(),
                complaint.substring(0, Math.min(complaint.length(), MAX_COMPLAINT_LENGTH))),
        e);
  }
}

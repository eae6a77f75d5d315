package dev.opledger.http.internal.digest;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Strictness;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonToken;
import dev.opledger.internal.model.Hash;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.Reader;
import java.io.StringReader;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * One pass over a JSON body. Its hash depends on no spacing, escape or order of members, and takes
 * each number by its exact value. docs/internals/formats.md defines it.
 */
public final class JsonDigest {
  static final int MAX_DEPTH = 200;

  /** Members are sorted in memory, where each takes many times its size in the body. */
  static final int MAX_OPEN_MEMBERS = 50_000;

  private static final int SMALL_BODY_BYTES = 1024;

  /**
   * What a body comes to.
   *
   * @param values the text at the key's and the labels' paths
   * @param keyIsUnclear whether the key's member is there twice, or is no string or number
   */
  record Summary(Hash hash, Map<String, String> values, boolean keyIsUnclear) {}

  private record Member(String name, Hash value) {}

  private final JsonReader reader;
  private final JsonFields fields;
  private final Map<String, String> values = new HashMap<>();
  private int keys;
  private int openMembers;

  private JsonDigest(Reader text, JsonFields fields) {
    this.reader = new JsonReader(text);
    this.fields = fields;
    reader.setStrictness(Strictness.STRICT);
  }

  /** Whether the bytes are one JSON value within the limits. */
  public static boolean isJson(byte[] body) {
    try {
      return read(body, JsonFields.NONE) != null;
    } catch (OverLimitException e) {
      return false;
    }
  }

  /** Returns null if the body is not JSON. */
  static @Nullable Summary read(byte[] body, JsonFields fields) throws OverLimitException {
    Digester out = new Digester();
    try {
      JsonDigest pass = new JsonDigest(textOf(body), fields);
      pass.value(out, "", 0, false);
      return pass.reader.peek() == JsonToken.END_DOCUMENT
          ? new Summary(out.finish(), pass.values, pass.keys > 1)
          : null;
    } catch (IOException | NumberFormatException | ArithmeticException malformed) {
      return null;
    }
  }

  /** A stream's reader takes a buffer of 8 KiB, which is many times the usual body. */
  private static Reader textOf(byte[] body) throws CharacterCodingException {
    return body.length <= SMALL_BODY_BYTES
        ? new StringReader(UTF_8.newDecoder().decode(ByteBuffer.wrap(body)).toString())
        : new InputStreamReader(new ByteArrayInputStream(body), UTF_8.newDecoder());
  }

  private void value(Digester out, String path, int depth, boolean inArray)
      throws IOException, OverLimitException {
    JsonToken token = reader.peek();
    boolean isKey = !inArray && !path.isEmpty() && path.equals(fields.key());
    if (isKey) {
      keys +=
          token == JsonToken.STRING || token == JsonToken.NUMBER || token == JsonToken.NULL ? 1 : 2;
    }
    if ((token == JsonToken.BEGIN_OBJECT || token == JsonToken.BEGIN_ARRAY) && depth == MAX_DEPTH) {
      throw new OverLimitException("its JSON is nested more than " + MAX_DEPTH + " deep");
    }
    String text = "";
    switch (token) {
      case BEGIN_OBJECT -> object(out, path, depth + 1, inArray);
      case BEGIN_ARRAY -> {
        reader.beginArray();
        out.tag('[');
        while (reader.hasNext()) {
          value(out, path, depth + 1, true);
        }
        reader.endArray();
        out.tag(']');
      }
      case STRING -> {
        text = reader.nextString();
        out.tag('s').text(text);
      }
      case NUMBER -> {
        text = reader.nextString();
        out.tag('n').text(new BigDecimal(text).stripTrailingZeros().toString());
      }
      case BOOLEAN -> {
        text = Boolean.toString(reader.nextBoolean());
        out.tag(text.charAt(0));
      }
      default -> {
        reader.nextNull();
        out.tag('0');
      }
    }
    if (!text.isEmpty() && (isKey || (!inArray && fields.labels().contains(path)))) {
      values.put(path, text);
    }
  }

  /**
   * The sort is stable, so members with one name keep their order: parsers take the first or the
   * last.
   */
  private void object(Digester out, String path, int depth, boolean inArray)
      throws IOException, OverLimitException {
    List<Member> members = new ArrayList<>();
    Digester inner = new Digester();
    int before = openMembers;
    reader.beginObject();
    while (reader.hasNext()) {
      if (++openMembers > MAX_OPEN_MEMBERS) {
        throw new OverLimitException("a JSON object in it has more than 50,000 members");
      }
      String name = reader.nextName();
      String inside = pathOf(path, name);
      value(inner, inside, depth, inArray);
      Hash hash = inner.finish();
      if (!fields.ignored().contains(inside)) {
        members.add(new Member(name, hash));
      }
    }
    reader.endObject();
    openMembers = before;
    members.sort(Comparator.comparing(Member::name));
    out.tag('{');
    members.forEach(member -> out.tag('m').text(member.name()).hash(member.value()));
    out.tag('}');
  }

  /** A member that no route could name, and all inside it, has a path that matches none. */
  private static String pathOf(String parent, String name) {
    if (parent.equals(".")
        || name.isEmpty()
        || name.contains(".")
        || parent.length() + name.length() > 1000) {
      return ".";
    }
    return parent.isEmpty() ? name : parent + "." + name;
  }
}

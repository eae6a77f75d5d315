package dev.opledger.grpc.internal.admin;

import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Value;
import java.util.Optional;

/** How one operation's response is shown to operators, and typed by them, as JSON. */
interface ResponseForm {
  /** An HTTP operation's body, which is JSON or any other bytes. */
  ResponseForm HTTP =
      new ResponseForm() {
        @Override
        public Optional<Value> show(byte[] response) {
          return ResponseJson.fromBody(response);
        }

        @Override
        public byte[] read(Value json) {
          return ResponseJson.toBody(json);
        }

        @Override
        public byte[] check(byte[] response) {
          return response;
        }
      };

  /** Returns nothing for a response that has to be shown as bytes. */
  Optional<Value> show(byte[] response);

  /** Throws {@link IllegalArgumentException} if it cannot be such a response. */
  byte[] read(Value json);

  /** Returns the bytes, or throws {@link IllegalArgumentException} as {@link #read} does. */
  byte[] check(byte[] response);

  /** A gRPC method's response. */
  record Message(Descriptor type) implements ResponseForm {
    @Override
    public Optional<Value> show(byte[] response) {
      return ResponseJson.fromBytes(response, type);
    }

    @Override
    public byte[] read(Value json) {
      return ResponseJson.toBytes(json, type);
    }

    @Override
    public byte[] check(byte[] response) {
      var unused = ResponseJson.parse(response, type);
      return response;
    }
  }
}

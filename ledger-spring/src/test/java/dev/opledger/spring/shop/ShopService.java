package dev.opledger.spring.shop;

import static dev.opledger.Effect.EXTERNAL;
import static dev.opledger.Effect.TRANSACTIONAL;

import dev.opledger.spring.Idempotent;
import dev.opledger.spring.shop.v1.Reply;
import dev.opledger.spring.shop.v1.Request;
import dev.opledger.spring.shop.v1.ShopGrpc;
import io.grpc.Status;
import io.grpc.stub.StreamObserver;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.springframework.security.access.prepost.PreAuthorize;
import org.springframework.transaction.annotation.Isolation;
import org.springframework.transaction.annotation.Transactional;

/** Each method runs the script that is filed under its request's name. */
public class ShopService extends ShopGrpc.ShopImplBase {
  static final Map<String, Consumer<StreamObserver<Reply>>> SCRIPTS = new ConcurrentHashMap<>();

  @Idempotent(TRANSACTIONAL)
  @Override
  public void plain(Request request, StreamObserver<Reply> replies) {
    run(request, replies);
  }

  @Idempotent(TRANSACTIONAL)
  @Transactional
  @Override
  public void annotated(Request request, StreamObserver<Reply> replies) {
    run(request, replies);
  }

  @Idempotent(TRANSACTIONAL)
  @Transactional(isolation = Isolation.SERIALIZABLE)
  @Override
  public void serializable(Request request, StreamObserver<Reply> replies) {
    run(request, replies);
  }

  @Idempotent(TRANSACTIONAL)
  @Transactional(noRollbackFor = Work.WrongPin.class)
  @Override
  public void keeping(Request request, StreamObserver<Reply> replies) {
    run(request, replies);
  }

  @Idempotent(EXTERNAL)
  @PreAuthorize("hasRole('MANAGER') and #request.sentTime == 0")
  @Override
  public void guarded(Request request, StreamObserver<Reply> replies) {
    run(request, replies);
  }

  @Idempotent(EXTERNAL)
  @Override
  public void external(Request request, StreamObserver<Reply> replies) {
    run(request, replies);
  }

  @Idempotent(EXTERNAL)
  @Transactional
  @Override
  public void externalAnnotated(Request request, StreamObserver<Reply> replies) {
    run(request, replies);
  }

  @Idempotent(
      value = EXTERNAL,
      requireKey = true,
      keyField = "request_id",
      ignoreFields = "sent_time",
      labelFields = "sent_time",
      notAppliedCodes = Status.Code.RESOURCE_EXHAUSTED,
      timeout = "${shop.timeout:2h}",
      retention = "30d")
  @Override
  public void tuned(Request request, StreamObserver<Reply> replies) {
    run(request, replies);
  }

  @Override
  public void unprotected(Request request, StreamObserver<Reply> replies) {
    run(request, replies);
  }

  private static void run(Request request, StreamObserver<Reply> replies) {
    SCRIPTS.get(request.getName()).accept(replies);
  }
}

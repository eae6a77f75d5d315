package dev.opledger.spring.shop;

import dev.opledger.Attempt;
import dev.opledger.fixtures.Unchecked;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.annotation.Isolation;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.event.TransactionPhase;
import org.springframework.transaction.event.TransactionalEventListener;

/** The service layer: runs a test's code under each kind of {@code @Transactional}. */
public class Work {
  @Transactional
  public void required(Runnable work) {
    work.run();
  }

  @Transactional(isolation = Isolation.REPEATABLE_READ)
  public void repeatableRead(Runnable work) {
    work.run();
  }

  @Transactional(propagation = Propagation.REQUIRES_NEW)
  public void requiresNew(Runnable work) {
    work.run();
  }

  @Transactional(propagation = Propagation.NOT_SUPPORTED)
  public void notSupported(Runnable work) {
    work.run();
  }

  @Transactional(readOnly = true)
  public void readOnly(Runnable work) {
    work.run();
  }

  @Transactional(propagation = Propagation.SUPPORTS, readOnly = true)
  public void supports(Runnable work) {
    work.run();
  }

  @Transactional(timeout = 1000)
  public void limited(Runnable work) {
    work.run();
  }

  @Transactional(propagation = Propagation.NESTED)
  public void nested(Runnable work) {
    work.run();
  }

  @Transactional(propagation = Propagation.MANDATORY)
  public void mandatory(Runnable work) {
    work.run();
  }

  /** A refusal whose writes are to be kept. */
  public static class WrongPin extends StatusRuntimeException {
    public WrongPin() {
      super(Status.PERMISSION_DENIED);
    }
  }

  @Transactional(noRollbackFor = WrongPin.class)
  public void keeping(Runnable work) {
    work.run();
  }

  @Async
  public void later(Runnable work) {
    work.run();
  }

  /** An event that carries what its listeners are to do. */
  public record Event(Runnable beforeCommit, Runnable afterCommit, Runnable afterRollback) {}

  @TransactionalEventListener(phase = TransactionPhase.BEFORE_COMMIT)
  public void beforeCommit(Event event) {
    event.beforeCommit().run();
  }

  @TransactionalEventListener
  public void afterCommit(Event event) {
    event.afterCommit().run();
  }

  @TransactionalEventListener(phase = TransactionPhase.AFTER_ROLLBACK)
  public void afterRollback(Event event) {
    event.afterRollback().run();
  }

  @SuppressWarnings("DoNotCallSuggester") // Throwing is what it is called for.
  public static void refuse() {
    throw Status.NOT_FOUND.asRuntimeException();
  }

  /** Runs a block as the present attempt's step named "charge". */
  public static void step(Runnable block) {
    Unchecked.get(
        () ->
            Attempt.current()
                .step(
                    "charge",
                    "10 EUR",
                    step -> {
                      block.run();
                      return new byte[0];
                    }));
  }
}

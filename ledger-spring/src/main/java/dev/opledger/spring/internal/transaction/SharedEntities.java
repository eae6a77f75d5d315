package dev.opledger.spring.internal.transaction;

import dev.opledger.spring.internal.transaction.Application.Place;
import org.jspecify.annotations.Nullable;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * The persistence context of entities that were loaded before the attempt's transaction began: by a
 * read-only transaction, or under Spring's "open in view". The attempt's transaction takes it over,
 * or a change to those entities would be lost. It holds a connection only during a transaction. It
 * needs Hibernate, and is not thread-safe.
 */
final class SharedEntities {
  private final Jpa jpa;
  private final @Nullable EntityManagerHolder inView;
  private @Nullable EntityManagerHolder holder;
  private @Nullable Place place;

  /** Takes the entity manager that is open on this thread, if there is one. */
  SharedEntities(Jpa jpa) {
    this.jpa = jpa;
    this.inView = (EntityManagerHolder) TransactionSynchronizationManager.getResource(jpa.key());
    this.holder = inView;
    unbind();
  }

  boolean isEmpty() {
    return holder == null || !Hibernate.hasEntities(holder.getEntityManager());
  }

  boolean hasChanges() {
    return holder != null && Hibernate.hasChanges(holder.getEntityManager());
  }

  /** A web request's entity manager serves it whatever the tenant, as it does with no ledger. */
  boolean belongTo(Place other) {
    return inView != null || other.equals(place);
  }

  /** Whether a transaction at this place could have something to flush. */
  boolean needFlush(Place now) {
    return belongTo(now) ? !isEmpty() : hasChanges();
  }

  /** Has the next transaction, which is a read-only one, load its entities into this context. */
  void bindForReading(Place now) {
    if (!bindIfFor(now)) {
      holder = jpa.newHolder();
      place = now;
      TransactionSynchronizationManager.bindResource(jpa.key(), holder);
    }
  }

  /** Has the next transaction go on with this context, if there is one for its place. */
  boolean bindIfFor(Place now) {
    if (!belongTo(now)) {
      detach();
    }
    if (holder == null) {
      return false;
    }
    // A lazy association may have been loaded during a step.
    Hibernate.releaseConnection(holder.getEntityManager());
    TransactionSynchronizationManager.bindResource(jpa.key(), holder);
    return true;
  }

  void unbind() {
    TransactionSynchronizationManager.unbindResourceIfPossible(jpa.key());
    if (holder != null) {
      Hibernate.releaseConnection(holder.getEntityManager());
    }
  }

  /** Whether it could be asking for a connection, as it does to load a lazy association. */
  boolean isOpen() {
    return holder != null;
  }

  /** Reads the entities again, in the transaction that has just taken them over. */
  void reload() {
    if (holder != null && !isEmpty()) {
      Hibernate.reload(holder.getEntityManager());
    }
  }

  /** Leaves the thread as it was found. */
  void close() {
    try {
      unbind();
    } finally {
      if (inView != null) {
        TransactionSynchronizationManager.bindResource(jpa.key(), inView);
      }
      detach();
    }
  }

  /** As the end of their transaction would have with no ledger. */
  void detach() {
    if (inView == null && holder != null) {
      holder.getEntityManager().close();
      holder = null;
    }
  }
}

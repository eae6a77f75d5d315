package dev.opledger.spring.internal.transaction;

import dev.opledger.spring.internal.transaction.Application.Place;
import jakarta.persistence.EntityManager;
import java.sql.Connection;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.jdbc.core.ConnectionCallback;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.orm.jpa.EntityManagerHolder;
import org.springframework.transaction.CannotCreateTransactionException;
import org.springframework.transaction.IllegalTransactionStateException;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * The persistence context of entities that were loaded before the attempt's transaction began: by a
 * read-only transaction, or under Spring's "open in view". The attempt's transaction takes it over,
 * or a change to those entities would be lost. It holds a connection only during a transaction. It
 * needs Hibernate, and is not thread-safe.
 */
final class SharedEntities {
  private final Application application;
  private final Jpa jpa;
  private final AttemptState state;
  private final @Nullable EntityManagerHolder inView;
  private @Nullable EntityManagerHolder holder;
  private @Nullable Place place;
  private @Nullable String schema;

  /** Those that the attempt's transaction took over, and has not read again. */
  private final List<Object> readEarlier = new ArrayList<>();

  /** Takes the entity manager that is open on this thread, if there is one. */
  SharedEntities(Application application, Jpa jpa, AttemptState state) {
    this.application = application;
    this.jpa = jpa;
    this.state = state;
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
  private boolean belongTo(Place other) {
    return inView != null || other.equals(place);
  }

  boolean haveChangesAt(Place now) {
    return belongTo(now) && hasChanges();
  }

  /** Fails the attempt if a transaction at this place would leave a change unsaved. */
  void requireNoChangesOutside(Place now) {
    if (!belongTo(now) && hasChanges()) {
      throw changedElsewhere();
    }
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

  /** Fails the attempt, since an entity that was changed cannot be saved where it was loaded. */
  private RuntimeException changedElsewhere() {
    return state.fail(
        new IllegalTransactionStateException(
            "An entity was changed that a read-only transaction had loaded under another tenant or route. Load it in the transaction that changes it."));
  }

  /**
   * Detaches the entities if the transaction that has just begun is in another schema than they
   * came from. Only its connection can tell, where the application's own data source sets that.
   */
  void followSchema() {
    if (inView != null || holder == null || application.isPlainPool()) {
      return;
    }
    ConnectionCallback<@Nullable String> ask = Connection::getSchema;
    String now = new JdbcTemplate(application.dataSource()).execute(ask);
    if (!Objects.equals(now, schema)) {
      if (hasChanges()) {
        throw changedElsewhere();
      }
      holder.getEntityManager().clear();
    }
    schema = now;
  }

  /** The attempt's transaction has just begun, and has this context if it is for its place. */
  void takeOver() {
    readEarlier.clear();
    if (holder != null && !isEmpty()) {
      followSchema();
      readEarlier.addAll(Hibernate.managed(holder.getEntityManager()));
    }
  }

  /**
   * Reads the entities again, in the transaction that has just taken them over. They were read
   * outside its snapshot, so the database would miss a conflict.
   */
  void reloadForIsolation() {
    if (hasChanges()) {
      throw state.fail(
          new CannotCreateTransactionException(
              "An entity was changed before the transaction that asks for an isolation level. Put the level on the annotated method's @Transactional."));
    }
    if (holder != null) {
      readEarlier.forEach(holder.getEntityManager()::refresh);
      readEarlier.clear();
    }
  }

  /** Hibernate locks the row of an entity that it already has, and keeps the entity's old state. */
  void reloadLocked() {
    if (holder == null) {
      return;
    }
    EntityManager context = holder.getEntityManager();
    List<Object> locked =
        readEarlier.stream().filter(entity -> Hibernate.isLocked(context, entity)).toList();
    if (!locked.isEmpty()) {
      readEarlier.removeIf(entity -> Hibernate.isLocked(context, entity));
      context.flush();
      locked.forEach(context::refresh);
    }
  }

  /** As a rollback would, or the web request's next transaction would save them. */
  void dropChanges() {
    if (inView != null && hasChanges()) {
      inView.getEntityManager().clear();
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

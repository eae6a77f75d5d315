package dev.opledger.harness.bench;

import static java.util.Objects.requireNonNull;

import dev.opledger.demo.v1.TransferRequest;
import dev.opledger.demo.v1.TransferResponse;
import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.GenerationType;
import jakarta.persistence.Id;
import jakarta.persistence.LockModeType;
import jakarta.persistence.Table;
import org.jspecify.annotations.Nullable;
import org.springframework.transaction.annotation.Transactional;

/** The {@link Teller}'s transfer, as a team writes it with JPA. */
class JpaTeller {
  @Entity(name = "Account")
  @Table(schema = "bank", name = "account")
  static class Account {
    @Id String name = "";
    long balance;
  }

  @Entity(name = "Transfer")
  @Table(schema = "bank", name = "transfer")
  static class Transfer {
    @Id
    @GeneratedValue(strategy = GenerationType.IDENTITY)
    @Nullable Long id;

    String fromAccount = "";
    String toAccount = "";
    long amount;
    String memo = "";
  }

  private final EntityManager entities;

  JpaTeller(EntityManager entities) {
    this.entities = entities;
  }

  @Transactional
  public TransferResponse transfer(TransferRequest request) {
    // Rows are locked in name order, so that transfers cannot deadlock.
    boolean fromFirst = request.getFrom().compareTo(request.getTo()) < 0;
    Account first = lock(fromFirst ? request.getFrom() : request.getTo());
    Account second = lock(fromFirst ? request.getTo() : request.getFrom());
    Account from = fromFirst ? first : second;
    Account to = fromFirst ? second : first;
    from.balance -= request.getAmount();
    to.balance += request.getAmount();

    Transfer transfer = new Transfer();
    transfer.fromAccount = from.name;
    transfer.toAccount = to.name;
    transfer.amount = request.getAmount();
    transfer.memo = request.getMemo();
    entities.persist(transfer);
    return TransferResponse.newBuilder()
        .setTransferId(requireNonNull(transfer.id))
        .setFromBalance(from.balance)
        .build();
  }

  private Account lock(String name) {
    return entities.find(Account.class, name, LockModeType.PESSIMISTIC_WRITE);
  }
}

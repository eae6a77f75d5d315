package dev.opledger.spring.bank;

import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.Table;
import jakarta.persistence.Version;
import org.hibernate.annotations.TenantId;

@Entity
@Table(name = "orders")
public class Account {
  @Id public String name;
  @TenantId public String tenant;
  @Version public Integer version;
  public int amount;

  protected Account() {}

  public Account(String name, int amount) {
    this.name = name;
    this.amount = amount;
  }

  public void debit(int cents) {
    amount -= cents;
  }
}

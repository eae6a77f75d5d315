package dev.opledger.spring.wallet;

import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.Table;

/** An account's row with no tenant and no version, so Hibernate notices no mix-up and no race. */
@Entity
@Table(name = "orders")
public class Wallet {
  @Id public String name;
  public int amount;
}

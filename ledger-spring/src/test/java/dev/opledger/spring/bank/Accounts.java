package dev.opledger.spring.bank;

import org.springframework.data.jpa.repository.JpaRepository;

public interface Accounts extends JpaRepository<Account, String> {
  /** Spring Data gives a declared query no transaction. */
  Account findByName(String name);
}

package dev.opledger.spring.wallet;

import jakarta.persistence.LockModeType;
import org.springframework.data.jpa.repository.JpaRepository;
import org.springframework.data.jpa.repository.Lock;

public interface Wallets extends JpaRepository<Wallet, String> {
  @Lock(LockModeType.PESSIMISTIC_WRITE)
  Wallet findLockedByName(String name);
}

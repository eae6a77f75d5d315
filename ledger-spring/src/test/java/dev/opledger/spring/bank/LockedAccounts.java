package dev.opledger.spring.bank;

import jakarta.persistence.LockModeType;
import java.util.Optional;
import org.springframework.data.jpa.repository.Lock;
import org.springframework.data.repository.CrudRepository;

public interface LockedAccounts extends CrudRepository<Account, String> {
  @Lock(LockModeType.PESSIMISTIC_WRITE)
  @Override
  Optional<Account> findById(String name);
}

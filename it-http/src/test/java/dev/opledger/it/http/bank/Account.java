package dev.opledger.it.http.bank;

import jakarta.persistence.ElementCollection;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.Version;
import java.util.ArrayList;
import java.util.List;

@Entity
public class Account {
  @Id public String name;
  @Version public Integer version;
  public int cents;
  @ElementCollection public List<String> notes = new ArrayList<>();
}

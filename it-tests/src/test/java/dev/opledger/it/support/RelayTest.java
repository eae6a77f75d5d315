package dev.opledger.it.support;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.opledger.it.support.Relay.Fault;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The fault tests prove nothing unless each fault does what its name says. */
class RelayTest {
  private static final int WARM_UP = 10;

  @ParameterizedTest
  @CsvSource({"REQUEST_LOST, 0, 0", "REPLY_LOST, 1, 1", "REQUEST_LATE, 0, 1"})
  void faultHitsAStatementWhoseTextIsNoLongerSent(Fault fault, int atOnce, int inTheEnd)
      throws SQLException {
    try (TestDatabase database = TestDatabase.create();
        Relay relay = Relay.to(database.port());
        Connection connection = database.atPort(relay.port()).connect()) {
      database.execute("CREATE TABLE mark (id serial)");
      PreparedStatement insert =
          connection.prepareStatement("BEGIN; INSERT INTO mark DEFAULT VALUES; COMMIT");
      for (int i = 0; i < WARM_UP; i++) {
        insert.execute();
      }

      Relay.Cut cut = relay.cutNext(trip -> trip.commits() && trip.mentions("mark"), fault);

      assertThatThrownBy(insert::execute).hasFieldOrPropertyWithValue("SQLState", "08006");
      assertThat(database.queryLong("SELECT count(*) FROM mark")).isEqualTo(WARM_UP + atOnce);
      cut.deliver();
      assertThat(database.queryLong("SELECT count(*) FROM mark")).isEqualTo(WARM_UP + inTheEnd);
    }
  }
}

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Inserts one order with the key's default, and 1,000 in batches. Prints each with its ID.
 *
 * <pre>
 * java -cp postgresql.jar Orders.java 'jdbc:postgresql:shop?reWriteBatchedInserts=true'
 * </pre>
 */
public final class Orders {
  private static final int BATCH_SIZE = 256;

  private record Order(long id, String customer) {}

  private Orders() {}

  /** Takes the database's JDBC URL. */
  public static void main(String[] args) throws SQLException {
    try (Connection db = DriverManager.getConnection(args[0])) {
      db.setAutoCommit(false);
      createTable(db);

      List<Order> orders = new ArrayList<>();
      orders.add(insertOne(db, "first"));
      List<String> customers = IntStream.range(0, 1000).mapToObj(n -> "customer " + n).toList();
      for (int from = 0; from < customers.size(); from += BATCH_SIZE) {
        int to = Math.min(from + BATCH_SIZE, customers.size());
        orders.addAll(insertBatch(db, customers.subList(from, to)));
      }
      db.commit();
      orders.forEach(order -> System.out.println(order.id() + "|" + order.customer()));
    }
  }

  private static void createTable(Connection db) throws SQLException {
    try (Statement ddl = db.createStatement()) {
      ddl.execute(
          "CREATE TABLE IF NOT EXISTS orders "
              + "(id bigint PRIMARY KEY DEFAULT snowflake_next(), customer text NOT NULL)");
    }
  }

  /** The database fills the key in, and the driver adds RETURNING to get it. */
  private static Order insertOne(Connection db, String customer) throws SQLException {
    String sql = "INSERT INTO orders (customer) VALUES (?)";
    try (PreparedStatement insert = db.prepareStatement(sql, new String[] {"id"})) {
      insert.setString(1, customer);
      insert.executeUpdate();
      try (ResultSet keys = insert.getGeneratedKeys()) {
        keys.next();
        return new Order(keys.getLong(1), customer);
      }
    }
  }

  /** The keys are known first, so the driver can join the rows into a few INSERT statements. */
  private static List<Order> insertBatch(Connection db, List<String> customers)
      throws SQLException {
    List<Long> ids = fetchIds(db, customers.size());
    List<Order> orders = new ArrayList<>();
    String sql = "INSERT INTO orders (id, customer) VALUES (?, ?)";
    try (PreparedStatement insert = db.prepareStatement(sql)) {
      for (int i = 0; i < ids.size(); i++) {
        Order order = new Order(ids.get(i), customers.get(i));
        insert.setLong(1, order.id());
        insert.setString(2, order.customer());
        insert.addBatch();
        orders.add(order);
      }
      insert.executeBatch();
    }
    return orders;
  }

  /** One round trip. An ID holds the time of this call, so keep none for a later transaction. */
  private static List<Long> fetchIds(Connection db, int count) throws SQLException {
    List<Long> ids = new ArrayList<>();
    String sql = "SELECT snowflake_next() FROM generate_series(1, ?)";
    try (PreparedStatement select = db.prepareStatement(sql)) {
      select.setInt(1, count);
      try (ResultSet rows = select.executeQuery()) {
        while (rows.next()) {
          ids.add(rows.getLong(1));
        }
      }
    }
    return ids;
  }
}

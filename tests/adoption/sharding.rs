//! Runs the scripts in `examples/sharding`, then checks what they built.

use std::env;

use support::*;

/// Runs an example, with one psql variable for each server's connection string.
fn run_example(name: &str, servers: &[(&str, &Server)]) -> String {
    let mut psql = servers[0].1.tool("psql");
    let path = env::var("PATH").unwrap_or_default();
    psql.env("PATH", format!("{}:{path}", pg_bin().display()));
    psql.args(["-XqAt", "--file"]);
    psql.arg(repository().join("examples/sharding").join(name));
    for (variable, server) in servers {
        psql.arg(format!("--set={variable}={}", server.conninfo("postgres")));
    }
    psql.succeeds()
}

fn empty_server() -> Builder {
    Server::builder().no_extension().set("wal_level", "logical")
}

#[test]
fn schemas_stamp_their_shard_and_an_id_finds_its_row() {
    let server = empty_server().start();
    let output = run_example("schemas.sql", &[("server", &server)]);
    assert_eq!(output, "shards_b|shard_103|bob\n");
    for (database, shards, foreign) in [("shards_a", 100..102, 102), ("shards_b", 102..104, 101)] {
        let mut session = server.connect_to(database);
        for shard in shards {
            let stamped: i32 = session.one(&format!(
                "INSERT INTO shard_{shard}.orders (customer) VALUES ('eve')
                 RETURNING snowflake_worker(id)"
            ));
            assert_eq!(stamped, shard);
        }
        session.error(&format!("SELECT snowflake_next({foreign})"), "22023");
    }
}

#[test]
fn a_router_makes_the_ids_of_foreign_partitions_and_sends_time_bounds() {
    let [router, shard_0, shard_1] = [1, 2, 3].map(|id| empty_server().worker_id(id).start());
    let servers = [
        ("router", &router),
        ("shard_0", &shard_0),
        ("shard_1", &shard_1),
    ];
    let plans = run_example("foreign_partitions.sql", &servers);
    for sent in ["$1::bigint", "4194304000::bigint"] {
        let remote = format!("FROM public.orders WHERE ((id >= {sent}))");
        assert_eq!(plans.matches(&remote).count(), 2, "{plans}");
    }

    for (shard, own_id) in [(&shard_0, 2), (&shard_1, 3)] {
        let mut session = shard.connect();
        session.run("INSERT INTO orders (customer_id) VALUES (0)");
        let makers = "SELECT DISTINCT snowflake_worker(id) FROM orders ORDER BY 1";
        assert_eq!(session.column::<i32>(makers), [1, own_id]);
    }
    let mut session = router.connect();
    let recent =
        "SELECT id FROM orders WHERE id >= (SELECT snowflake_at(now() - interval '1 hour'))";
    let ids: Vec<i64> = session.column(recent);
    assert_eq!(ids.len(), 102);
    assert_no_repeat(ids);

    // The two mistakes that the example warns of.
    let unsent = "EXPLAIN SELECT id FROM orders WHERE id >= snowflake_at(now())";
    assert_contains(session.text(unsent), &["Filter: (id >= snowflake_at"]);
    session.run("ALTER TABLE orders ALTER id DROP DEFAULT, ALTER id DROP NOT NULL");
    session.pg_error("INSERT INTO orders (customer_id) VALUES (1)", "23502");
}

#[test]
fn two_writers_exchange_rows_without_a_conflict() {
    let [east, west] = [(); 2].map(|()| empty_server().start());
    let output = run_example("two_writers.sql", &[("east", &east), ("west", &west)]);
    assert_contains(output, &["east|1|100|1|199\nwest|2|100|2|200"]);

    // Had a server sent the other's rows back, the conflict would hold up these later ones.
    let mut sessions = [east.connect(), west.connect()];
    for session in &mut sessions {
        session.wait_until("SELECT count(DISTINCT taken_by) >= 2 FROM orders");
        session.run("INSERT INTO orders (taken_by) SELECT taken_by FROM orders LIMIT 50");
    }
    for session in &mut sessions {
        session.wait_until("SELECT count(*) = 300 FROM orders");
    }
    let [east_rows, west_rows] = sessions.map(|mut s| s.text("TABLE orders ORDER BY id"));
    assert_eq!(east_rows, west_rows);
}

#[test]
fn a_subscriber_whose_clock_is_behind_takes_over_from_a_busy_publisher() {
    let old = empty_server().start();
    let behind = empty_server().clock(-30.0).set("distid.max_lead", "1min");
    let new = behind.worker_id(8).start();
    old.connect()
        .run("CREATE ROLE app LOGIN; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app");
    let insert = "INSERT INTO orders DEFAULT VALUES RETURNING id";
    let allowed = &["42P01", Load::DISCONNECTED];
    let sessions = [(); 2].map(|()| old.connect_as("postgres", "app"));
    let load = Load::start(sessions, insert, allowed);
    let output = run_example("cut_over.sql", &[("old", &old), ("new", &new)]);
    assert_contains(
        output,
        &["prefix 'order'|created\ntag 'ticket'|raised", "t|t"],
    );
    assert!(old.try_connect("postgres", "app").is_err());

    let mut session = new.connect();
    let moved = session.column::<i64>("SELECT id FROM orders ORDER BY id");
    let committed = load.finish().concat();
    assert!(!committed.is_empty() && committed.iter().all(|id| moved.contains(id)));
    let left = old
        .connect()
        .column::<i64>("SELECT id FROM orders ORDER BY id");
    assert_eq!(moved[..moved.len() - 1], left);
    let newest =
        "SELECT (SELECT ticket FROM orders ORDER BY id DESC LIMIT 1) = max(ticket) FROM orders";
    assert!(session.one::<bool>(newest));
}

#[test]
fn children_in_shared_tables_follow_their_parent_and_an_id_finds_its_row() {
    let server = empty_server().start();
    let output = run_example("shared_tables.sql", &[("server", &server)]);
    assert_eq!(output, "tenants_b|103|bob|tea\n");

    let mut session = server.connect_to("tenants_a");
    session.run(
        "INSERT INTO customers SELECT snowflake_next(100 + n % 2), 'eve' FROM generate_series(1, 10) n;
         INSERT INTO orders (customer_id) SELECT id FROM customers;
         INSERT INTO items (order_id, name) SELECT id, 'jam' FROM orders",
    );
    let shards = "SELECT snowflake_worker(customer_id), snowflake_worker(order_id),
                         snowflake_worker(items.id), count(*)
                  FROM items JOIN orders ON orders.id = order_id GROUP BY 1, 2, 3 ORDER BY 1";
    assert_eq!(session.text(shards), "100|100|100|5\n101|101|101|5");
    let stray = "INSERT INTO orders SELECT snowflake_next(), id FROM customers";
    session.pg_error(stray, "23514");
    let elsewhere = "INSERT INTO orders (customer_id) VALUES (snowflake_make(now(), 103, 0))";
    session.error(elsewhere, "22023");
}

#[test]
fn two_databases_with_the_same_serial_keys_merge() {
    let [kept, merged] = [1, 2].map(|id| empty_server().worker_id(id).start());
    let output = run_example("merge.sql", &[("kept", &kept), ("merged", &merged)]);
    assert_contains(output, &["2147483649|merged 1"]);

    let mut session = kept.connect();
    let pairs = "SELECT name, item FROM customers JOIN orders ON customer_id = customers.id";
    let mut expected = Vec::new();
    for side in ["kept", "merged"] {
        expected.extend((1..=6).map(|n| format!("{side} {n}|for {side} {n}")));
    }
    let found = session.text(&format!("{pairs} ORDER BY 1"));
    assert_eq!(found, expected.join("\n"));
    let unchanged = "SELECT id FROM customers WHERE name IN ('merged 4', 'merged 5') ORDER BY id";
    assert_eq!(session.text(unchanged), merged.connect().text(unchanged));
    let next = "SELECT snowflake_next() > max(id) FROM orders";
    assert!(session.one::<bool>(next));
}

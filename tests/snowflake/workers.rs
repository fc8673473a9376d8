//! Where a worker ID comes from, and which ones a server may stamp.

use support::{Client, Server, Sql, assert_ascending, assert_contains, assert_no_repeat, draw};

use crate::{NEXT, next};

fn worker(session: &mut Client) -> i32 {
    session.one("SELECT snowflake_worker(snowflake_next())")
}

#[test]
fn no_worker_id_is_an_error_and_none_is_derived_from_an_address() {
    let server = Server::builder().unset("distid.worker_id").tcp().start();
    let mut session = server.connect();
    assert_contains(session.error(NEXT, "55000"), &["distid.worker_id"]);
    assert_eq!(
        session.text("SELECT worker_id IS NULL FROM snowflake_status"),
        "t"
    );
    server.set("distid.worker_id", 0);
    assert_eq!(worker(&mut session), 0);
}

#[test]
fn worker_id_1024_in_a_10_bit_field_is_refused_naming_the_range() {
    let server = Server::builder().worker_id(1024).start();
    let mut session = server.connect();
    assert_contains(session.error(NEXT, "22023"), &["1024", "1023"]);
    for statement in ["SET", "ALTER DATABASE postgres SET"] {
        let error = session.error(&format!("{statement} distid.worker_id = 1024"), "22023");
        assert_contains(error, &["1024", "1023"]);
    }
    server.set("distid.worker_id", 1023);
    assert_eq!(worker(&mut session), 1023);
}

#[test]
fn bad_worker_id_on_reload_is_not_papered_over_with_the_old_one() {
    let server = Server::new();
    let mut session = server.connect();
    next(&mut session);
    session.error("ALTER SYSTEM SET distid.worker_id = seven", "22023");
    server.set("distid.worker_id", "seven");
    assert_contains(session.error(NEXT, "22023"), &["seven"]);
}

#[test]
fn worker_id_comes_from_the_environment() {
    let server = Server::builder()
        .env("NUMBER", "12")
        .env("POD", "orders-db-3")
        .env("HOST", "db7")
        .env("LARGE", "db-1024")
        .start();
    let mut session = server.connect();
    for (name, expected) in [("NUMBER", 12), ("POD", 3)] {
        server.set("distid.worker_id", format!("env:{name}"));
        assert_eq!(worker(&mut session), expected);
    }
    for (name, code, shown) in [
        ("HOST", "22023", "HOST"),
        ("LARGE", "22023", "1023"),
        ("ABSENT", "55000", "ABSENT"),
    ] {
        server.set("distid.worker_id", format!("env:{name}"));
        assert_contains(session.error(NEXT, code), &[shown]);
    }
}

#[test]
fn datacenter_and_machine_need_a_layout_with_that_split() {
    let server = Server::builder()
        .set("distid.layout", "leaf")
        .worker_id("3:7")
        .start();
    assert_contains(server.connect().error(NEXT, "22023"), &["3:7"]);
}

#[test]
fn each_database_may_have_its_own_worker_id() {
    let server = Server::new();
    server
        .create_database("other")
        .run("ALTER DATABASE other SET distid.worker_id = 8");
    assert_eq!(worker(&mut server.connect_to("other")), 8);
    assert_eq!(worker(&mut server.connect()), 7);
}

#[test]
fn new_worker_id_takes_effect_in_the_middle_of_a_transaction() {
    let server = Server::new();
    let mut session = server.connect();
    session.run("BEGIN");
    for id in 8..20 {
        session.run(&format!("SET LOCAL distid.worker_id = {id}"));
        assert_eq!(
            session.text("SELECT snowflake_next() >> 12 & 1023"),
            id.to_string()
        );
    }
}

#[test]
fn ordinary_role_can_change_no_setting() {
    let server = Server::builder().preload().start();
    server
        .connect()
        .run("CREATE ROLE app LOGIN; ALTER DATABASE postgres OWNER TO app");
    let mut app = server.connect_as("postgres", "app");
    for name in ["distid.worker_id", "distid.shard_ids", "distid.max_wait"] {
        for statement in [
            "SET",
            "ALTER ROLE app SET",
            "ALTER DATABASE postgres SET",
            "ALTER SYSTEM SET",
        ] {
            app.pg_error(&format!("{statement} {name} = 9"), "42501");
        }
    }
    app.pg_error("SET distid.layout = 'js53'", "55P02");
    app.pg_error("SET distid.max_lead = '1h'", "55P02");
    let mut at_login = server.config("postgres", "app");
    let refused = at_login
        .options("-c distid.worker_id=9")
        .connect(support::postgres::NoTls);
    assert_eq!(refused.err().unwrap().code().unwrap().code(), "42501");
    assert_eq!(worker(&mut app), 7);
}

#[test]
fn own_worker_id_as_an_argument_is_the_same_series() {
    let server = Server::new();
    let pairs = "ARRAY(SELECT unnest(ARRAY[snowflake_next(), snowflake_next(7)])
                       FROM generate_series(1, 10000))";
    assert_ascending(&server.connect().one::<Vec<i64>>(&format!("SELECT {pairs}")));
}

#[test]
fn more_shards_than_shared_words_never_collide() {
    let server = Server::builder()
        .set("distid.layout", "instagram")
        .set("distid.shard_ids", "0-8191")
        .start();
    let sessions = (0..3).map(|_| server.connect());
    let call = "snowflake_next(generate_series % 16 * 512)";
    let drawn = draw::<i64>(sessions, call, 32_000);
    for ids in &drawn {
        for place in 0..16 {
            let of_shard: Vec<_> = ids.iter().copied().skip(place).step_by(16).collect();
            let shard = (place as i64 + 1) % 16 * 512;
            assert_ascending(&of_shard);
            assert!(of_shard.iter().all(|id| id >> 10 & 8191 == shard));
        }
    }
    assert_no_repeat(drawn.concat());
}

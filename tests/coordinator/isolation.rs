//! One global tag's trouble reaches no other tag, and one call's wait lengthens no other's.

use support::{Client, Pending, Redis, Server, Sql, assert_contains};

use crate::fleet::*;

fn create_global(session: &mut Client, tags: &[&str]) {
    for tag in tags {
        session.run(&format!("SELECT segment_create('{tag}', global => true)"));
    }
}

/// The tag `order` gets new ranges promptly, and the server sees no outage.
#[track_caller]
fn assert_order_is_served(server: &Server) {
    let mut session = server.connect();
    session.run("SET distid.max_wait = '3s'");
    session.run(&format!("SELECT segment_reserve('order', 1); {ORDER}"));
    assert_eq!(
        session.text("SELECT reachable FROM coordinator_status"),
        "t"
    );
    assert!(
        !server.log().contains("distid cannot reach"),
        "{}",
        server.log()
    );
}

#[test]
fn redis_error_about_one_key_names_it_and_is_no_outage() {
    let redis = Redis::new(&[]);
    let acl = "ACL SETUSER member on nopass +@all ~distid:order ~distid:list*";
    redis.cli(&acl.split(' ').collect::<Vec<_>>());
    redis.cli(&["SET", "distid:order", "0"]);
    redis.cli(&["RPUSH", "distid:list", "1"]);
    redis.cli(&["HSET", "distid:lists", "a", "1"]);
    let server = with_order(member_at(&redis.url().replace("//", "//member:any@")).preload());
    let mut session = server.connect();
    session.run("SET distid.max_wait = '10s'");
    let troubled = [
        ("list", "WRONGTYPE"),
        ("lists", "WRONGTYPE"),
        ("closed", "NOPERM"),
    ];
    for (tag, cause) in troubled {
        create_global(&mut session, &[tag]);
        for call in [
            "segment_next('%')",
            "segment_reserve('%', 5)",
            "segment_advance('%', 5)",
        ] {
            let error = session.error(&format!("SELECT {}", call.replace('%', tag)), "55000");
            assert_contains(error, &[&format!("distid:{tag}"), cause]);
        }
        assert_order_is_served(&server);
    }
    assert_eq!(redis.cli(&["LRANGE", "distid:list", "0", "-1"]), "1");

    redis.cli(&["SET", "distid:list", "41"]);
    assert_eq!(session.text("SELECT segment_next('list')"), "42");
}

#[test]
fn tag_that_the_coordinator_cannot_serve_is_no_outage() {
    let coordinator = Server::builder().no_extension().start();
    let mut hub = coordinator.create_encoded_database("hub", "LATIN1");
    prepare_coordinator(&mut hub);
    hub.run(
        "SELECT segment_create('unlogged'), segment_create('spent', max_id => 1);
         SELECT segment_next('spent'); ALTER SEQUENCE distid_tags.unlogged SET UNLOGGED",
    );
    let server = with_order(member_at(&format!("{} dbname=hub", address(&coordinator))));
    let mut session = server.connect();
    session.run("SET distid.max_wait = '10s'");
    for tag in ["订单", "unlogged", "spent", "missing"] {
        create_global(&mut session, &[tag]);
        let error = session.batch_execute(&format!("SELECT segment_next('{tag}')"));
        let error = error.unwrap_err().as_db_error().cloned().unwrap();
        assert_ne!(error.code().code(), "53000", "{error}");
        assert_contains(error, &[tag]);
        assert_order_is_served(&server);
    }
}

#[test]
fn tag_that_is_locked_on_the_coordinator_holds_up_no_other() {
    let coordinator = coordinator();
    let mut hub = coordinator.connect();
    hub.run("SELECT segment_create('locked')");
    hub.run("BEGIN; SELECT segment_alter('locked', start => 500)");
    let server = with_order(member(&coordinator));
    create_global(&mut server.connect(), &["locked"]);
    let locked = "SELECT segment_next('locked')";
    impatient(&server).batch_execute(locked).unwrap_err();
    (0..3).for_each(|_| assert_order_is_served(&server));

    hub.run("COMMIT");
    assert_eq!(server.connect().one::<i64>(locked), 500);
}

#[test]
fn waits_of_calls_that_queue_for_one_tag_in_an_outage_do_not_add_up() {
    let coordinator = coordinator();
    let server = with_order(member(&coordinator).set("distid.max_wait", "1s"));
    coordinator.freeze();
    let reserve = "SELECT segment_reserve('order', 5)";
    let calls = [reserve, "SELECT segment_advance('order', 5)", ORDER].repeat(8);
    let start = |call| {
        let mut session = server.connect();
        session.run("SET statement_timeout = '10s'");
        Pending::start(session, call)
    };
    for call in calls.into_iter().map(start).collect::<Vec<_>>() {
        call.fails("53000");
    }
}

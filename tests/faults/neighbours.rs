//! Whatever the owner of one database does with distid, the server's other databases draw on.

use support::{Builder, Client, Load, Server, Sql, assert_ascending, assert_no_repeat};

use crate::Kind::{Segment, Snowflake};

/// A server, and a session of the role that owns the database `theirs` and its extension.
fn start(builder: Builder) -> (Server, Client) {
    let server = Snowflake.start(builder);
    let mut admin = server.connect();
    admin.run("CREATE ROLE tenant LOGIN");
    admin.run("CREATE DATABASE theirs OWNER tenant TEMPLATE template0");
    let mut owner = server.connect_as("theirs", "tenant");
    owner.run("CREATE EXTENSION distid; SELECT segment_create('order')");
    (server, owner)
}

/// Runs `work` beside sessions of another database that accept no error and no wait for the clock.
fn assert_neighbour_undisturbed(server: &Server, work: impl FnOnce()) {
    let loads = [Snowflake, Segment].map(|kind| {
        let mut session = server.connect();
        session.run("SET distid.max_wait = 0");
        Load::start([session], &kind.select(), &[])
    });
    loads.iter().for_each(Load::await_ids);
    work();
    loads.iter().for_each(Load::await_ids);
    for load in loads {
        assert_ascending(&load.finish()[0]);
    }
}

#[test]
fn owner_who_moves_the_mark_far_ahead_stops_only_their_own_database() {
    let (server, mut owner) = start(Server::builder());
    assert_neighbour_undisturbed(&server, || {
        Snowflake.next(&mut owner);
        let next_year = "snowflake_at(now() + interval '1 year')";
        owner.error(&format!("SELECT snowflake_advance({next_year})"), "22023");
        owner.run(&format!("SELECT setval('distid_state.mark', {next_year})"));
        owner.error(&Snowflake.select(), "58000");
        owner.run("SELECT snowflake_accept_layout()");
        owner.error(&Snowflake.select(), "58000");
        owner.pg_error("SELECT snowflake_reset_clock()", "42501");
    });
    server.restart();
    assert_neighbour_undisturbed(&server, || {
        let mut owner = server.connect_as("theirs", "tenant");
        owner.error(&Snowflake.select(), "58000");
    });
}

#[test]
fn owner_who_keeps_advancing_to_the_limit_delays_only_their_own_calls() {
    let (server, mut owner) = start(Server::builder());
    assert_neighbour_undisturbed(&server, || {
        for _ in 0..2 {
            owner.run("SELECT snowflake_advance(snowflake_at(now() + interval '2.5 s'))");
            Snowflake.next(&mut owner);
        }
    });
}

#[test]
fn owner_who_stores_another_layout_changes_none_but_their_own() {
    let (server, mut owner) = start(Server::builder());
    owner.run(
        "SELECT setval('distid_state.layout_epoch', 1288834974657),
                setval('distid_state.layout_bits', 1411012050)",
    );
    server.restart();
    let mut owner = server.connect_as("theirs", "tenant");
    owner.error(&Snowflake.select(), "55000");
    assert_neighbour_undisturbed(&server, || owner.run("SELECT snowflake_time(1)"));
    let layout = "SELECT layout FROM snowflake_layout()";
    assert_eq!(server.connect().text(layout), "default");
}

#[test]
fn owner_who_keeps_locks_holds_up_no_other_database() {
    let (server, mut owner) = start(Server::builder().fake_clock());
    assert_neighbour_undisturbed(&server, || {
        owner.run(
            "BEGIN;
             SELECT snowflake_next(), segment_next('order'), snowflake_accept_layout();
             SELECT snowflake_advance(snowflake_at(now())), segment_reserve('order', 5);
             SELECT segment_alter('order', step => 5);
             DROP EXTENSION distid CASCADE",
        );
        // The neighbour needs a new reservation, and a new write of distid.mark.
        server.set_clock(60.0);
    });
}

#[test]
fn owner_who_fills_the_table_of_live_tags_causes_no_repeat_or_error() {
    let (server, mut owner) = start(Server::builder().set("distid.max_live_tags", 4));
    owner.run("SELECT segment_create('t' || n) FROM generate_series(1, 20) AS n");
    assert_neighbour_undisturbed(&server, || {
        let in_turn = "SELECT segment_next('t' || n % 20 + 1) * 100 + n % 20
                       FROM generate_series(1, 2000) AS n";
        assert_no_repeat(owner.column::<i64>(in_turn));
    });
}

#[test]
fn owner_who_loads_and_advances_does_not_cost_another_database_its_turn() {
    let layout = "tick=100ms time=41 worker=10 sequence=4";
    let builder = Server::builder().set("distid.layout", layout);
    let server = builder.set("distid.max_wait", 0).start();
    server.create_database("busy");
    let busy = || server.connect_to("busy");
    let bulk = "SELECT max(snowflake_next()) FROM generate_series(1, 1000)";
    let excused = &["58000", support::Load::DISCONNECTED];
    let _loads = support::Load::start([(); 12].map(|()| busy()), bulk, excused);
    let advance = "SELECT 0::bigint FROM snowflake_advance(0), pg_sleep(0.02)";
    let _advances = support::Load::start([busy()], advance, excused);
    let mut neighbour = server.connect();
    neighbour.wait_until("SELECT waits >= 12 FROM snowflake_status");
    neighbour.run("SELECT snowflake_next() FROM generate_series(1, 20)");
}

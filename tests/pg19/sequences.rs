//! A publication `FOR ALL SEQUENCES` has distid's marks, and a refresh sets them without comparing.

use support::*;

use crate::{IN_STEP, builder, refresh, subscribe};

const TAGS: &str = "SELECT segment_create('ticket', step => 10), segment_create('local')";
const TICKET: &str = "SELECT segment_next('ticket')";
const LOCAL: &str = "SELECT segment_next('local')";
const SNOWFLAKE: &str = "SELECT snowflake_next()";
const ERRORS: &str = "SELECT subject FROM distid_check() WHERE severity = 'error' ORDER BY 1";
const MARKS: &str = "SELECT last_value, is_called FROM distid_tags.ticket
    UNION ALL SELECT last_value, is_called FROM distid_tags.local
    UNION ALL SELECT last_value, is_called FROM distid_state.mark";

fn owner(server: &Server) -> Client {
    server.connect_as(DATABASE, OWNER)
}

fn start(edition: Edition, builder: Builder) -> Server {
    let (server, mut owner) = edition.start_with(builder);
    owner.run(TAGS);
    server
}

/// It has drawn a ticket and a snowflake, and never from `local`.
fn publisher(edition: Edition, builder: Builder) -> Server {
    let server = start(edition, builder);
    owner(&server).run(&format!("{TICKET}; {SNOWFLAKE}"));
    let publish = "CREATE PUBLICATION feed FOR ALL TABLES, ALL SEQUENCES";
    server.connect_to(DATABASE).run(publish);
    server
}

/// The last IDs that the subscriber has drawn, none of them committed.
#[derive(Default)]
struct Drawn([i64; 3]);

impl Drawn {
    #[track_caller]
    fn draw_above(&mut self, subscriber: &Server) {
        let mut session = subscriber.connect_as(DATABASE, APP);
        session.run("BEGIN");
        for (last, draw) in self.0.iter_mut().zip([TICKET, LOCAL, SNOWFLAKE]) {
            let ids: Vec<i64> = session.column(&format!("{draw} FROM generate_series(1, 50)"));
            assert!(ids[0] > *last, "{draw} gave {} after {last}", ids[0]);
            *last = ids[49];
        }
        session.run("ROLLBACK");
    }
}

/// Refreshes, and makes sure that this has set the marks back.
#[track_caller]
fn set_back(subscriber: &Server, publisher: &Server) {
    let mut session = subscriber.connect_to(DATABASE);
    let before = session.text(MARKS);
    refresh(&mut session);
    assert_eq!(session.text(MARKS), owner(publisher).text(MARKS));
    assert_ne!(session.text(MARKS), before);
    // A refresh does not flush, so a crash or a failover could undo it.
    session.run("SELECT pg_switch_wal()");
}

fn unsubscribe(subscriber: &Server) {
    subscriber
        .connect_to(DATABASE)
        .run("DROP SUBSCRIPTION feed");
}

pub fn copy_of_schema(edition: Edition, old: &Server) -> Server {
    restored(edition, old, "--schema-only")
}

pub fn restored(edition: Edition, old: &Server, option: &str) -> Server {
    let new = builder(edition).start();
    owned_database(&new, DATABASE);
    let dump = old.tool("pg_dump").args([option, DATABASE]).succeeds();
    new.psql(DATABASE, &dump);
    new
}

fn crash(server: &Server) {
    server.connect().run("CHECKPOINT");
    server.crash();
    server.start();
}

fn a_cut_over_continues_above_the_publishers_ids(edition: Edition) {
    let old = publisher(edition, builder(edition).clock(3.0));
    let new = copy_of_schema(edition, &old);
    let mut subscriber = new.connect_to(DATABASE);
    subscribe(&mut subscriber, &old);

    let mut drawn = Drawn::default();
    drawn.draw_above(&old);
    refresh(&mut subscriber);
    subscriber.run("SELECT snowflake_accept_copy()");
    drawn.draw_above(&new);
    assert_eq!(subscriber.text(ERRORS), "");
}

fn a_subscriber_that_writes_repeats_nothing(edition: Edition) {
    let publisher = publisher(edition, builder(edition).clock(-60.0));
    let subscriber = start(edition, builder(edition).fake_clock());
    let mut drawn = Drawn::default();
    drawn.draw_above(&subscriber);
    subscribe(&mut subscriber.connect_to(DATABASE), &publisher);
    subscriber.restart();
    drawn.draw_above(&subscriber);

    set_back(&subscriber, &publisher);
    drawn.draw_above(&subscriber);

    set_back(&subscriber, &publisher);
    subscriber.set_clock(-2.0);
    subscriber.restart();
    drawn.draw_above(&subscriber);

    // Each of these writes the mark's file anew, or forgets the open tick.
    set_back(&subscriber, &publisher);
    owner(&subscriber).run("SELECT segment_alter('ticket', step => 20)");
    if edition == Edition::Portable {
        subscriber.set_clock(-4.0);
        owner(&subscriber).run(&format!(
            "SELECT distid_configure({WORKER_ID}, shard_ids => '9')"
        ));
    }
    subscriber.restart();
    drawn.draw_above(&subscriber);

    set_back(&subscriber, &publisher);
    unsubscribe(&subscriber);
    subscriber.restart();
    drawn.draw_above(&subscriber);
}

fn a_tag_that_is_altered_to_match_its_publishers_repeats_nothing(edition: Edition) {
    let publisher = publisher(edition, builder(edition));
    let subscriber = start(edition, builder(edition));
    owner(&subscriber).run("SELECT segment_alter('ticket', stride => 2)");
    let mut drawn = Drawn::default();
    drawn.draw_above(&subscriber);
    let mut session = subscriber.connect_to(DATABASE);
    std::thread::scope(|scope| {
        scope.spawn(|| subscribe(&mut session, &publisher));
        subscriber.wait_for_log("mismatched or renamed sequence");
        owner(&subscriber).run("SELECT segment_alter('ticket', stride => 1)");
    });
    subscriber.restart();
    drawn.draw_above(&subscriber);
}

fn tags_from_before_pg_upgrade_repeat_nothing(edition: Edition) {
    assert!(major_of(&old_pg_bin()) < 19, "pass OLD_PG_CONFIG");
    let old = start(edition, edition.builder().old_version());
    let mut drawn = Drawn::default();
    drawn.draw_above(&old);
    old.stop(Stop::Fast);
    let subscriber = builder(edition).init();
    subscriber.upgrade_from(&old);
    subscriber.start();
    if edition == Edition::Portable {
        owner(&subscriber).run(portable_sql());
    }
    let publisher = publisher(edition, builder(edition).clock(-60.0));
    subscribe(&mut subscriber.connect_to(DATABASE), &publisher);
    subscriber.restart();
    drawn.draw_above(&subscriber);
}

in_both_editions!(
    a_cut_over_continues_above_the_publishers_ids,
    a_subscriber_that_writes_repeats_nothing,
    a_tag_that_is_altered_to_match_its_publishers_repeats_nothing,
    tags_from_before_pg_upgrade_repeat_nothing,
);

/// A publisher, and a subscriber whose marks it has just set back.
fn lowered(edition: Edition) -> (Server, Server, Drawn) {
    let publisher = publisher(edition, builder(edition).clock(-60.0));
    let subscriber = start(edition, builder(edition).fake_clock());
    subscribe(&mut subscriber.connect_to(DATABASE), &publisher);
    let mut drawn = Drawn::default();
    drawn.draw_above(&subscriber);
    set_back(&subscriber, &publisher);
    (publisher, subscriber, drawn)
}

#[test]
fn the_extension_repeats_nothing_after_a_crash_or_a_failover() {
    let (publisher, subscriber, mut drawn) = lowered(Edition::Extension);
    subscriber.crash();
    subscriber.start();
    drawn.draw_above(&subscriber);

    let standby = Server::builder()
        .clock(-2.0)
        .standby_of(&subscriber, "standby");
    drawn.draw_above(&subscriber);
    set_back(&subscriber, &publisher);
    standby.catch_up_with(&subscriber);
    subscriber.stop(Stop::Fast);
    standby.promote();
    drawn.draw_above(&standby);
}

#[test]
fn the_extension_raises_the_marks_for_dumps_when_the_subscription_ends() {
    let (_publisher, subscriber, drawn) = lowered(Edition::Extension);
    unsubscribe(&subscriber);
    let marks: Vec<i64> = subscriber.connect_to(DATABASE).column(MARKS);
    assert_eq!(marks.len(), 3);
    assert!(
        marks.iter().zip(drawn.0).all(|(&mark, id)| mark >= id),
        "{marks:?}"
    );
}

#[test]
fn the_portable_edition_refuses_a_subscribed_tag_after_a_crash_until_it_is_advanced() {
    let (_publisher, subscriber, mut drawn) = lowered(Edition::Portable);
    // A second ahead of the clock is as far as a tick is ever opened.
    let time = format!(
        "SELECT extract(epoch FROM snowflake_time({}) - clock_timestamp())::float8",
        drawn.0[2]
    );
    subscriber.crash();
    subscriber.start();
    let mut owner = owner(&subscriber);
    subscriber.set_clock(owner.one::<f64>(&time) - 0.9);
    assert!(owner.one::<i64>(SNOWFLAKE) > drawn.0[2]);

    assert_contains(owner.error(TICKET, "55000"), &["segment_advance('ticket'"]);
    assert_eq!(owner.text(ERRORS), "tag 'local'\ntag 'ticket'");
    owner.run(portable_sql());
    owner.run("SELECT segment_alter('ticket', step => 20)");
    owner.error(TICKET, "55000");
    let [ticket, local, _] = drawn.0;
    owner.run(&format!(
        "SELECT segment_advance('ticket', {ticket}), segment_advance('local', {local})"
    ));
    drawn.draw_above(&subscriber);
    assert_eq!(owner.text(ERRORS), "");
}

#[test]
fn a_portable_copy_that_has_drawn_and_crashed_refuses_even_when_it_is_accepted() {
    let old = publisher(Edition::Portable, builder(Edition::Portable));
    for accept in [
        "SELECT distid_configure(2)",
        "SELECT snowflake_accept_copy()",
    ] {
        let new = copy_of_schema(Edition::Portable, &old);
        owner(&new).run(&format!("{TICKET} FROM generate_series(1, 50)"));
        subscribe(&mut new.connect_to(DATABASE), &old);
        crash(&new);
        new.connect_to(DATABASE).run(accept);
        owner(&new).error(TICKET, "55000");
        unsubscribe(&new);
    }
}

#[test]
fn a_portable_tag_refuses_after_a_crash_even_if_the_subscription_is_gone() {
    let (_publisher, subscriber, mut drawn) = lowered(Edition::Portable);
    unsubscribe(&subscriber);
    crash(&subscriber);
    let mut session = owner(&subscriber);
    assert_eq!(session.text(ERRORS), "tag 'local'\ntag 'ticket'");
    session.run(portable_sql());
    session.run("SELECT segment_alter('ticket', step => 20)");
    session.error(TICKET, "55000");

    subscriber.set("distid.worker_id", WORKER_ID);
    let adopt = "CREATE EXTENSION distid VERSION 'portable'; ALTER EXTENSION distid UPDATE";
    let refusal = subscriber.connect_to(DATABASE).error(adopt, "55000");
    assert_contains(refusal, &["could repeat", "segment_advance("]);

    let [ticket, local, _] = drawn.0;
    session.run(&format!(
        "SELECT segment_advance('ticket', {ticket}), segment_advance('local', {local})"
    ));
    drawn.draw_above(&subscriber);
    crash(&subscriber);
    drawn.draw_above(&subscriber);
}

#[test]
fn a_portable_dump_without_floors_refuses_only_if_its_marks_were_set_back() {
    let accept = "SELECT snowflake_accept_copy()";
    let without_floors = |old| restored(Edition::Portable, old, "--no-unlogged-table-data");
    let publisher = publisher(Edition::Portable, builder(Edition::Portable));
    let subscriber = without_floors(&publisher);
    assert_eq!(owner(&subscriber).one::<i64>(TICKET), 2);
    subscriber.connect_to(DATABASE).run(accept);
    let mut drawn = Drawn::default();
    drawn.draw_above(&subscriber);
    let sound = without_floors(&subscriber);
    assert_eq!(owner(&sound).one::<i64>(TICKET), drawn.0[0] + 1);

    subscribe(&mut subscriber.connect_to(DATABASE), &publisher);
    unsubscribe(&subscriber);
    let before_crash = without_floors(&subscriber);
    crash(&subscriber);
    let refusal = owner(&subscriber).error("SELECT distid_export()", "55000");
    assert_contains(refusal, &["could repeat", "segment_advance("]);
    let after_crash = restored(Edition::Portable, &subscriber, "--no-subscriptions");
    for copy in [before_crash, after_crash] {
        let mut session = owner(&copy);
        session.error(TICKET, "55000");
        copy.connect_to(DATABASE).run(accept);
        session.error(TICKET, "55000");
        assert_eq!(session.text(ERRORS), "tag 'local'\ntag 'ticket'");
        session.run("SELECT segment_advance('ticket', 52), segment_advance('local', 50)");
        assert_eq!(session.one::<i64>(TICKET), 53);
        session.run("SELECT distid_export()");
    }
}

#[test]
fn one_portable_draw_after_the_subscription_raises_every_mark_for_good() {
    let (_publisher, subscriber, mut drawn) = lowered(Edition::Portable);
    unsubscribe(&subscriber);
    drawn.0[0] = owner(&subscriber).one(TICKET);
    subscriber.set_clock(-2.0);
    crash(&subscriber);
    drawn.draw_above(&subscriber);
}

#[test]
fn a_portable_subscriber_that_becomes_the_extension_repeats_nothing() {
    let (publisher, subscriber, mut drawn) = lowered(Edition::Portable);
    subscriber.set("distid.worker_id", WORKER_ID);
    let mut session = subscriber.connect_to(DATABASE);
    session.run("CREATE EXTENSION distid VERSION 'portable'; ALTER EXTENSION distid UPDATE");
    assert!(session.one::<bool>("SELECT distid_state.is_subscribed('distid_state.mark')"));
    session.wait_until(IN_STEP);
    refresh(&mut session);
    assert_eq!(session.text(MARKS), owner(&publisher).text(MARKS));
    subscriber.set_clock(-3.0);
    subscriber.restart();
    drawn.draw_above(&subscriber);
}

#[test]
fn a_portable_tag_that_is_dropped_leaves_no_floor_and_starts_afresh() {
    let server = start(Edition::Portable, builder(Edition::Portable));
    let mut owner = owner(&server);
    owner.run(&format!(
        "{TICKET}; {LOCAL}; SELECT segment_drop('ticket'); DROP SEQUENCE distid_tags.local"
    ));
    assert_eq!(
        owner.text("SELECT count(*) FROM pg_class WHERE relname ~ '^floor_'"),
        "1"
    );
    owner.run(TAGS);
    assert_eq!([TICKET, LOCAL].map(|draw| owner.one::<i64>(draw)), [1, 1]);
}

#[test]
fn no_portable_draw_passes_the_floor_by() {
    let server = start(Edition::Portable, builder(Edition::Portable));
    let mut owner = owner(&server);
    owner.run("SELECT segment_next('ticket')");
    let quick: Option<i64> = owner.one("SELECT distid_state.draw_quickly('ticket')");
    assert_eq!(quick, None);
}

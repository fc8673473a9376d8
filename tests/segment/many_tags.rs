//! More tags than the shared table has rows.

use support::{Client, PRIVATE_KB, Server, Sql, assert_ascending, assert_no_repeat, draw};

use crate::{create, next};

/// Runs `statement` for each `n` up to `count`. A transaction keeps a lock for each tag that it
/// touches, so this commits now and then.
fn for_each_n(session: &mut Client, count: u32, statement: &str) {
    session.run(&format!(
        "DO $$ BEGIN FOR n IN 1..{count} LOOP
             {statement};
             IF n % 100 = 0 THEN COMMIT; END IF;
         END LOOP; END $$"
    ));
}

#[test]
fn ten_thousand_tags_work_with_the_default_table_in_bounded_memory() {
    let server = Server::new();
    let mut admin = server.connect();
    for_each_n(&mut admin, 10_000, "PERFORM segment_create('t' || n, n)");
    admin.run("CREATE TABLE drawn (n int, id bigint, PRIMARY KEY (n, id))");

    let mut session = server.connect();
    let memory_kb = [(); 3].map(|()| {
        let insert = "INSERT INTO drawn VALUES (n, segment_next('t' || n))";
        for_each_n(&mut session, 10_000, insert);
        session.one::<i64>(&format!("SELECT {PRIVATE_KB}"))
    });
    // PostgreSQL's own caches fill in the first round.
    assert!(memory_kb[2] - memory_kb[1] < 512, "{memory_kb:?} kB");

    let sound = "SELECT count(*) FROM segment_status
                 JOIN (SELECT n, min(id), max(id) FROM drawn GROUP BY n) AS d ON tag = 't' || n
                 WHERE min = start AND max < next_id AND max <= reserved_to";
    assert_eq!(admin.text(sound), "10000");
}

#[test]
fn far_more_busy_tags_than_slots_neither_repeat_nor_stall() {
    let server = Server::builder().set("distid.max_live_tags", 4).start();
    // Tag n gives the numbers that leave n when divided by 100.
    let make = "PERFORM segment_create('t' || n, start => n, stride => 100, step => 5)";
    for_each_n(&mut server.connect(), 64, make);
    // The sessions crowd on few tags for a while, so that rows are evicted while sessions have their ranges cached.
    let call = "segment_next('t' || (generate_series / 7 + generate_series % 3) % 64 + 1)";
    let drawn: Vec<Vec<i64>> = draw((0..8).map(|_| server.connect()), call, 4000);
    for numbers in &drawn {
        let mut by_tag = vec![Vec::new(); 64];
        for (place, &number) in (1..).zip(numbers) {
            let tag = (place / 7 + place % 3) % 64;
            assert_eq!(number % 100, tag + 1, "the number of another tag");
            by_tag[tag as usize].push(number);
        }
        by_tag.iter().for_each(|own| assert_ascending(own));
    }
    assert_no_repeat(drawn.concat());
}

#[test]
fn evicted_range_is_never_drawn_from_again() {
    let server = Server::builder().set("distid.max_live_tags", 1).start();
    let (mut long, mut other) = (server.connect(), server.create_database("other"));
    create(&mut long, "");
    create(&mut other, "start => 500000");
    long.run("BEGIN");
    for round in 0..3 {
        assert_eq!(next(&mut long), 1 + 1000 * round);
        assert_eq!(next(&mut other), 500_000 + 1000 * round);
    }
}

#[test]
fn dropped_tags_do_not_count_as_evictions() {
    let server = Server::builder().set("distid.max_live_tags", 4).start();
    let mut session = server.connect();
    for _ in 0..12 {
        session.run("SELECT segment_create('a'), segment_next('a')");
        session.run("SELECT segment_drop('a')");
    }
    assert_eq!(session.text("SELECT problem FROM distid_check()"), "");
}

//! Two quiet servers with one worker ID, where neither can tell that it is a copy.

use std::collections::HashSet;

use support::{DATABASE, Edition, Server, Sql, draw, eventually, in_both_editions};

/// Each ID is alone in its tick, as on a quiet server, but the ticks follow each other at once.
const LONE_ID: &str = "
    CREATE FUNCTION lone_id() RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        id bigint := snowflake_next();
    BEGIN
        PERFORM snowflake_advance(id);
        RETURN id;
    END $$";
const SHARED_TICKS: usize = 1000;

fn promoted_clone_beside_its_source_goes_on_and_seldom_repeats(edition: Edition) {
    let (source, mut owner) = edition.start();
    owner.run(LONE_ID);
    owner.run("SELECT lone_id()");
    let clone = Server::builder().standby_of(&source, "clone");
    clone.promote();

    let (mut shared, mut repeats) = (0, 0);
    eventually("both servers have used the same ticks", || {
        let mut sessions = [&source, &clone].map(|server| server.connect_to(DATABASE));
        // The clone starts above its source's reservation, and so ahead of it.
        let latest = sessions.iter_mut().map(|it| it.one("SELECT lone_id()"));
        let latest: i64 = latest.max().unwrap();
        for session in &mut sessions {
            session.run(&format!("SELECT snowflake_advance({latest})"));
        }
        let ids = draw::<i64>(sessions, "lone_id()", 600);
        let in_both = |shift: u32| {
            let first: HashSet<_> = ids[0].iter().map(|id| id >> shift).collect();
            let second = ids[1].iter().map(|id| id >> shift);
            second.filter(|part| first.contains(part)).count()
        };
        shared += in_both(22);
        repeats += in_both(0);
        shared >= SHARED_TICKS
    });
    // One in 2,048 is expected. A closer bound would fail by chance in a sample of this size.
    assert!(repeats * 100 < shared, "{repeats} of {shared} IDs repeat");
}
in_both_editions!(promoted_clone_beside_its_source_goes_on_and_seldom_repeats);

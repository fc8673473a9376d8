//! A backend's memory stays flat however much it draws.

use support::{Client, PRIVATE_KB, Server, Sql};

/// Less than one byte for each transaction.
const MOST_GROWTH_KB: i64 = 512;

const BOTH_DRAW: &str = "snowflake_next() > 0 AND segment_next('order') > 0";

/// The layout's ceiling is out of reach, so that the calls never wait for the clock.
fn start() -> (Server, Client) {
    let server = Server::builder()
        .set("distid.layout", "default worker=4 sequence=18")
        .start();
    let mut session = server.connect();
    session.run("SELECT segment_create('order')");
    (server, session)
}

#[track_caller]
fn assert_flat(session: &mut Client, calls: i64, samples_kb: &[i64]) {
    let drawn = session.text("SELECT ids, next_id - 1 FROM snowflake_status, segment_status");
    assert_eq!(drawn, format!("{calls}|{calls}"));
    assert_eq!(samples_kb.len(), 10);
    let growth = samples_kb.iter().max().unwrap() - samples_kb[0];
    assert!(growth < MOST_GROWTH_KB, "memory grew: {samples_kb:?} kB");
}

#[test]
fn memory_stays_flat_over_50_million_calls_in_one_statement() {
    let (_server, mut session) = start();
    let samples: Vec<i64> = session.column(&format!(
        "SELECT {PRIVATE_KB} FROM (SELECT generate_series(1, 50000000) AS n) AS calls
         WHERE CASE WHEN {BOTH_DRAW} THEN n % 5000000 = 0 END"
    ));
    assert_flat(&mut session, 50_000_000, &samples);
}

#[test]
fn memory_stays_flat_over_a_million_transactions() {
    let (_server, mut session) = start();
    session.run(&format!(
        "CREATE PROCEDURE transactions(INOUT samples bigint[] DEFAULT '{{}}')
         LANGUAGE plpgsql AS $$
         DECLARE
             drawn boolean;
         BEGIN
             FOR n IN 1..1000000 LOOP
                 drawn := {BOTH_DRAW};
                 IF n % 10 = 0 THEN ROLLBACK; ELSE COMMIT; END IF;
                 IF n % 100000 = 0 THEN samples := samples || {PRIVATE_KB}; END IF;
             END LOOP;
         END $$"
    ));
    let samples: Vec<i64> = session.one("CALL transactions()");
    assert_flat(&mut session, 1_000_000, &samples);
}

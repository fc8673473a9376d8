//! Redis as the counter of global tags.

use support::{
    Redis, Server, Sql, assert_contains, assert_no_repeat, draw, eventually, scratch_dir,
};

use crate::fleet::*;
use crate::global::*;

const KEY: &str = "distid:order";
const CREATE_KEY: &str = "SELECT segment_advance('order', 0)";

fn fleet() -> (Redis, Server) {
    let redis = Redis::new(&[]);
    let server = with_order(member_at(&redis.url()));
    server.connect().run(CREATE_KEY);
    (redis, server)
}

#[test]
fn servers_share_a_counter_through_a_crash_of_redis_and_never_repeat() {
    let mut redis = Redis::new(&["--requirepass", "p@ss/word"]);
    let url = format!("redis://:p%40ss%2Fword@127.0.0.1:{}/2", redis.port());
    let servers = [(); 2].map(|()| with_order(member_at(&url).preload()));
    let mut numbers = Vec::new();
    for server in &servers {
        server.connect().run(CREATE_KEY);
        let sessions = servers.iter().chain(&servers).map(Server::connect);
        numbers.extend(draw::<i64>(sessions, "segment_next('order')", 20_000).concat());
        redis.crash();
        redis.start();
        server.restart();
    }
    assert_no_repeat(numbers);
    await_calls(&servers[0], 1);
    let status = "SELECT kind, reachable, leased_worker_id FROM coordinator_status";
    assert_eq!(servers[0].connect().text(status), "redis|t|");
}

#[test]
fn missing_key_is_never_zero_and_segment_advance_creates_it() {
    let redis = Redis::new(&[]);
    let server = with_order(member_at(&redis.url()));
    let mut session = server.connect();
    let error = session.error(ORDER, "55000");
    assert_contains(error, &["\"order\"", "segment_advance"]);
    assert_eq!(redis.cli(&["EXISTS", KEY]), "0");

    session.run("SELECT segment_advance('order', 900)");
    assert_eq!(redis.cli(&["GET", KEY]), "900");
    redis.cli(&["SET", KEY, "10000"]);
    session.run("SELECT segment_advance('order', 950)");
    assert_eq!(session.one::<i64>(ORDER), 10_001);
}

#[test]
fn flushed_redis_is_refused_until_segment_advance() {
    let (redis, server) = fleet();
    let mut session = server.connect();
    session.run(ORDER);
    redis.cli(&["FLUSHALL"]);
    let rest = format!("{ORDER} FROM generate_series(2, 1000)");
    assert!(session.column::<i64>(&rest).into_iter().eq(2..=1000));
    for _ in 0..2 {
        assert_contains(session.error(ORDER, "55000"), &["no counter", "lost"]);
    }
    session.run(CREATE_KEY);
    assert_eq!(
        session.one::<i64>(ORDER),
        1001,
        "above the server's own mark"
    );
}

#[test]
fn key_that_went_backwards_keeps_refusing_until_segment_advance() {
    let (redis, server) = fleet();
    server.connect().run(ORDER);
    redis.cli(&["SET", KEY, "999"]);
    assert_refused_until_advanced(&server, 1000);
}

#[test]
fn key_that_holds_no_count_is_an_error_and_is_left_alone() {
    let (redis, server) = fleet();
    for value in ["twelve", "-5", "1.5", ""] {
        redis.cli(&["SET", KEY, value]);
        server.connect().error(ORDER, "55000");
        assert_eq!(redis.cli(&["GET", KEY]), value);
    }
}

#[test]
fn draws_go_on_while_redis_is_frozen_until_both_ranges_are_used() {
    let (redis, server) = fleet();
    let last = fetch_ahead(&server);
    redis.freeze();
    let reserved = use_up_both_ranges(&server, last);
    unavailable(&server, ORDER, "did not answer in time");
    redis.thaw();
    assert!(server.connect().one::<i64>(ORDER) > reserved);
}

#[test]
fn series_and_segment_reserve_are_exact_beyond_the_precision_of_a_double() {
    let (redis, server) = fleet();
    let mut session = server.connect();
    let past = (1 << 62) + 1_i64;
    session.run("SELECT segment_alter('order', start => 0, stride => 4)");
    session.run(&format!("SELECT segment_advance('order', {past})"));
    let range = session.text("SELECT * FROM segment_reserve('order', 3)");
    assert_eq!(range, format!("{}|{}|4", past + 3, past + 11));
    assert_eq!(redis.cli(&["GET", KEY]), (past + 12).to_string());
    assert_eq!(session.one::<i64>(ORDER), past + 15);

    redis.cli(&["SET", KEY, &i64::MAX.to_string()]);
    session.error("SELECT segment_reserve('order', 3)", "2200H");
}

#[test]
fn counter_reaches_the_largest_bigint_exactly() {
    let (redis, server) = fleet();
    redis.cli(&["SET", KEY, &(i64::MAX - 2).to_string()]);
    let mut session = server.connect();
    let two = format!("{ORDER} FROM generate_series(1, 2)");
    assert_eq!(session.column::<i64>(&two), [i64::MAX - 1, i64::MAX]);
    session.error(ORDER, "2200H");
}

#[test]
fn same_new_start_on_two_servers_brings_no_repeat() {
    let redis = Redis::new(&[]);
    redis.cli(&["SET", KEY, "0"]);
    assert_new_start_keeps_servers_apart(&redis.url());
}

#[test]
fn auto_with_redis_is_refused_and_global_tags_still_work() {
    let (_redis, server) = fleet();
    server.set("distid.worker_id", "auto");
    let mut session = server.connect();
    assert_contains(session.error(SNOWFLAKE, "55000"), &["auto", "Redis"]);
    assert_eq!(session.one::<i64>(ORDER), 1);
}

#[test]
fn altered_series_takes_nothing_from_a_range_fetched_for_the_old_one() {
    let (redis, server) = fleet();
    let mut session = server.connect();
    // The last of these asks for the next range, which no call has collected when the tag changes.
    session.run(&format!("{ORDER} FROM generate_series(1, 101)"));
    eventually("the range is fetched", || {
        redis.cli(&["GET", KEY]) != "1000"
    });
    await_calls(&server, 1);
    session.run("SELECT segment_alter('order', start => 5, stride => 10)");
    let numbers: Vec<i64> = session.column(&format!("{ORDER} FROM generate_series(1, 3000)"));
    let strays: Vec<_> = numbers
        .iter()
        .filter(|&&n| n <= 1000 || n % 10 != 5)
        .take(5)
        .collect();
    assert!(strays.is_empty(), "{strays:?}");
}

#[test]
fn valkey_urls_work_as_redis_urls_do() {
    let dir = scratch_dir();
    let socket = dir.path().join("socket").display().to_string();
    let redis = Redis::new(&["--unixsocket", &socket, "--unixsocketperm", "777"]);
    redis.cli(&["SET", KEY, "0"]);
    let server = with_order(Server::builder().set("distid.max_wait", "60s"));
    for (first, url) in (1..).zip([
        redis.url().replace("redis", "valkey"),
        format!("valkey+unix://{socket}"),
        format!("redis+unix://{socket}"),
    ]) {
        server.set("distid.coordinator", &url);
        let reserve = "SELECT first_id, kind FROM segment_reserve('order', 1), coordinator_status";
        assert_eq!(
            server.connect().text(reserve),
            format!("{first}|redis"),
            "{url}"
        );
    }
}

#[test]
fn redis_that_would_forget_in_a_crash_is_refused() {
    let (redis, server) = fleet();
    let reserve = "SELECT segment_reserve('order', 1)";
    for (name, bad, good) in [
        ("appendfsync", "everysec", "always"),
        ("no-appendfsync-on-rewrite", "yes", "no"),
        ("appendonly", "no", "yes"),
    ] {
        redis.cli(&["CONFIG", "SET", name, bad]);
        let refusal = server.connect().error(reserve, "55000");
        assert_contains(refusal, &[&format!("It has {name} {bad}")]);
        redis.cli(&["CONFIG", "SET", name, good]);
        server.connect().run(reserve);
    }
    // A hosted one may not say.
    redis.cli(&["ACL", "SETUSER", "default", "-config"]);
    server.connect().run(reserve);
}

//! `snowflake_make`, `uuid_time` and `uuid_v7(moment)`.

use support::*;

use crate::Site;

in_both_editions!(
    snowflake_make_is_the_inverse_of_decode,
    snowflake_make_refuses_fields_that_do_not_fit,
    uuid_time_reads_the_rfc_examples_and_can_be_indexed,
    uuid_v7_of_a_moment_has_its_millisecond_and_74_random_bits,
);

fn snowflake_make_is_the_inverse_of_decode(edition: Edition) {
    let site = Site::new(edition, edition.builder());
    let mut session = site.connect();
    for (call, id) in [
        ("'2025-01-01 00:00:01+00', 7, 0", 4194332672),
        ("'2025-01-01 00:00:01.000999+00', 7, 0", 4194332672),
        ("'2025-01-01 00:00+00', 0, 0", 0),
        ("'2094-09-07 15:47:35.551999+00', 1023, 4095", i64::MAX),
    ] {
        assert_eq!(
            session.one::<i64>(&format!("SELECT snowflake_make({call})")),
            id
        );
    }
    assert_eq!(
        session.text("SELECT snowflake_make(NULL, 1, 1), snowflake_make(now(), 1, NULL)"),
        "|"
    );

    session.run("SELECT setseed(0.17)");
    for layout in [
        "default",
        "js53",
        "default worker_last=true",
        "epoch=1960-01-01 tick=10ms time=39 worker=16 sequence=8",
        "epoch=2020-01-01 tick=1s time=33 worker=0 sequence=30",
    ] {
        let agree = format!(
            "SELECT count(*) FILTER (WHERE snowflake_make(created_at + tick * 0.99, worker_id,
                                                          sequence, '{layout}') = id)
             FROM snowflake_layout('{layout}'),
                  LATERAL (SELECT (random() * 2 ^ (time_bits + worker_bits + sequence_bits - 10))::bigint * 1021
                           FROM generate_series(1, 100)) ids(id),
                  snowflake_decode(id, '{layout}')"
        );
        assert_eq!(session.one::<i64>(&agree), 100, "{layout}");
    }
}

fn snowflake_make_refuses_fields_that_do_not_fit(edition: Edition) {
    let site = Site::new(edition, edition.builder());
    let mut session = site.connect();
    for (call, cause) in [
        ("'2024-12-31 23:59:59.999999+00', 0, 0", "time"),
        ("'2094-09-07 15:47:35.552+00', 0, 0", "time"),
        ("'infinity', 0, 0", "time"),
        ("'-infinity', 0, 0", "time"),
        (
            "'infinity', 0, 0, 'epoch=2020-01-01 tick=1s time=63 worker=0 sequence=0'",
            "time",
        ),
        ("now(), 1024, 0", "worker ID"),
        ("now(), -1, 0", "worker ID"),
        ("now(), 4294967296, 0", "worker ID"),
        ("now(), 0, 4096", "sequence"),
        ("now(), 0, -9223372036854775808", "sequence"),
    ] {
        let error = session.error(&format!("SELECT snowflake_make({call})"), "22023");
        assert!(error.message().starts_with(cause), "{call}: {error}");
    }
    session.error("SELECT snowflake_make(now(), 0, 0, 'nonsense')", "22023");
}

fn uuid_time_reads_the_rfc_examples_and_can_be_indexed(edition: Edition) {
    let site = Site::new(edition, edition.builder());
    let mut session = site.connect();
    session.run(
        "CREATE TABLE t (id uuid, made timestamptz GENERATED ALWAYS AS (uuid_time(id)) STORED);
         CREATE INDEX ON t (uuid_time(id));
         INSERT INTO t VALUES ('C232AB00-9414-11EC-B3C8-9F6BDECED846'),
             ('1EC9414C-232A-6B00-B3C8-9F6BDECED846'), ('017F22E2-79B0-7CC3-98C4-DC0C0C07398F'),
             (uuid_v4()), (uuid_v5(uuid_namespace('dns'), 'a')), (NULL),
             ('00000000-0000-0000-0000-000000000000'), ('017F22E2-79B0-7CC3-18C4-DC0C0C07398F')",
    );
    assert_eq!(
        session.text("SELECT made, count(*) FROM t GROUP BY 1 ORDER BY 1"),
        "2022-02-22 19:22:22+00|3\n|5"
    );
    session.run("SET enable_seqscan = off");
    let plan = session.text("EXPLAIN SELECT * FROM t WHERE uuid_time(id) > '2022-01-01'");
    assert_contains(plan, &["Index Cond"]);
}

fn uuid_v7_of_a_moment_has_its_millisecond_and_74_random_bits(edition: Edition) {
    let site = Site::new(edition, edition.builder());
    let mut session = site.connect();
    for (moment, time) in [
        (
            "2022-02-22 19:22:22.123999+00",
            "2022-02-22 19:22:22.123+00",
        ),
        ("1970-01-01 00:00+00", "1970-01-01 00:00:00+00"),
        (
            "10889-08-02 05:31:50.655999+00",
            "10889-08-02 05:31:50.655+00",
        ),
    ] {
        let found = session.text(&format!(
            "SELECT version, created_at, count(DISTINCT id),
                    bit_count(bit_or(bits) # bit_and(bits))
             FROM (SELECT uuid_v7('{moment}') FROM generate_series(1, 200)) ids(id), uuid_decode(id),
                  CAST('x' || replace(id::text, '-', '') AS bit(128)) bits
             GROUP BY 1, 2"
        ));
        assert_eq!(found, format!("7|{time}|200|74"));
    }
    for moment in [
        "1969-12-31 23:59:59.9999+00",
        "10889-08-02 05:31:50.656+00",
        "infinity",
        "-infinity",
    ] {
        session.error(&format!("SELECT uuid_v7('{moment}')"), "22023");
    }
    // A future moment must not pull the generator's clock along.
    assert!(session.one::<bool>("SELECT uuid_time(uuid_v7()) < now() + interval '1 minute'"));
}

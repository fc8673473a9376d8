//! `ulid_time` and `id_identify`.

use support::{Edition, Sql, in_both_editions};

use crate::{ONE, app, start};

in_both_editions!(
    a_ulid_tells_its_time,
    an_id_is_read_as_people_paste_it,
    every_preset_is_tried_after_the_databases_own_layout,
    what_is_no_id_gives_no_row,
);

const ULID: &str = "01HZ8HH5002B7R4M9T6V1W5KCD";
const TWEET: &str = "1050118621198921728";

fn a_ulid_tells_its_time(edition: Edition) {
    let (_server, mut owner) = start(edition);
    owner
        .run("CREATE TABLE t (id text, at timestamptz GENERATED ALWAYS AS (ulid_time(id)) STORED)");
    for (ulid, time) in [
        (ULID, "2024-06-01 00:00:00+00"),
        (" 01fwhe4ydgfk1shh6w1g60eecf ", "2022-02-22 19:22:22+00"),
        (&"0".repeat(26), "1970-01-01 00:00:00+00"),
        ("7ZZZZZZZZZZZZZZZZZZZZZZZZZ", "10889-08-02 05:31:50.655+00"),
    ] {
        let found = owner.text(&format!(
            "SET timezone = 'America/Chicago'; INSERT INTO t VALUES ('{ulid}');
             RESET timezone; DELETE FROM t RETURNING at"
        ));
        assert_eq!(found, time);
    }
}

fn an_id_is_read_as_people_paste_it(edition: Edition) {
    let (server, _) = start(edition);
    let mut app = app(&server);
    let mut first = |id: &str| app.text(&format!("SELECT * FROM id_identify($${id}$$) LIMIT 1"));
    for form in [
        TWEET,
        " \"1050118621198921728\",\r\n",
        "\u{201c}1050118621198921728\u{201d}",
        "1,050,118,621,198,921,728",
        "1.050.118.621.198.921.728,00",
        "1'050'118'621'198'921'728",
        "1\u{202f}050\u{202f}118\u{202f}621\u{202f}198\u{202f}921\u{202f}728",
        "1050118621198921728n",
    ] {
        let tweet = "snowflake|twitter|2018-10-10 20:19:24.211+00|347";
        assert_eq!(first(form), tweet, "{form}");
    }
    let (own, rfc) = (
        "default|2025-01-01 00:00:01+00|7",
        "|2022-02-22 19:22:22+00|",
    );
    let june = "|2024-06-01 00:00:00+00|";
    for (form, kind, rest) in [
        ("4194332672", "snowflake", own),
        ("0000-003x-00w00", "snowflake", own),
        ("{017F22E2-79B0-7CC3-98C4-DC0C0C07398F}", "uuid", rfc),
        ("urn:uuid:c232ab00-9414-11ec-b3c8-9f6bdeced846", "uuid", rfc),
        ("919108f7-52d1-4320-9bac-f847db4148a8", "uuid", "||"),
        ("user_01fwhe4ydgfk1shh6w1g60eecf", "typeid", rfc),
        (&format!("'{ULID}'"), "ulid", june),
    ] {
        assert_eq!(first(form), format!("{kind}|{rest}"), "{form}");
    }
    let stored = format!("SELECT * FROM id_identify(uuid_from_ulid('{ULID}')::text)");
    assert_eq!(app.text(&stored), format!("ulid|{june}"));
}

fn every_preset_is_tried_after_the_databases_own_layout(edition: Edition) {
    let (_server, mut owner) = start(edition);
    let missed = owner.text(
        "SELECT count(*), string_agg(preset, ' ') FILTER (WHERE NOT EXISTS (
                    SELECT FROM id_identify(snowflake_at(at, preset)::text) WHERE (layout, created_at) = (preset, at)))
         FROM unnest('{default,js53,twitter,leaf,discord,instagram,sonyflake,sonyflake2,baidu,mastodon,pgedge}'::text[]) preset,
              snowflake_layout(preset) l, greatest(date_trunc('day', l.epoch) + '100 days', '2020-01-01') at",
    );
    assert_eq!(missed, "11|");
    let own: Vec<String> = owner.column("SELECT layout FROM id_identify(snowflake_next()::text)");
    assert_eq!(own[0], "default");
    assert!(own.len() > 1 && !own[1..].contains(&own[0]), "{own:?}");
}

fn what_is_no_id_gives_no_row(edition: Edition) {
    let (_server, mut owner) = start(edition);
    let found = owner.text(&format!(
        r"SELECT count(*), count(kind) FROM unnest(ARRAY[
              NULL, '', ' ', '42', '-{TWEET}', '-0000031001000', '9223372036854775808', '1.05012E+18', 'zürich', '\',
              '{ONE}', repeat('9', 900), repeat('1', 10000000), repeat('Z', 26), '7' || repeat('Z', 25),
              repeat('f', 32), repeat('0', 32)]) id
          LEFT JOIN id_identify(id) ON true"
    ));
    assert_eq!(found, "17|0");
}

//! Both editions give the same results and SQLSTATEs for random input, and have the same functions.
//!
//! `DISTID_SEED` picks other input.

use fastrand::Rng;
use support::{Client, Edition, Server, Sql};

const OUTCOME: &str = "
    CREATE FUNCTION outcome(call text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        result text;
    BEGIN
        EXECUTE format('SELECT (%s)::text', call) INTO result;
        RETURN coalesce(result, 'NULL');
    EXCEPTION WHEN OTHERS THEN
        RETURN 'ERROR ' || SQLSTATE;
    END $$";

/// One database of each edition.
struct Pair {
    sessions: [Client; 2],
    _server: Server,
}

impl Pair {
    fn new() -> Self {
        let (server, extension) = Edition::Extension.start();
        let portable = Edition::Portable.create_database(&server, "portable");
        Self {
            sessions: [extension, portable],
            _server: server,
        }
    }
}

/// Asserts that each call has one outcome in both, and returns how many are refused.
#[track_caller]
fn assert_alike(calls: &[String]) -> usize {
    let mut pair = Pair::new();
    let [extension, portable] = pair.sessions.each_mut().map(|session| {
        session.run(OUTCOME);
        session.run("SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'SQL, DMY'");
        let rows = session.query("SELECT outcome(unnest($1::text[]))", &[&calls]);
        let outcomes = rows.unwrap().into_iter().map(|row| row.get(0));
        outcomes.collect::<Vec<String>>()
    });
    let differences: Vec<_> = (calls.iter().zip(&extension).zip(&portable))
        .filter(|((_, extension), portable)| extension != portable)
        .map(|((call, extension), portable)| format!("{call}\n  {extension}\n  {portable}"))
        .take(20)
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    let refused = portable.iter().filter(|it| *it == "ERROR 22023").count();
    let failed = portable.iter().filter(|it| it.starts_with("ERROR")).count();
    assert_eq!(failed, refused, "only 22023 may come up");
    refused
}

/// Asserts that `count` calls from `make` have one outcome in both, and that many work and many fail.
#[track_caller]
fn compare(count: usize, mut make: impl FnMut(&mut Rng) -> String) {
    let seed = std::env::var("DISTID_SEED").map_or(14, |seed| seed.parse().expect("a number"));
    let mut random = Rng::with_seed(seed);
    let calls: Vec<_> = (0..count).map(|_| make(&mut random)).collect();
    let refused = assert_alike(&calls);
    assert!(
        refused > count / 50 && refused < count * 4 / 5,
        "{refused} of {count} are refused"
    );
}

fn pick(random: &mut Rng, choices: &str) -> String {
    let choices: Vec<_> = choices.split('|').collect();
    choices[random.usize(..choices.len())].to_owned()
}

/// A number of any size, now and then negative or at an end of its range.
fn id(random: &mut Rng) -> String {
    let id = match random.u8(..20) {
        0 => -1 - (random.i64(0..) >> random.u32(..63)),
        1 => i64::MAX >> random.u32(..64),
        2..10 => random.i64(0..),
        _ => random.i64(0..) >> random.u32(..63),
    };
    format!("'{id}'::bigint")
}

fn moment(random: &mut Rng) -> String {
    let ends = "infinity|-infinity|4714-11-24 00:00+00 BC|294276-12-31 23:59:59.999999+00|epoch";
    let (days, microseconds) = match random.u8(..10) {
        0 => return format!("timestamptz '{}'", pick(random, ends)),
        1 => (random.i32(-2_000_000..100_000_000), random.i64(..) % 1000),
        2..5 => (random.i32(0..50_000), random.i64(0..86_400) * 1_000_000),
        _ => (random.i32(0..50_000), random.i64(0..86_400_000_000)),
    };
    format!("timestamptz 'epoch' + {days} * interval '24 h' + interval '{microseconds} us'")
}

fn epoch(random: &mut Rng) -> String {
    let year = match random.u8(..10) {
        0 => pick(random, "0000|0001|0999|1582|1900|9999|24"),
        _ => random.u16(1965..2110).to_string(),
    };
    let (month, day) = (random.usize(1..=13), random.u8(1..=31));
    let names = "January February March April May June July August September October November December Smarch";
    let name = names.split(' ').nth(month - 1).unwrap();
    let name = if random.bool() { name } else { &name[..3] };
    let time = pick(
        random,
        "|||T08|T0830|T083015| 08:30| 23:59:59|T23:59:60|T24:00| 8:30|T01:02:03.4|T01:02:03.045|T00:00:00.0001",
    );
    let zone = pick(random, "|||||Z| UTC|+08|-0530| +05:45|-25:00|+26| PST");
    match random.u8(..14) {
        0 => (random.i64(..) >> random.u32(..64)).to_string(),
        1 => random.i64(0..2_000_000_000_000).to_string(),
        2 => format!(
            "{year}{}",
            pick(random, "|01|13|0229|1231|01312359|01312460|0131080059")
        ),
        3 => format!("{year}{month:02}{day:02}{time}{zone}"),
        4 => format!("{year}/{month}/{day}{time}{zone}"),
        5 => format!("{year}.{month:02}.{day}{time}{zone}"),
        6 => format!("{year}-{month}-{day}{time}{zone}"),
        7 => format!("{day} {name} {year}{time}{zone}"),
        8 => format!("{name} {day}, {year}{time}{zone}"),
        9 => format!("{day:02}-{name}-{year}{time}{zone}"),
        10 => format!("{day:02}/{month:02}/{year}"),
        _ => format!("{year}-{month:02}-{day:02}{time}{zone}"),
    }
}

/// A layout as somebody might type it, right or wrong.
fn layout(random: &mut Rng) -> String {
    let presets =
        "|||default|js53|twitter|leaf|discord|instagram|sonyflake|sonyflake2|baidu|mastodon|pgedge";
    let time = random.u32(0..=63);
    let worker = random.u32(0..=(63 - time).min(31));
    let mut pairs = vec![
        format!("epoch={}", epoch(random)),
        format!("tick={}", pick(random, "1ms|10ms|100 ms|1s|1000ms|1 s|5ms")),
        format!("datacenter={}", random.u32(..=worker + 1)),
        format!("worker_last={}", pick(random, "true|false|true|false|on")),
        format!(
            "time={time} worker=+{worker} sequence=0{}",
            random.u32(..=(64 - time - worker).min(31))
        ),
    ];
    if random.u8(..8) == 0 {
        pairs.push(pick(
            random,
            "worker=3|worker=5|time=40|colour=red|=|tick|time=|worker=1.5",
        ));
    }
    pairs.retain(|_| random.u8(..5) < 2);
    random.shuffle(&mut pairs);
    pairs.insert(0, pick(random, presets));
    let text = pairs.join(&pick(random, " | |, |\t|\r\n|\u{a0}"));
    match random.u8(..6) {
        0 => text.to_uppercase(),
        1 => text.replace('=', " = "),
        _ => text,
    }
}

#[test]
fn layouts_in_any_spelling() {
    compare(3000, |random| match random.bool() {
        true => format!("snowflake_layout('{}')", layout(random)),
        false => format!("snowflake_layout('epoch={}')", epoch(random)),
    });
}

#[test]
fn rare_spellings_of_a_layout() {
    let mut pair = Pair::new();
    for session in &mut pair.sessions {
        for epoch in [
            "+002024-01-31",
            "2024 -01 -31",
            "31-Jan- 2024",
            "2024-01-31 05:53:28+05:53:28",
            "20240130T180632-055327.5",
        ] {
            let sql = format!("SELECT epoch FROM snowflake_layout('epoch={epoch}')");
            assert_eq!(session.text(&sql), "2024-01-31 00:00:00+00", "{epoch}");
        }
        // The Kelvin sign's lower case is k.
        for layout in ["epoch=+2024-1-31", "epoch=31 Jan +2024", "wor\u{212a}er=3"] {
            session.error(&format!("SELECT snowflake_layout('{layout}')"), "22023");
        }
    }
}

#[test]
fn snowflakes_under_any_layout() {
    compare(4000, |random| {
        let layout = match random.u8(..8) {
            0 => String::new(),
            _ => format!(", '{}'", layout(random)),
        };
        match pick(random, "decode|time|worker|at|make").as_str() {
            "at" => format!("snowflake_at({}{layout})", moment(random)),
            "make" => {
                let [worker, sequence] =
                    [(); 2].map(|()| random.i64(-1..70_000) >> random.u8(..18));
                format!(
                    "snowflake_make({}, {worker}, {sequence}{layout})",
                    moment(random)
                )
            }
            reader => format!("snowflake_{reader}({}{layout})", id(random)),
        }
    });
}

#[test]
fn text_forms() {
    compare(2000, |random| {
        let mut form = pick(random, "0|1|7|8|o|I|l|Z| 0|\n3");
        for _ in 0..12 {
            match random.u8(..60) {
                0 => form += &pick(random, "|00|u| |é|="),
                1..6 => form += "-5",
                _ => form.push(random.alphanumeric()),
            }
        }
        match random.u8(..3) {
            0 => format!("snowflake_to_text({})", id(random)),
            _ => format!(
                "snowflake_from_text('{form}{}')",
                pick(random, "|| |\r\n|-")
            ),
        }
    });
}

#[test]
fn uuids() {
    compare(2000, |random| {
        let uuid = format!("'{:032x}'::uuid", random.u128(..));
        let length = random.usize(..140);
        let name: String = (0..length)
            .map(|_| pick(random, "a|Z|0| |é|订|🦀"))
            .collect();
        match random.u8(..8) {
            0 => format!("uuid_v3({uuid}, '{name}')"),
            1 => format!("uuid_v5({uuid}, '{name}')"),
            2 => format!("uuid_v7_at({})", moment(random)),
            3 => format!(
                "uuid_namespace('{}')",
                pick(random, "dns| URL|Oid\n|x500|X.500|uri||d ns")
            ),
            _ => format!("uuid_decode({uuid}), uuid_time({uuid})"),
        }
    });
}

#[test]
#[ignore = "make fuzz runs it"]
fn fuzzers_corpus() {
    let corpus = std::env::var("DISTID_CORPUS").expect("DISTID_CORPUS names a directory");
    let mut calls = Vec::new();
    for file in std::fs::read_dir(corpus).unwrap() {
        let input = std::fs::read(file.unwrap().path()).unwrap();
        let input = String::from_utf8_lossy(&input).replace('\0', "");
        for text in input.replace('\'', "''").splitn(2, '|') {
            let parsers = "snowflake_layout snowflake_from_text uuid_from_typeid uuid_from_ulid uuid_namespace";
            calls.extend(parsers.split(' ').map(|name| format!("{name}('{text}')")));
            calls.push(format!("snowflake_layout('epoch={text}')"));
        }
    }
    assert!(assert_alike(&calls) < calls.len(), "no input is valid");
}

#[test]
fn names_are_hashed_in_utf8_under_any_encoding() {
    let server = Edition::Extension.builder().start();
    for encoding in ["LATIN1", "SQL_ASCII", "EUC_JP"] {
        let [extension, portable] = [Edition::Extension, Edition::Portable].map(|edition| {
            let mut session =
                server.create_empty_database(&format!("{edition:?} {encoding}"), encoding);
            edition.install(&mut session);
            session.text(
                "SELECT uuid_v3(n, '§ 5'), uuid_v5(n, '§ 5'), layout
                 FROM uuid_namespace(' DNS ') n, snowflake_layout(' Twitter, tick = 10ms')",
            )
        });
        assert_eq!(extension, portable, "{encoding}");
    }
}

#[test]
fn public_functions_and_views_have_the_same_signatures_and_rights() {
    // Some portable functions give NULL for NULL without being STRICT, which would keep them from being inlined.
    let catalog = "
        SELECT concat_ws(' ', proname, pg_get_function_arguments(oid), pg_get_function_result(oid),
                   prokind, provolatile, proisstrict OR provolatile = 's' AND proname ~ '^snowflake_' OR proname = 'segment_next',
                   has_function_privilege('app', oid, 'EXECUTE'),
                   has_function_privilege('pg_monitor', oid, 'EXECUTE'))
        FROM pg_proc WHERE pronamespace = 'public'::regnamespace
        UNION ALL
        SELECT concat_ws(' ', relname, array_agg((attname, atttypid::regtype) ORDER BY attnum),
                   has_table_privilege('app', c.oid, 'SELECT'), has_table_privilege('pg_monitor', c.oid, 'SELECT'))
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE relnamespace = 'public'::regnamespace GROUP BY c.oid";
    let mut pair = Pair::new();
    let [extension, portable] = pair
        .sessions
        .each_mut()
        .map(|it| it.column::<String>(catalog));
    let only_in = |these: &[String], those: &[String]| {
        let extra = these.iter().filter(|line| !those.contains(line));
        let mut names: Vec<_> = extra.map(|line| line.split(' ').next().unwrap()).collect();
        names.sort_unstable();
        names.join(" ")
    };
    assert_eq!(
        only_in(&extension, &portable),
        "coordinator_status snowflake_backends worker_leases"
    );
    assert_eq!(only_in(&portable, &extension), "distid_configure");

    let uncommented = "SELECT pg_describe_object(classid, objid, 0) FROM distid_state.members()
                       WHERE objid NOT IN (SELECT objoid FROM pg_description)";
    assert_eq!(pair.sessions[1].text(uncommented), "");
}

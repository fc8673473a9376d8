//! No argument is so large that it restarts a server that is short of memory.

use support::{Client, Server, Sql, assert_contains};

const MEGABYTE: u64 = 1 << 20;

/// 16 MB in WIN1252, and three times that in UTF-8.
const EUROS: &str = "repeat(repeat('€', 1024), 16384)";
/// 16 MB that read as a list of numbers.
const NUMBERS: &str = "repeat(repeat('1,', 512), 16384)";

/// Room for the argument and no copy, for one copy, and for PostgreSQL's own conversion to UTF-8
/// but no copy of that.
const CAPS_MB: [u64; 3] = [28, 44, 100];

/// A call of each of distid's C functions for each text or bytea argument, with `large` in its place.
fn calls(session: &mut Client, large: &str) -> Vec<String> {
    session.column(&format!(
        "SELECT format('SELECT count(*) FROM %s(%s)',
                       p.pronamespace::regnamespace || '.' || p.proname, string_agg(
                    CASE WHEN a.place = target.place THEN $large${large}$large$
                         WHEN a.type = 'uuid'::regtype THEN 'gen_random_uuid()'
                         WHEN a.type = 'timestamptz'::regtype THEN 'now()'
                         WHEN a.type = 'text'::regtype THEN '''order'''
                         ELSE '''1''' END || '::' || a.type::regtype, ', ' ORDER BY a.place))
         FROM pg_proc AS p,
              unnest(p.proargtypes::oid[]) WITH ORDINALITY AS target (type, place),
              unnest(p.proargtypes::oid[]) WITH ORDINALITY AS a (type, place)
         WHERE p.probin LIKE '%distid' AND target.type IN ('text'::regtype, 'bytea'::regtype)
         GROUP BY p.oid, target.place"
    ))
}

/// Runs each statement under each cap. It may fail, but its backend must live on.
fn assert_survives(server: &Server, database: &str, statements: &[String]) {
    for cap in CAPS_MB {
        let mut session = server.connect_to(database);
        session.run("SELECT uuid_v7(), snowflake_next(), segment_next('order')");
        server.cap_memory(session.pid(), cap * MEGABYTE);
        for statement in statements {
            if let Err(error) = session.batch_execute(statement) {
                let code = error.code().map_or("XX000", |code| code.code());
                assert_ne!(code, "XX000", "{statement} with {cap} MB: {error:?}");
            }
        }
        session.run("SELECT snowflake_next()");
    }
    assert!(!server.log().contains("terminated by signal"));
}

fn start(encoding: &str) -> (Server, Client) {
    let server = Server::builder().no_extension().start();
    let mut session = server.create_encoded_database("shop", encoding);
    session.run("SELECT segment_create('order')");
    (server, session)
}

#[test]
fn large_text_for_any_function_does_not_restart_the_server() {
    let (server, mut session) = start("WIN1252");
    let mut statements = calls(&mut session, EUROS);
    assert_contains(statements.concat(), &["uuid_v5(", "segment_next("]);
    statements.push(format!("SELECT segment_create({EUROS})"));
    statements.push(format!("SELECT segment_drop({EUROS})"));
    assert_survives(&server, "shop", &statements);
}

#[test]
fn large_value_for_a_setting_does_not_restart_the_server() {
    let (server, _) = start("WIN1252");
    let statements = ["worker_id", "shard_ids"].map(|name| {
        [EUROS, NUMBERS].map(|large| {
            format!(
                "SELECT FROM set_config('distid.{name}', {large}, true); SELECT snowflake_next()"
            )
        })
    });
    assert_survives(&server, "shop", &statements.concat());
}

#[test]
fn long_name_has_the_same_uuid_in_every_encoding() {
    let server = Server::new();
    // An odd length, so that pieces of any round size end inside a character.
    let name = "'x' || repeat('订单a', 100001)";
    let uuids = format!(
        "SELECT uuid_v3(uuid_namespace('dns'), {name}), uuid_v5(uuid_namespace('dns'), {name})"
    );
    let mut chinese = server.create_encoded_database("chinese", "EUC_CN");
    assert_eq!(chinese.text(&uuids), server.connect().text(&uuids));
}

//! Until a session loads distid, PostgreSQL lets any role set `distid.*` as a placeholder. Such a
//! value never takes effect, and never hides the server's.

use support::postgres::NoTls;
use support::{Builder, Client, Pending, Server, Sql, scratch_dir};

use crate::{BEHIND, on_time};

const NEXT: &str = "SELECT snowflake_next()";
const AS_SUPERUSER: &str = "CREATE FUNCTION as_superuser() RETURNS void SECURITY DEFINER
                            LANGUAGE plpgsql AS $$ BEGIN PERFORM uuid_v4(); END $$";

fn start(builder: Builder) -> Server {
    let server = builder.no_preload().start();
    let mut admin = server.connect();
    admin.run("CREATE ROLE app LOGIN; SELECT segment_create('order'), segment_create('other')");
    admin.run(AS_SUPERUSER);
    server
}

/// The ways in which a plain role can have set a placeholder when the library is loaded.
#[derive(Clone, Copy, Debug)]
enum Way {
    Set,
    SetLocal,
    SetThenLoadAsSuperuser,
    AtLogin,
    AtLoginThenReset,
}

const WAYS: [Way; 5] = [
    Way::Set,
    Way::SetLocal,
    Way::SetThenLoadAsSuperuser,
    Way::AtLogin,
    Way::AtLoginThenReset,
];

fn session(server: &Server, way: Way, settings: &[(&str, &str)]) -> Client {
    let each = |form: fn(&str, &str) -> String| -> String {
        settings
            .iter()
            .map(|(name, value)| form(name, value))
            .collect()
    };
    let set = each(|name, value| format!("SET distid.{name} = '{value}';"));
    let local = each(|name, value| format!("SET LOCAL distid.{name} = '{value}';"));
    let options = each(|name, value| format!("-c distid.{name}={value} "));
    let (options, script) = match way {
        Way::Set => ("", set),
        Way::SetLocal => ("", format!("BEGIN; {local}")),
        Way::SetThenLoadAsSuperuser => ("", format!("{set} SELECT as_superuser()")),
        Way::AtLogin => (&*options, String::new()),
        Way::AtLoginThenReset => (&*options, "SELECT uuid_v4(); RESET ALL".to_owned()),
    };
    let mut config = server.config("postgres", "app");
    let mut session = config.options(options).connect(NoTls).unwrap();
    session.run(&script);
    session
}

#[test]
fn worker_and_shard_ids_stay_the_servers_or_the_databases() {
    let server = start(Server::builder().set("distid.shard_ids", 100));
    let stamps = "SELECT snowflake_worker(snowflake_next()), snowflake_worker(snowflake_next(100))";
    for (change, expected) in [
        ("", "7|100"),
        ("ALTER DATABASE postgres SET distid.worker_id = 8", "8|100"),
    ] {
        server.connect().run(change);
        let placeholders = [("worker_id", "9"), ("shard_ids", "101")];
        let mut sessions = WAYS.map(|way| (way, session(&server, way, &placeholders)));
        // Sessions look their IDs up again twice a second.
        for pause in [0.0, 0.6] {
            server.connect().run(&format!("SELECT pg_sleep({pause})"));
            for (way, session) in &mut sessions {
                assert_eq!(session.text(stamps), expected, "{way:?}");
            }
        }
        for (_, session) in &mut sessions {
            session.error("SELECT snowflake_next(101)", "22023");
        }
    }
}

#[test]
fn server_without_a_worker_id_gets_none_that_way() {
    let server = start(Server::builder().unset("distid.worker_id"));
    for way in WAYS {
        session(&server, way, &[("worker_id", "9")]).error(NEXT, "55000");
    }
}

#[test]
fn first_use_takes_no_restart_only_setting_from_its_session() {
    let builder = Server::builder().set("distid.layout", "twitter");
    let server = start(builder.set("distid.uuid_node", "08:00:2b:01:02:03"));
    let placeholders = [
        ("layout", "js53"),
        ("uuid_node", "08:00:2b:04:05:06"),
        ("max_live_tags", "1"),
    ];
    for way in WAYS {
        server.restart();
        let mut session = session(&server, way, &placeholders);
        let layout = "SELECT layout FROM snowflake_layout()";
        assert_eq!(session.text(layout), "twitter", "{way:?}");
        let node = "SELECT node FROM uuid_decode(uuid_v1())";
        assert_eq!(session.text(node), "08:00:2b:01:02:03", "{way:?}");
        let in_turn =
            "SELECT segment_next('order'), segment_next('other') FROM generate_series(1, 2)";
        let numbers = session.column::<i64>(in_turn);
        assert_eq!(numbers[1], numbers[0] + 1, "{way:?}");
        session.run(NEXT);
        assert_eq!(session.text(layout), "twitter", "{way:?}");
    }
}

#[test]
fn clock_rule_stays_the_servers() {
    let server = start(on_time());
    server.connect().run(NEXT);
    server.set_clock(BEHIND);
    for way in WAYS {
        session(&server, way, &[("max_lead", "0")]).run(NEXT);
    }
    server.unset("distid.max_lead");
    for way in WAYS {
        let mut session = session(&server, way, &[("max_lead", "1h"), ("max_wait", "1h")]);
        session.run("SET statement_timeout = '10s'");
        session.error(NEXT, "58000");
    }
}

#[test]
fn wait_for_the_standby_cannot_be_turned_off() {
    let server = start(Server::builder());
    server.require_absent_standby();
    for way in WAYS {
        let session = session(&server, way, &[("wait_for_standby", "off")]);
        let call = Pending::waiting(&server, session, NEXT, "Extension");
        let cancel = format!("SELECT pg_cancel_backend({})", call.pid);
        server.connect().run(&cancel);
        call.fails("57014");
    }
}

#[test]
fn coordinator_stays_the_servers() {
    let coordinator = Server::new();
    coordinator.connect().run("SELECT segment_create('shared')");
    let server = start(
        Server::builder()
            .worker_id("auto")
            .set("distid.coordinator", coordinator.conninfo("postgres"))
            .set("distid.auto_pool", "600-699")
            .set("distid.max_wait", "60s"),
    );
    server
        .connect()
        .run("SELECT segment_create('shared', global => true)");
    let nowhere = format!("host={}/nowhere", server.dir().display());
    let placeholders = [
        ("coordinator", &*nowhere),
        ("auto_pool", "900"),
        ("lease_time", "1s"),
        ("max_wait", "0"),
    ];
    let both = "SELECT snowflake_worker(snowflake_next()) / 100, segment_next('shared') > 0";
    for way in WAYS {
        server.restart();
        assert_eq!(
            session(&server, way, &placeholders).text(both),
            "6|t",
            "{way:?}"
        );
        let long = "SELECT lease_until > now() + interval '5 min' FROM coordinator_status";
        assert!(server.connect().one::<bool>(long), "{way:?}");
    }
}

#[test]
fn global_tags_stay_forbidden_where_the_database_forbids_them() {
    let nowhere = scratch_dir();
    let server = Server::builder()
        .no_preload()
        .no_extension()
        .set(
            "distid.coordinator",
            format!("host={}", nowhere.path().display()),
        )
        .set("distid.allow_global_tags", "on")
        .set("distid.max_wait", "100ms")
        .start();
    server.connect().run(
        "CREATE ROLE app LOGIN;
         ALTER DATABASE postgres OWNER TO app;
         ALTER DATABASE postgres SET distid.allow_global_tags = off",
    );
    let mut owner = server.connect_as("postgres", "app");
    owner.run("CREATE EXTENSION distid; SELECT segment_create('shared', global => true)");
    server.connect().run(AS_SUPERUSER);
    for way in WAYS {
        let mut session = session(&server, way, &[("allow_global_tags", "on")]);
        session.error("SELECT segment_advance('shared', 1000000)", "42501");
    }
}

#[test]
fn plain_role_can_store_no_placeholder() {
    let server = start(Server::builder());
    server.connect().run("ALTER DATABASE postgres OWNER TO app");
    let mut app = server.connect_as("postgres", "app");
    for statement in [
        "ALTER ROLE app SET distid.worker_id = 9",
        "ALTER DATABASE postgres SET distid.worker_id = 9",
        "CREATE FUNCTION mine() RETURNS int SET distid.worker_id = 9 RETURN 1",
    ] {
        app.pg_error(statement, "42501");
    }
}

#[test]
fn displaced_layout_is_not_taken_for_the_default_while_a_file_has_an_error() {
    let server = start(Server::builder().set("distid.layout", "twitter"));
    let path = server.data_dir().join("postgresql.conf");
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::write(path, text + "work_mem = 'unclosed\n").unwrap();
    session(&server, Way::AtLogin, &[("layout", "x")]).error(NEXT, "55000");
    let mut admin = server.connect();
    admin.run(NEXT);
    assert_eq!(admin.text("SELECT layout FROM snowflake_status"), "twitter");
}

#[test]
fn library_loaded_in_a_parallel_plan_keeps_the_sessions_settings() {
    let server = start(Server::builder().set("max_parallel_workers", 0));
    server.connect().run(
        "CREATE FUNCTION wrapped() RETURNS uuid PARALLEL SAFE LANGUAGE plpgsql
         AS $$ BEGIN RETURN uuid_v4(); END $$",
    );
    let force = match server.version() {
        15 => "force_parallel_mode",
        _ => "debug_parallel_query",
    };
    let mut admin = server.connect();
    admin.run(&format!("SET distid.worker_id = 33; SET {force} = on"));
    admin.run("SELECT wrapped()");
    assert_eq!(
        admin.text("SELECT snowflake_worker(snowflake_next())"),
        "33"
    );
}

#[test]
fn every_setting_and_placeholder_is_still_found_once_ours_have_joined_them() {
    let server = Server::builder().no_preload().start();
    let mut session = server.connect();
    let names = "unnest('{Distia.x, distid_a.x, distidé.x, DISTIE.x, é.x, zz.x}'::text[]) name";
    session.run(&format!(
        "SELECT set_config(name, name, false) FROM {names}"
    ));
    session.run("SET distid.max_wait = 77; LOAD 'distid'");
    let lost = format!(
        "SELECT name FROM {names} WHERE current_setting(name, true) IS DISTINCT FROM name
         UNION SELECT name FROM pg_settings WHERE current_setting(name, true) IS NULL"
    );
    assert_eq!(session.text(&lost), "");
    let ours = "SELECT current_setting('distid.max_wait'), current_setting('DISTID.MAX_LEAD')";
    assert_eq!(session.text(ours), "77ms|1s");
}

//! `examples/prometheus`, with the real exporter and `promtool`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};
use support::*;

use crate::shop::*;

fn example(name: &str) -> PathBuf {
    repository().join("examples/prometheus").join(name)
}

struct Exporter(Child);

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Our samples, as a new exporter gives them for these databases: it would cache them for a minute.
fn scrape(server: &Server, databases: &[&str]) -> Vec<String> {
    let port = Port::reserve();
    let address = format!("127.0.0.1:{}", port.number);
    let source = |name: &&str| format!("{} user=monitor sslmode=disable", server.conninfo(name));
    let sources: Vec<_> = databases.iter().map(source).collect();
    let exporter = unprivileged("prometheus-postgres-exporter", server.dir())
        .env("DATA_SOURCE_NAME", sources.join(","))
        .args(["--web.listen-address", &address])
        .args(["--disable-default-metrics", "--disable-settings-metrics"])
        .args(["--no-collector.database", "--no-collector.bgwriter"])
        .arg("--extend.query-path=queries.yaml")
        .spawn();
    let _exporter = Exporter(exporter.expect("run prometheus-postgres-exporter"));

    let mut stream = eventually_some("the exporter listens", || TcpStream::connect(&address).ok());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.0 200"), "{response}");

    let ours: Vec<_> = (response.lines().filter(|line| line.contains("distid_"))).collect();
    let mut lint = Command::new("promtool");
    lint.args(["check", "metrics"]);
    lint.input(&(ours.join("\n") + "\n")).succeeds();
    let samples = ours.into_iter().filter(|line| !line.starts_with('#'));
    samples.map(Into::into).collect()
}

/// The value of the one sample that has all these parts.
#[track_caller]
fn value(samples: &[String], parts: &[&str]) -> f64 {
    let matches = |sample: &&String| parts.iter().all(|part| sample.contains(part));
    let found: Vec<_> = samples.iter().filter(matches).collect();
    assert_eq!(found.len(), 1, "{parts:?} in {samples:#?}");
    found[0].rsplit_once(' ').unwrap().1.parse().unwrap()
}

/// A series with a sample every minute, in promtool's notation.
fn series(name: &str, values: &str) -> Value {
    json!({"series": name, "values": values})
}

/// The samples, as if they had stood for five hours.
fn steady(samples: &[String]) -> Vec<Value> {
    let pairs = samples.iter().map(|it| it.rsplit_once(' ').unwrap());
    let numbers = pairs.filter(|(_, value)| *value != "NaN");
    let repeat = |value: &str| format!("{}+0x300", value.parse::<f64>().unwrap());
    let repeated = numbers.map(|(name, value)| series(name, &repeat(value)));
    repeated.collect()
}

/// Asserts that just these alerts fire after five hours.
#[track_caller]
fn assert_firing(input: &[Value], alerts: &[&str]) {
    let sample = |name| json!({"labels": format!("{{alertname=\"{name}\"}}"), "value": 1});
    let test = json!({
        "rule_files": [example("alerts.yaml")],
        "tests": [{
            "interval": "1m",
            "input_series": input,
            "promql_expr_test": [{
                "expr": "group by (alertname) (ALERTS{alertstate=\"firing\"})",
                "eval_time": "5h",
                "exp_samples": alerts.iter().map(sample).collect::<Vec<_>>(),
            }],
        }],
    });
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("test.json");
    fs::write(&file, test.to_string()).unwrap();
    let mut promtool = Command::new("promtool");
    promtool.args(["test", "rules"]).arg(file).succeeds();
}

fn the_exporter_reports_to_pg_monitor_and_the_rules_fire(edition: Edition) {
    let (server, mut owner) = shop_of(edition, edition.builder());
    fs::copy(example("queries.yaml"), server.dir().join("queries.yaml")).unwrap();
    edition.create_database(&server, "other");
    owner.run(
        r#"CREATE TABLE orders (id serial PRIMARY KEY);
           INSERT INTO orders SELECT generate_series(1, 100); SELECT setval('orders_id_seq', 100); ANALYZE orders;
           CREATE TABLE unused (id serial); CREATE TABLE "Odd ""name" (id smallserial);
           INSERT INTO "Odd ""name" DEFAULT VALUES"#,
    );
    let healthy = scrape(&server, &[DATABASE, "other"]);
    assert_eq!(value(&healthy, &["findings", "\"shop\""]), 0.0);
    assert_eq!(value(&healthy, &["findings", "\"other\""]), 0.0);
    assert_eq!(value(&healthy, &["left", "orders"]), 2_147_483_547.0);
    assert_eq!(value(&healthy, &["left", "Odd"]), 32_766.0);
    assert_firing(&steady(&healthy), &[]);

    // Two findings have one subject and one severity.
    owner.run(
        "SELECT setval('orders_id_seq', 2147483647);
         CREATE TABLE tickets (id bigint DEFAULT segment_next('missing') + segment_next('gone'))",
    );
    let first =
        "SELECT statement FROM key_widening_plan('orders', 'id', batch => 1, pause => '10s')
                 WHERE statement IS NOT NULL ORDER BY step LIMIT 1";
    let copy = Pending::start(server.connect_as(DATABASE, OWNER), &owner.text(first));
    owner.wait_until("SELECT rows_done > 0 FROM key_widening_progress()");
    owner.run(&format!("SELECT pg_cancel_backend({})", copy.pid));
    copy.fails("57014");
    owner.wait_until("SELECT phase = 'stopped' FROM key_widening_progress()");
    owner.run("DELETE FROM orders WHERE id > 93");

    let ill = scrape(&server, &[DATABASE]);
    assert_eq!(value(&ill, &["findings", "error", "tickets"]), 2.0);
    assert_eq!(value(&ill, &["used_ratio", "orders"]), 1.0);
    assert_eq!(value(&ill, &["backlog_rows", "orders", "stopped"]), 7.0);
    let done: i64 = owner.one("SELECT rows_done FROM key_widening_progress()");
    assert_eq!(value(&ill, &["rows_done", "orders"]), done as f64);
    let alerts = [
        "DistidError",
        "DistidWarning",
        "DistidKeyHalfUsed",
        "DistidWideningStalls",
    ];
    assert_firing(&steady(&ill), &alerts);
}
in_both_editions!(the_exporter_reports_to_pg_monitor_and_the_rules_fire);

#[test]
fn rules_foresee_a_full_key_and_notice_a_check_that_is_gone() {
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "rules", "--lint-fatal"]);
    promtool.arg(example("alerts.yaml")).succeeds();

    let check = |database: &str, values| {
        let name = format!("distid_check_findings{{datname=\"{database}\",severity=\"none\"}}");
        series(&name, values)
    };
    let beside_a_check = |other| [check("shop", "0+0x300"), other];
    // 30 days are 43,200 minutes.
    let key = |values| beside_a_check(series("distid_key_numbers_left", values));
    assert_firing(&key("1000000-20x300"), &[]);
    assert_firing(&key("1000000-25x300"), &["DistidKeyRunsOutSoon"]);

    let copying = "distid_widening_backlog_rows{phase=\"copying rows\"}";
    assert_firing(&beside_a_check(series(copying, "0+5x300")), &[]);

    assert_firing(&[], &["DistidNotChecked"]);
    let gone = check("other", "0+0x60");
    assert_firing(&beside_a_check(gone), &["DistidNotChecked"]);
}

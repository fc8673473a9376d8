//! Global tags on every node.

use support::{APP, DATABASE, Sql, assert_contains};

use crate::cluster::{Cluster, owner};

const DISTRIBUTE: &str = "SELECT segment_distribute()";
const TAGS: &str =
    "SELECT tag, global, start, step, stride, max_id, description FROM segment_status ORDER BY 1";

#[test]
fn settings_rights_and_drops_reach_every_worker_and_a_later_one() {
    let mut cluster = Cluster::with_hub(1);
    cluster.create_orders();
    let (mut session, draw) = (cluster.owner(), "SELECT segment_next('order')");
    let app = |node: &support::Server| node.connect_as(DATABASE, APP);
    app(&cluster.workers[0]).run(draw);
    session.run(
        r#"SELECT segment_create('It''s "odd" \', 5, 10, 2, 99, global => true, description => 'a');
           SELECT segment_alter('order', step => 50, description => 'Orders');
           SELECT segment_revoke('order', 'public')"#,
    );
    cluster.add_worker();
    let missing = owner(&cluster.workers[1]).error(draw, "42704");
    assert_contains(missing, &["segment_distribute()"]);

    session.run(DISTRIBUTE);
    for worker in &cluster.workers {
        assert_eq!(owner(worker).text(TAGS), session.text(TAGS));
        app(worker).error(draw, "42501");
    }

    // With nothing to change, a call skips no number.
    let mut on_worker = owner(&cluster.workers[0]);
    let before: i64 = on_worker.one(draw);
    session.run(DISTRIBUTE);
    assert_eq!(on_worker.one::<i64>(draw), before + 1);

    session.run(r#"SELECT segment_drop('It''s "odd" \'), segment_grant('order', 'app')"#);
    session.run(DISTRIBUTE);
    for worker in &cluster.workers {
        assert_eq!(owner(worker).text(TAGS), "order|t|1|50|1||Orders");
        app(worker).run(draw);
    }
    app(&cluster.coordinator).pg_error(DISTRIBUTE, "42501");
    on_worker.error(DISTRIBUTE, "55000");
    session.error(&format!("BEGIN READ ONLY; {DISTRIBUTE}"), "25006");
}

#[test]
fn a_local_tag_or_an_absent_worker_is_reported() {
    let cluster = Cluster::with_hub(1);
    let (mut session, worker) = (cluster.owner(), &cluster.workers[0]);
    session.run(
        "SELECT segment_create('ticket');
         CREATE TABLE tickets (shop int, number bigint DEFAULT segment_next('ticket'));
         SELECT create_distributed_table('tickets', 'shop')",
    );
    let check = "SELECT * FROM distid_check()";
    assert_contains(session.text(check), &["tickets.number", "not global"]);

    owner(worker).run("SELECT segment_create('ticket')");
    let refusal = owner(worker).error("SELECT segment_next('ticket')", "55000");
    assert_contains(refusal, &["not global"]);
    assert_contains(owner(worker).text(check), &["error|tag 'ticket'"]);
    session.run("SELECT segment_next('ticket')");

    // A node with a worker ID of its own may have a series of its own, as in 0.1.0.
    worker.set("distid.worker_id", "7");
    owner(worker).run("SELECT segment_next('ticket')");
    assert_contains(owner(worker).text(check), &["warning|tag 'ticket'"]);
    let mut open = owner(worker);
    cluster.admin().run(&format!(
        "ALTER DATABASE {DATABASE} SET distid.worker_id = citus"
    ));
    open.error("SELECT segment_next('ticket')", "55000");

    session.run("SELECT segment_drop('ticket'), segment_create('ticket', global => true)");
    let clash = session.error(DISTRIBUTE, "55000");
    assert_contains(clash, &[&worker.port().to_string(), "already exists"]);

    owner(worker).run("SELECT segment_drop('ticket')");
    worker.crash();
    session.error(DISTRIBUTE, "55000");
    worker.start();
    session.run(DISTRIBUTE);
    for node in cluster.nodes() {
        assert_eq!(owner(node).text(check), "");
    }
}

#[test]
fn a_call_never_sends_an_older_list_of_tags() {
    let cluster = Cluster::with_hub(1);
    let (mut first, mut second) = (cluster.owner(), cluster.owner());
    first.error(
        &format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {DISTRIBUTE}"),
        "25000",
    );
    first.run("ROLLBACK");

    first.run(&format!(
        "BEGIN; SELECT segment_create('new', global => true); {DISTRIBUTE}"
    ));
    let pid = second.pid();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| second.run(DISTRIBUTE));
        let waits = format!("SELECT pg_blocking_pids({pid}) <> '{{}}'");
        let mut watcher = cluster.admin();
        support::eventually("the second call waits or ends", || {
            call.is_finished() || watcher.one(&waits)
        });
        first.run("COMMIT");
    });
    assert_eq!(
        owner(&cluster.workers[0]).text("SELECT tag FROM segment_status"),
        "new"
    );
}

#[test]
fn a_counter_works_only_as_a_plain_table_of_the_citus_coordinator() {
    let cluster = Cluster::new(1);
    let (mut session, draw) = (cluster.owner(), "SELECT counter_next('invoice')");
    session.run("SELECT run_command_on_all_nodes($$ SELECT counter_create('invoice') $$)");
    assert_contains(
        owner(&cluster.workers[0]).error(draw, "0A000"),
        &["Citus worker"],
    );

    session.run("CREATE TABLE bills (shop int, number bigint); SELECT create_distributed_table('bills', 'shop')");
    let insert = "INSERT INTO bills VALUES (1, counter_next('invoice')) RETURNING number";
    assert_eq!([session.one::<i64>(insert), session.one(insert)], [1, 2]);

    session.run("SELECT counter_create('copied'); SELECT counter_next('copied')");
    session.run("SELECT create_reference_table('copied')");
    for function in ["counter_next", "counter_next_text"] {
        let refusal = session.error(&format!("SELECT {function}('copied')"), "0A000");
        assert_contains(refusal, &["is a Citus table"]);
    }
}

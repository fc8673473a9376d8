//! `distid.worker_id = citus`.

use support::{Client, DATABASE, Edition, Sql, assert_contains, owned_database, portable_sql};

use crate::cluster::{Cluster, HOST, address, admin, builder, node, owner};

const DRAW: &str = "SELECT snowflake_worker(snowflake_next())";
const CHECK: &str = "SELECT * FROM distid_check()";

fn worker(session: &mut Client) -> i32 {
    session.one(DRAW)
}

#[test]
fn each_node_takes_its_group_id_however_the_setting_is_spelt() {
    let cluster = Cluster::new(2);
    for (group, node) in (0..).zip(cluster.nodes()) {
        let mut session = owner(node);
        assert_eq!(worker(&mut session), group);
        let status = "SELECT worker_id FROM snowflake_status";
        assert_eq!(session.one::<i32>(status), group);
        assert_eq!(session.text(CHECK), "");
        session.run(&format!("SELECT snowflake_next({group})"));
        session.error(&format!("SELECT snowflake_next({})", group + 1), "22023");
    }
    let all = cluster.owner().text(
        "SELECT result FROM run_command_on_all_nodes($$
             SELECT (worker_id, ARRAY(SELECT problem FROM distid_check())) FROM snowflake_status $$)
         ORDER BY 1",
    );
    assert_eq!(all, "(0,{})\n(1,{})\n(2,{})");

    let mut session = admin(&cluster.workers[1]);
    for spelling in ["CITUS", "' Citus '"] {
        session.run(&format!("SET distid.worker_id = {spelling}"));
        assert_eq!(worker(&mut session), 2);
    }
    let misspelt = session.error("SET distid.worker_id = citrus", "22023");
    assert_contains(misspelt, &["auto or citus"]);

    session.run("SET distid.shard_ids = '100'");
    assert_contains(session.error(DRAW, "22023"), &["distid.shard_ids"]);
    session.run("SET distid.worker_id = ''");
    assert_contains(session.error(DRAW, "55000"), &["distid.worker_id = citus"]);

    let mut plain = cluster.coordinator.create_database("plain");
    assert_contains(plain.error(DRAW, "55000"), &["Citus is not installed"]);
    assert_contains(plain.text(CHECK), &["error", "Citus is not installed"]);
    plain.error("SELECT segment_distribute()", "55000");
}

#[test]
fn an_open_session_follows_its_node_into_the_cluster_and_out_of_it() {
    let cluster = Cluster::new(0);
    let late = node(&builder());
    admin(&late).run("CREATE EXTENSION distid");
    let mut session = owner(&late);
    assert_contains(session.error(DRAW, "55000"), &["in no Citus cluster"]);

    cluster.call("citus_add_node", &late);
    assert_eq!(worker(&mut session), 1);

    // This sets the node's group back to 0, which is the coordinator's.
    cluster.call("stop_metadata_sync_to_node", &late);
    assert_contains(session.error(DRAW, "55000"), &["in no Citus cluster"]);
    cluster.call("start_metadata_sync_to_node", &late);
    assert_eq!(worker(&mut session), 1);

    // Citus does not give a removed node's group to another.
    cluster.call("citus_remove_node", &late);
    session.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    assert_eq!(worker(&mut session), 1);
    cluster.call("citus_add_node", &late);
    assert_eq!(worker(&mut session), 2);
    session.run("COMMIT");

    cluster.call("citus_remove_node", &late);
    let add = format!("SELECT citus_add_node({}, groupid => 1024)", address(&late));
    cluster.admin().run(&add);
    assert_contains(session.error(DRAW, "22023"), &["1024", "Citus group ID"]);
}

#[test]
fn a_promoted_clone_leaves_its_sources_worker_id_and_numbers() {
    let cluster = Cluster::with_hub(1);
    cluster.create_orders();
    let (source, number) = (&cluster.workers[0], "SELECT segment_next('order')");
    let mut on_source = owner(source);
    on_source.run(number);
    let clone = builder().standby_of(source, HOST);
    let mut on_clone = owner(&clone);
    on_clone.error(DRAW, "25006");

    let mut admin = cluster.admin();
    let id = admin.text(&format!(
        "SELECT citus_add_clone_node({}, {})",
        address(&clone),
        address(source)
    ));
    admin.run(&format!(
        "BEGIN; SELECT citus_promote_clone_and_rebalance({id})"
    ));
    assert_contains(on_clone.error(DRAW, "55000"), &["another group ID"]);
    assert_eq!(worker(&mut on_source), 1);
    admin.run("COMMIT");
    assert_eq!((worker(&mut on_source), worker(&mut on_clone)), (1, 2));

    let numbers = support::draw::<i64>([on_source, on_clone], "segment_next('order')", 5000);
    support::assert_no_repeat(numbers.concat());
}

#[test]
fn a_coordinator_stops_a_copy_that_has_a_workers_group() {
    let cluster = Cluster::with_hub(1);
    let source = &cluster.workers[0];
    assert_eq!(worker(&mut owner(source)), 1);
    let claimed = "SELECT EXISTS (SELECT FROM worker_leases WHERE worker_id = 1)";
    cluster.coordinator.connect().wait_until(claimed);

    let copy = builder().base_backup_of(source);
    copy.start();
    let mut session = owner(&copy);
    support::eventually("the copy is refused", || {
        session.batch_execute(DRAW).is_err()
    });
    session.error(DRAW, "55006");
    assert_eq!(worker(&mut owner(source)), 1);
}

#[test]
fn the_check_names_a_fixed_worker_id_that_citus_sends_to_every_node() {
    let cluster = Cluster::new(1);
    let mut admin = cluster.admin();
    admin.run("CREATE ROLE clerk");
    for (target, setting, value) in [
        ("DATABASE shop", "distid.worker_id", "5"),
        ("ROLE clerk", "distid.worker_id", "' 5'"),
        ("ROLE clerk IN DATABASE shop", "distid.worker_id", "5"),
        ("DATABASE shop", "distid.shard_ids", "'100-103'"),
    ] {
        admin.run(&format!("ALTER {target} SET {setting} = {value}"));
        for node in cluster.nodes() {
            let alter = format!("ALTER {target} has set it");
            assert_contains(owner(node).text(CHECK), &["error", setting, &alter]);
        }
        admin.run(&format!("ALTER {target} RESET {setting}"));
    }
    admin.run("ALTER DATABASE shop SET distid.worker_id = citus");
    for (group, node) in (0..).zip(cluster.nodes()) {
        assert_eq!(owner(node).text(CHECK), "");
        assert_eq!(worker(&mut owner(node)), group);
    }
}

#[test]
fn the_portable_edition_refuses_citus() {
    let server = node(&builder().unset("distid.worker_id"));
    let refusal = server
        .connect_as(DATABASE, "owner")
        .batch_execute(portable_sql());
    assert_contains(support::assert_our_error(refusal, "0A000"), &["Citus"]);

    let mut earlier = owned_database(&server, "earlier");
    Edition::Portable.install(&mut earlier);
    server.connect_to("earlier").run("CREATE EXTENSION citus");
    earlier.error("SELECT distid_configure(8)", "0A000");
    assert_contains(earlier.text(CHECK), &["does not support Citus"]);
}

//! No repeat while the cluster changes under inserts.

use support::{Load, Server, Sql, assert_no_repeat};

use crate::cluster::{Cluster, owner};

/// The node that takes the statement draws for the first, and each shard's node for the second.
const INSERTS: [&str; 2] = [
    "INSERT INTO orders (shop) VALUES (1), (2), (3), (4), (5), (6)",
    "INSERT INTO orders (shop) SELECT shop FROM shops",
];

/// Citus fails an `INSERT ... SELECT` whose shard moves while it runs.
const MOVE: &[&str] = &["CIINF"];
/// What a worker's crash looks like, on it and from other nodes.
const CRASH: &[&str] = &[Load::DISCONNECTED, "08006", "57P03", "XX000", "CIINF"];

/// Each kind of insert through each node. The loads return both of a row's IDs, which lie far apart.
fn load<'a>(nodes: impl Iterator<Item = &'a Server>, allowed: &'static [&str]) -> Vec<Load> {
    let start = |node, insert| {
        let sql = format!(
            "WITH new AS ({insert} RETURNING id, number) SELECT unnest(ARRAY[id, number]) FROM new"
        );
        Load::start([owner(node)], &sql, allowed)
    };
    nodes
        .flat_map(|node| INSERTS.map(|insert| start(node, insert)))
        .collect()
}

fn finish(loads: Vec<Load>) -> Vec<i64> {
    loads.iter().for_each(Load::await_ids);
    let ids = loads.into_iter().flat_map(Load::finish);
    ids.flatten().collect()
}

#[test]
fn no_id_repeats_across_a_new_node_a_rebalance_and_a_workers_crash() {
    let mut cluster = Cluster::with_hub(2);
    cluster.create_orders();
    let mut session = cluster.owner();
    let mut loads = load(cluster.nodes(), MOVE);
    loads.iter().for_each(Load::await_ids);

    cluster.add_worker();
    session.run("SELECT segment_distribute()");
    loads.extend(load(cluster.workers[2..].iter(), MOVE));
    session.run("SELECT rebalance_table_shards(shard_transfer_mode => 'block_writes')");
    let holders = "SELECT count(DISTINCT nodeport) FROM pg_dist_shard_placement";
    assert_eq!(session.one::<i64>(holders), 3);
    let mut ids = finish(loads);

    let victim = &cluster.workers[0];
    let others = load(
        cluster.nodes().filter(|node| node.port() != victim.port()),
        CRASH,
    );
    let own = load([victim].into_iter(), CRASH);
    others.iter().chain(&own).for_each(Load::await_ids);
    // These are in no row, so only the worker's marks keep them from coming again.
    ids.extend(owner(victim).column::<i64>(
        "SELECT unnest(ARRAY[snowflake_next(), segment_next('order')]) FROM generate_series(1, 500)",
    ));
    victim.crash();
    others.iter().for_each(Load::await_failures);
    victim.start();
    ids.extend(own.into_iter().flat_map(Load::finish).flatten());
    ids.extend(finish(load([victim].into_iter(), &[])));
    ids.extend(finish(others));

    println!("{} IDs", ids.len());
    assert_no_repeat(ids);
    let mut session = cluster.owner();
    assert_no_repeat(session.column::<i64>("SELECT unnest(ARRAY[id, number]) FROM orders"));
    let makers = "SELECT DISTINCT snowflake_worker(id) FROM orders ORDER BY 1";
    assert_eq!(session.column::<i32>(makers), [0, 1, 2, 3]);
}

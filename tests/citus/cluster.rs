//! A Citus cluster on loopback, whose nodes all have the same configuration.

use std::path::Path;
use std::process::Command;

use support::{
    Builder, Client, DATABASE, OWNER, Run, Server, Sql, owned_database, pg_bin, preloads,
};

pub const HOST: &str = "127.0.0.1";

/// Options for a node.
pub fn builder() -> Builder {
    let share = Command::new(pg_bin().join("pg_config"))
        .arg("--sharedir")
        .succeeds();
    assert!(
        Path::new(share.trim())
            .join("extension/citus.control")
            .exists(),
        "this suite needs Citus, which the PostgreSQL under test lacks: set PG_CONFIG to one that has it"
    );
    let libraries = if preloads() { "citus,distid" } else { "citus" };
    Server::builder()
        .tcp()
        .no_extension()
        .worker_id("citus")
        .set("shared_preload_libraries", libraries)
        .set("wal_level", "logical")
        .set("citus.local_hostname", HOST)
        .set("citus.node_conninfo", "sslmode=disable")
        .set("citus.enable_statistics_collection", "off")
        .set("citus.shard_count", 6)
        .set("citus.recover_2pc_interval", "1s")
}

/// A server that has Citus in [`DATABASE`], and is in no cluster.
pub fn node(builder: &Builder) -> Server {
    let server = builder.clone().start();
    owned_database(&server, DATABASE);
    admin(&server).run("CREATE EXTENSION citus");
    server
}

pub fn admin(server: &Server) -> Client {
    server.connect_to(DATABASE)
}

pub fn owner(server: &Server) -> Client {
    server.connect_as(DATABASE, OWNER)
}

/// A node as Citus's functions take it.
pub fn address(server: &Server) -> String {
    format!("'{HOST}', {}", server.port())
}

pub struct Cluster {
    builder: Builder,
    pub coordinator: Server,
    pub workers: Vec<Server>,
}

impl Cluster {
    pub fn new(workers: usize) -> Self {
        Self::around(node(&builder()), builder(), workers)
    }

    /// With distid's coordinator in the database `postgres` of Citus's.
    pub fn with_hub(workers: usize) -> Self {
        let coordinator = node(&builder());
        coordinator.connect().run("CREATE EXTENSION distid");
        let hub = coordinator.conninfo("postgres");
        coordinator.set("distid.coordinator", &hub);
        let builder = builder().set("distid.coordinator", hub);
        Self::around(coordinator, builder, workers)
    }

    fn around(coordinator: Server, builder: Builder, workers: usize) -> Self {
        admin(&coordinator).run(&format!(
            "SELECT citus_set_coordinator_host({})",
            address(&coordinator)
        ));
        let mut cluster = Self {
            builder,
            coordinator,
            workers: Vec::new(),
        };
        for _ in 0..workers {
            cluster.add_worker();
        }
        cluster.admin().run("CREATE EXTENSION distid");
        cluster
    }

    pub fn add_worker(&mut self) {
        let worker = node(&self.builder);
        self.call("citus_add_node", &worker);
        self.workers.push(worker);
    }

    /// Calls one of Citus's functions that take a node.
    pub fn call(&self, function: &str, node: &Server) {
        self.admin()
            .run(&format!("SELECT {function}({})", address(node)));
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Server> {
        [&self.coordinator].into_iter().chain(&self.workers)
    }

    pub fn admin(&self) -> Client {
        admin(&self.coordinator)
    }

    pub fn owner(&self) -> Client {
        owner(&self.coordinator)
    }

    /// Makes the global tag `order`, and a distributed table with a default of each kind.
    pub fn create_orders(&self) {
        self.coordinator
            .connect()
            .run("SELECT segment_create('order')");
        let mut owner = self.owner();
        owner.run("SELECT segment_create('order', global => true)");
        owner.run("SELECT segment_distribute()");
        owner.run(
            "CREATE TABLE orders (
                 shop int, id bigint DEFAULT snowflake_next(), number bigint DEFAULT segment_next('order'));
             SELECT create_distributed_table('orders', 'shop')",
        );
        owner.run(
            "CREATE TABLE shops AS SELECT shop FROM generate_series(1, 60) shop;
             SELECT create_distributed_table('shops', 'shop')",
        );
    }
}

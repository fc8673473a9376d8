//! Standbys, promotion and `pg_upgrade`.

use std::fs;

use super::Server;
use crate::{Run, Sql};

impl Server {
    /// Makes this stopped server a standby of `primary` from its next start, known there as `name`.
    pub fn follow(&self, primary: &Server, name: &str) {
        let conninfo = format!("{} application_name={name}", primary.conninfo("postgres"));
        self.write_setting("primary_conninfo", Some(&conninfo));
        self.write_setting("synchronous_standby_names", None);
        fs::write(self.data_dir().join("standby.signal"), "").expect("write standby.signal");
    }

    /// Makes commits wait for the streaming standby `name`.
    pub fn require_standby(&self, name: &str) {
        self.name_synchronous_standby(name);
        self.connect().wait_until(
            "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')",
        );
    }

    /// Names a synchronous standby that never comes, so that each reservation hangs until
    /// `synchronous_standby_names` is unset.
    pub fn require_absent_standby(&self) {
        self.name_synchronous_standby("absent");
    }

    fn name_synchronous_standby(&self, name: &str) {
        self.set("synchronous_standby_names", name);
        // The setting counts once the checkpointer has read it, which it does before a checkpoint.
        self.connect().run("CHECKPOINT");
    }

    /// Waits until this standby has replayed all that `primary` has flushed.
    pub fn catch_up_with(&self, primary: &Server) {
        let lsn = primary.connect().text("SELECT pg_current_wal_flush_lsn()");
        self.connect()
            .wait_until(&format!("SELECT pg_last_wal_replay_lsn() >= '{lsn}'"));
    }

    pub fn promote(&self) {
        let mut client = self.connect();
        client.run("SELECT pg_promote(wait => false)");
        client.wait_until("SELECT NOT pg_is_in_recovery()");
    }

    /// Fills this server, fresh from `Builder::init`, from `old`. Both must be stopped.
    pub fn upgrade_from(&self, old: &Server) {
        self.upgrade_with(old, &[]);
    }

    /// As [`Self::upgrade_from`], with more options for `pg_upgrade`.
    pub fn upgrade_with(&self, old: &Server, options: &[&str]) {
        let mut command = self.server_tool("pg_upgrade");
        command.args(options);
        command.arg("--old-bindir").arg(&old.bin);
        command.arg("--old-datadir").arg(old.data_dir());
        command.arg("--new-bindir").arg(&self.bin);
        command.arg("--new-datadir").arg(self.data_dir());
        command.arg("--no-sync").succeeds();
    }
}

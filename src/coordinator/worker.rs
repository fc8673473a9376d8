//! The background worker that talks to the coordinator. It runs only while there is one.
//!
//! It holds no database open, so `DROP DATABASE` never meets it. It starts once recovery is over,
//! so a standby neither leases nor announces.

use std::time::Duration;

use distid_logic::coordinator::client::{self, Client, Config};
use distid_logic::coordinator::lease::LONGEST_LEASE;
use distid_logic::coordinator::{CoordinatorKind, Failure, Usage};
use distid_logic::error::Result;
use distid_logic::host::Lock;
use distid_logic::layout::{Layout, Tick};
use distid_logic::time::{MILLISECOND, MINUTE, Micros};
use distid_logic::workers::WorkerSet;
use pgrx::bgworkers::{BackgroundWorker, SignalWakeFlags};
use pgrx::guc::GucContext;
use pgrx::prelude::*;

use super::io_thread::IoThread;
use super::review::{self, Reviews};
use super::{postgres, redis};
use crate::link::{self, COORDINATOR};
use crate::password;
use crate::pg::guc::Setting;
use crate::pg::server::Server;
use crate::pg::{clock, process};
use crate::snowflake::settings::{self, AUTO_POOL, SHARD_IDS, WORKER_ID};
use crate::snowflake::shared::SHARED;

static LEASE_TIME: Setting<i32> = Setting::number(c"distid.lease_time", 600_000);
/// All that a shutdown spares for giving back a lease.
const FAREWELL: Duration = Duration::from_millis(300);

pub fn define_settings() {
    let about = c"How long a leased worker ID outlives the coordinator.";
    LEASE_TIME.define_span(
        about,
        GucContext::Sighup,
        1_000..=(LONGEST_LEASE / MILLISECOND) as i32,
    );
}

impl client::Host for Server {
    fn last_tick(&self, worker: u32, layout: &Layout) -> Tick {
        SHARED.get().atomics.last_tick(worker, layout)
    }

    fn invalidate(&self) {
        SHARED.get().atomics.invalidate();
    }
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn distid_courier(_argument: pg_sys::Datum) {
    BackgroundWorker::attach_signal_handlers(SignalWakeFlags::SIGHUP | SignalWakeFlags::SIGTERM);
    process::exit_without_handlers();
    BackgroundWorker::connect_worker_to_spi(None, None);
    process::use_read_committed();
    if !link::become_worker() {
        return;
    }
    while let Some(kind) = CoordinatorKind::of(&COORDINATOR.text()) {
        serve(kind, &COORDINATOR.text());
        link::SHARED
            .get()
            .state
            .write(|state| state.forget_coordinator());
    }
}

/// Returns once `distid.coordinator` names another address.
fn serve(kind: CoordinatorKind, address: &str) {
    let state = &link::SHARED.get().state;
    let (target, token) = (address.to_owned(), state.read(|state| state.token));
    let refusal = password::require_hidden(address).err();
    let refusal = refusal.map(|error| format!("{} {}", error.sentences(), error.hint));
    let mut thread = IoThread::new(move || match (&refusal, kind) {
        (Some(refusal), _) => Err(Failure::Unreachable(refusal.clone())),
        (None, CoordinatorKind::Postgres) => postgres::connect(&target, token),
        (None, CoordinatorKind::Redis) => redis::connect(&target),
    });
    let (mut client, mut reviews) = (Client::default(), Reviews::default());
    while !process::shutdown_is_pending() {
        if process::reload_is_pending() {
            process::reload();
            if COORDINATOR.text() != address {
                return;
            }
            client = Client::default();
        }
        reviews.run_if_due();
        let rest: Micros = match config() {
            Ok(config) => client.round(&Server, &mut thread, &config),
            Err(error) => {
                state.write(|state| state.note_failure(&error.message));
                MINUTE
            }
        };
        process::rest(rest, pg_sys::PG_WAIT_EXTENSION);
    }
    if let Some(release) = settings::layout()
        .ok()
        .and_then(|layout| client::surrender(&Server, &layout))
    {
        thread.last_call(release, FAREWELL);
    }
    process::exit_for_restart();
}

fn config() -> Result<Config> {
    let layout = settings::layout()?;
    let name = match process::setting(c"cluster_name") {
        name if name.is_empty() => name,
        name => format!("{name} at "),
    };
    let postmaster = std::os::unix::process::parent_id();
    let (host, port) = (process::host_name(), process::setting(c"port"));
    Ok(Config {
        // In ASCII, which every coordinator's encoding has.
        holder: format!("{name}{host}:{port} (postmaster {postmaster})")
            .replace(|c: char| !c.is_ascii(), "?"),
        layout,
        pool: WorkerSet::pool(&AUTO_POOL.text(), &layout)?,
        lease_time: LEASE_TIME.span(),
        usage: usage(&layout),
    })
}

fn usage(layout: &Layout) -> Usage {
    let server = review::named_by(&WORKER_ID.text(), &SHARD_IDS.text(), layout);
    let state = &link::SHARED.get().state;
    state.read(|state| state.uses.added_to(server, clock::steady()))
}

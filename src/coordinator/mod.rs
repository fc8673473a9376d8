//! The background worker that talks to the coordinator.
//!
//! It holds no database open, so `DROP DATABASE` never meets it. It starts once recovery is over,
//! so a standby neither leases nor announces. All network calls run on a second thread, behind a
//! [`Line`], so that a shutdown waits for none of them.

mod libpq;
mod line;
mod postgres;
mod redis;

use std::time::Duration;

use distid_logic::cluster::courier::{self, Courier, Orders};
use distid_logic::error::Result;
use distid_logic::host::Host;
use distid_logic::identity::CoordinatorKind;
use distid_logic::time::{MINUTE, Micros};
use distid_logic::workers::WorkerSet;
use pgrx::bgworkers::{
    BackgroundWorker, BackgroundWorkerBuilder, BgWorkerStartTime, SignalWakeFlags,
};
use pgrx::prelude::*;

use crate::pg::server::Server;
use crate::pg::{process, settings, standby};
use line::Line;

/// The longest that a connection, or the answer to a call, may take.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CALL_TIMEOUT: Duration = Duration::from_secs(4);
/// All that a shutdown spares for giving back a lease.
const FAREWELL: Duration = Duration::from_millis(300);
const IDLE: Micros = MINUTE;

pub fn register() {
    BackgroundWorkerBuilder::new("distid coordinator client")
        .set_library("distid")
        .set_function("distid_courier")
        .enable_shmem_access(None)
        .set_start_time(BgWorkerStartTime::RecoveryFinished)
        .set_restart_time(Some(Duration::from_secs(1)))
        .load();
}

/// The work under one value of `distid.coordinator`.
struct Route {
    address: String,
    line: Line,
    orders: Orders,
    courier: Courier,
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn distid_courier(_argument: pg_sys::Datum) {
    BackgroundWorker::attach_signal_handlers(SignalWakeFlags::SIGHUP | SignalWakeFlags::SIGTERM);
    process::exit_without_handlers();
    let Ok(server) = Server::get() else { return };
    server.become_courier();

    standby::publish_setting(server);
    let mut route = plan(server, None);
    while !process::shutdown_is_pending() {
        if process::reload_is_pending() {
            process::reload();
            standby::publish_setting(server);
            route = plan(server, route);
        }
        let rest = route.as_mut().map_or(IDLE, |route| {
            route.courier.round(&server, &mut route.line, &route.orders)
        });
        process::rest(rest, pg_sys::PG_WAIT_EXTENSION);
    }

    if let Some(mut route) = route
        && let Some(release) = courier::surrender(&server, &route.orders.layout)
    {
        route.line.last_call(release, FAREWELL);
    }
    process::exit_for_restart();
}

/// The route for the present settings. It keeps the old one's connection if that still fits.
fn plan(server: Server, old: Option<Route>) -> Option<Route> {
    let address = settings::coordinator();
    let old = old.filter(|route| route.address == address);
    if old.is_none() {
        courier::forget_coordinator(&server);
    }
    let kind = CoordinatorKind::of(&address)?;
    let orders = orders()
        .inspect_err(|error| courier::note_failure(&server, &error.message))
        .ok()?;
    if old
        .as_ref()
        .is_none_or(|route| route.orders.fixed != orders.fixed)
    {
        server.write(|state| state.member.forget_uses(None));
        server.atomics().revoke_passes();
    }
    let line = old.map(|route| route.line).unwrap_or_else(|| {
        let (address, token) = (address.clone(), server.read(|state| state.member.token));
        Line::new(move || match kind {
            CoordinatorKind::Postgres => postgres::connect(&address, token),
            CoordinatorKind::Redis => redis::connect(&address),
        })
    });
    Some(Route {
        address,
        line,
        orders,
        courier: Courier::default(),
    })
}

fn orders() -> Result<Orders> {
    // A bad worker ID is for the sessions to report; global tags do not depend on it.
    let identity = settings::identity().ok();

    let name = match process::setting(c"cluster_name") {
        name if name.is_empty() => name,
        name => format!("{name} at "),
    };
    let postmaster = std::os::unix::process::parent_id();
    let (host, port) = (process::host_name(), process::setting(c"port"));
    Ok(Orders {
        // In ASCII, which every coordinator's encoding has.
        holder: format!("{name}{host}:{port} (postmaster {postmaster})")
            .replace(|c: char| !c.is_ascii(), "?"),
        layout: settings::layout()?,
        pool: settings::auto_pool()?,
        lease_time: settings::lease_time(),
        fixed: identity.map_or_else(WorkerSet::default, |identity| identity.fixed()),
    })
}

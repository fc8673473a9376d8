//! The coordinator's side of `worker_id = auto`.
//!
//! A lease is a worker ID for a span of ID time. Spans of one worker ID never overlap, and that
//! alone keeps IDs apart. The coordinator's clock only turns away requests that make no sense.

use std::collections::{HashMap, HashSet};

use crate::error::{Code, Result};
use crate::layout::Layout;
use crate::time::{DAY, HOUR, Micros, show_moment};
use crate::workers::WorkerSet;

pub const LONGEST_LEASE: Micros = DAY;
/// A span from further ahead than this would take a worker ID out of the pool for too long.
const FURTHEST_START: Micros = HOUR;

#[derive(Clone, Debug)]
pub struct Request {
    pub token: u128,
    pub holder: String,
    pub layout: Layout,
    pub pool: WorkerSet,
    pub start: Micros,
    pub end: Micros,
}

/// The latest lease of one worker ID. All its earlier ones end at or before `start`.
#[derive(Clone, Debug)]
pub struct Lease {
    pub worker: u32,
    pub token: u128,
    pub layout: String,
    pub pool: String,
    pub start: Micros,
    pub end: Micros,
}

/// The lease to store, in the place of any other of its worker ID, and then to send.
pub fn grant(leases: &[Lease], request: &Request, now: Micros) -> Result<Lease> {
    let &Request {
        token, start, end, ..
    } = request;
    let (layout, pool) = (request.layout.to_string(), request.pool.to_string());
    if start < request.layout.epoch() || end < start {
        return Err(Code::BadArgument.error(
            "invalid span for a lease",
            format!("It runs from {start} to {end}."),
            "Give Unix microseconds in rising order, from the layout's epoch on.",
        ));
    }
    if start > now + FURTHEST_START || end > now + 2 * FURTHEST_START + LONGEST_LEASE {
        return Err(Code::Clock.error(
            "the coordinator refuses a lease so far in the future",
            format!(
                "It would start at {}, and the coordinator's clock reads {}.",
                show_moment(start),
                show_moment(now)
            ),
            "Correct the clock of this server, or of the coordinator.",
        ));
    }
    if let Some(other) = leases.iter().find(|lease| lease.layout != layout) {
        return Err(Code::NotReady.error(
            "the coordinator leases worker IDs under another layout",
            format!(
                "Its servers use \"{}\", and this one \"{layout}\".",
                other.layout
            ),
            "Set distid.layout alike on all servers of one coordinator. Once all have changed, empty \
             distid_state.leases there.",
        ));
    }
    // Only a newcomer is held to the others' pool, so that running servers can change it in turn.
    let mut live: HashMap<u128, &Lease> = HashMap::new();
    for lease in leases
        .iter()
        .filter(|lease| lease.end > now || lease.token == token)
    {
        live.entry(lease.token)
            .and_modify(|latest| {
                if lease.end > latest.end {
                    *latest = lease
                }
            })
            .or_insert(lease);
    }
    if !live.contains_key(&token)
        && let Some(other) = live.values().find(|lease| lease.pool != pool)
    {
        return Err(Code::NotReady.error(
            "the coordinator leases worker IDs from another pool",
            format!(
                "Its servers use \"{}\", and this one \"{pool}\".",
                other.pool
            ),
            "Set distid.auto_pool alike on all servers of one coordinator.",
        ));
    }

    let in_pool = || {
        leases
            .iter()
            .filter(|lease| request.pool.contains(lease.worker))
    };
    if let Some(own) = in_pool().find(|lease| lease.token == token) {
        return Ok(Lease {
            end: own.end.max(end),
            pool,
            ..own.clone()
        });
    }
    // An unused ID first, then the longest free: a server with a slow clock keeps its own.
    let used: HashSet<u32> = leases.iter().map(|lease| lease.worker).collect();
    let unused = request.pool.ids().find(|worker| !used.contains(worker));
    let longest_free = in_pool()
        .filter(|lease| lease.end <= start)
        .min_by_key(|lease| lease.end);
    let worker = unused
        .or(longest_free.map(|lease| lease.worker))
        .ok_or_else(|| {
            Code::Unavailable.error(
            "the pool of worker IDs is empty",
            format!("Every worker ID in \"{pool}\" is leased beyond {}.", show_moment(start)),
            "Widen distid.auto_pool on all servers, or wait for a lease in worker_leases to end.",
        )
        })?;
    Ok(Lease {
        worker,
        token,
        layout,
        pool,
        start,
        end,
    })
}

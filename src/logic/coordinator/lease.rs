//! The coordinator's side of `worker_id = auto`.
//!
//! A lease is a worker ID for a span of ID time. Spans of one worker ID never overlap, and that
//! alone keeps IDs apart. The coordinator's clock only turns away requests that make no sense.

use std::collections::{HashMap, HashSet};

use crate::error::{Code, Result};
use crate::layout::Layout;
use crate::time::{DAY, HOUR, Micros, SECOND, show_moment};
use crate::workers::WorkerSet;

pub const LONGEST_LEASE: Micros = DAY;
/// A server further ahead than this would take a worker ID out of the pool for too long.
const FURTHEST_AHEAD: Micros = HOUR;

#[derive(Clone, Debug)]
pub struct Request {
    pub token: u128,
    pub holder: String,
    pub layout: Layout,
    pub pool: WorkerSet,
    /// Where a new span would start.
    pub start: Micros,
    /// The later of that and the server's clock. The span is to end `length` after it.
    pub present: Micros,
    pub length: Micros,
    /// The worker ID and the end of the last lease that the server was given.
    pub held: Option<(u32, Micros)>,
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

/// The lease to store, in the place of any other of its worker ID, and then to send. `None` if the
/// server's last lease is not on record. No new lease is of a `fixed` worker ID.
pub fn grant(
    leases: &[Lease],
    fixed: &[u32],
    request: &Request,
    now: Micros,
) -> Result<Option<Lease>> {
    check_span(request, now)?;
    if !knows_last_lease(leases, request) {
        return Ok(None);
    }
    check_settings(leases, request, now)?;

    let &Request { token, start, .. } = request;
    let (pool, end) = (request.pool.to_string(), request.present + request.length);
    let in_pool = || {
        leases
            .iter()
            .filter(|lease| request.pool.contains(lease.worker))
    };
    let fixed: HashSet<u32> = fixed.iter().copied().collect();
    // Changes of pool can leave a server with several. One that lapsed may have been announced since.
    let own = in_pool()
        .filter(|lease| lease.token == token && (lease.end > now || !fixed.contains(&lease.worker)))
        .max_by_key(|lease| request.held.is_some_and(|(held, _)| held == lease.worker));
    if let Some(own) = own {
        return Ok(Some(Lease {
            end: own.end.max(end),
            pool,
            ..own.clone()
        }));
    }
    // An unused ID first, then the longest free: a server with a slow clock keeps its own.
    let leased: HashSet<u32> = leases.iter().map(|lease| lease.worker).collect();
    let unused = request
        .pool
        .ids()
        .find(|worker| !leased.contains(worker) && !fixed.contains(worker));
    let longest_free = in_pool()
        .filter(|lease| lease.end <= start && !fixed.contains(&lease.worker))
        .min_by_key(|lease| lease.end);
    let Some(worker) = unused.or(longest_free.map(|lease| lease.worker)) else {
        return Err(Code::Unavailable.error(
            "the pool of worker IDs is empty",
            format!(
                "Every worker ID in \"{pool}\" is fixed, or leased beyond {}.",
                show_moment(start)
            ),
            "Widen distid.auto_pool on all servers, or wait for a lease in worker_leases to end.",
        ));
    };
    Ok(Some(Lease {
        worker,
        token,
        layout: request.layout.to_string(),
        pool,
        start,
        end,
    }))
}

fn check_span(request: &Request, now: Micros) -> Result<()> {
    let &Request {
        start,
        present,
        length,
        ..
    } = request;
    // A server rounds the length up to its tick.
    let lengths = 0..=LONGEST_LEASE + SECOND;
    if !(request.layout.epoch()..=present).contains(&start) || !lengths.contains(&length) {
        return Err(Code::BadArgument.error(
            "invalid span for a lease",
            format!("It runs from {start} to {length} after {present}."),
            "Give Unix microseconds in rising order from the layout's epoch on, and a length of up \
             to a day.",
        ));
    }
    if present > now + FURTHEST_AHEAD {
        return Err(Code::Clock.error(
            "the coordinator refuses a lease so far in the future",
            format!(
                "The server has reached {}, and the coordinator's clock reads {}.",
                show_moment(present),
                show_moment(now)
            ),
            "Correct the clock of this server, or of the coordinator.",
        ));
    }
    Ok(())
}

/// A lease that was granted here is still on record, or else a later one of its worker ID is.
fn knows_last_lease(leases: &[Lease], request: &Request) -> bool {
    request.held.is_none_or(|(worker, end)| {
        leases.iter().any(|lease| {
            lease.worker == worker && (lease.token == request.token || lease.start >= end)
        })
    })
}

fn check_settings(leases: &[Lease], request: &Request, now: Micros) -> Result<()> {
    let token = request.token;
    let (layout, pool) = (request.layout.to_string(), request.pool.to_string());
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
    Ok(())
}

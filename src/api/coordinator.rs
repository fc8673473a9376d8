//! The coordinator's side of version 1 of the calls. Times are Unix microseconds, and tokens are
//! UUIDs.

use distid_logic::cluster::lease::{self, Lease, Request};
use distid_logic::error::{Code, Result, quoted};
use distid_logic::host::Host;
use distid_logic::layout::Layout;
use distid_logic::segment::Tag;
use distid_logic::workers::WorkerSet;
use pgrx::pg_sys::Datum;
use pgrx::spi::SpiResult;
use pgrx::{IntoDatum, Spi, Uuid};

use super::{segment, void};
use crate::pg::call::{Call, sql_function};
use crate::pg::segments::{self, Tagged};
use crate::pg::server::Server;
use crate::pg::tag::TagSequence;
use crate::pg::{clock, text};

sql_function!(hello_v1, full: |call| {
    let own = Server::get()?.read(|state| state.member.token);
    Ok((own == u128::from_be_bytes(call.uuid(0))).into())
});

sql_function!(take_v1, full: |call| {
    let count = segment::count(call.bigint(1))?;
    let range = with_own_tag(call, |dispenser| dispenser.serve(count, call.bigint(2), call.bigint(3)))?;
    Ok(segment::range_row(call, range))
});

sql_function!(raise_v1, full: |call| with_own_tag(call, |dispenser| dispenser.advance(call.bigint(1).max(0))).map(void));

sql_function!(lease_v1, full: lease);

fn with_own_tag<R>(call: Call, work: impl FnOnce(&Tagged) -> Result<R>) -> Result<R> {
    let host = &Server::for_writing("segment_reserve")?;
    let tag = &TagSequence::open(call.text(0))?;
    if tag.is_global() {
        return Err(Code::NotReady.error(
            format!(
                "tag {} is global in the coordinator's database too",
                quoted(&tag.name())
            ),
            "The coordinator's tag is the counter, so it cannot draw from another.",
            "Create it there with global => false, in a database apart from those that draw.",
        ));
    }
    work(&segments::dispenser(host, tag))
}

/// Runs as the extension's owner, under a pinned `search_path`.
fn lease(call: Call) -> Result<Datum> {
    Server::for_writing("lease_v1")?;
    let layout = Layout::parse(&text::to_string(call.text(2)))?;
    let request = Request {
        token: u128::from_be_bytes(call.uuid(0)),
        // SPI takes it for UTF-8, which only ASCII is in every encoding.
        holder: text::to_string(call.text(1)).replace(|c: char| !c.is_ascii(), "?"),
        layout,
        pool: WorkerSet::pool(&text::to_string(call.text(3)), &layout)?,
        start: call.bigint(4),
        present: call.bigint(5),
        length: call.bigint(6),
        held: u32::try_from(call.bigint(7))
            .ok()
            .map(|worker| (worker, call.bigint(8))),
    };
    let registry = "the registry's statements are fixed";
    let (leases, fixed) = (leases().expect(registry), fixed().expect(registry));
    let Some(lease) = lease::grant(&leases, &fixed, &request, clock::now())? else {
        return Ok(call.row([None; 3]));
    };
    store(&lease, &request.holder).expect(registry);
    Ok(call.row([
        Some(lease.worker.into()),
        lease.start.into_datum(),
        lease.end.into_datum(),
    ]))
}

/// Locks the registry until the transaction ends, and reads it.
fn leases() -> SpiResult<Vec<Lease>> {
    const QUERY: &str = "SELECT worker_id, token, layout, pool, \
        distid_state.microseconds(span_start), distid_state.microseconds(span_end) \
        FROM distid_state.leases";
    // A lease must outlive a crash or a failover, whatever this role's settings.
    Spi::run("SELECT distid_state.open_registry(), set_config('synchronous_commit', 'on', true)")?;
    // As an update, so that it takes a snapshot after the lock.
    Spi::connect_mut(|client| {
        let rows = client.update(QUERY, None, &[])?;
        rows.map(|row| {
            Ok(Lease {
                worker: row.get::<i32>(1)?.unwrap_or_default() as u32,
                token: row
                    .get::<Uuid>(2)?
                    .map_or(0, |token| u128::from_be_bytes(*token)),
                layout: row.get(3)?.unwrap_or_default(),
                pool: row.get(4)?.unwrap_or_default(),
                start: row.get(5)?.unwrap_or_default(),
                end: row.get(6)?.unwrap_or_default(),
            })
        })
        .collect()
    })
}

/// The worker IDs that servers have announced lately.
fn fixed() -> SpiResult<Vec<u32>> {
    const QUERY: &str = "SELECT worker_id FROM distid_state.worker_leases() WHERE kind = 'fixed'";
    Spi::connect_mut(|client| {
        let rows = client.update(QUERY, None, &[])?;
        rows.map(|row| Ok(row.get::<i32>(1)?.unwrap_or_default() as u32))
            .collect()
    })
}

fn store(lease: &Lease, holder: &str) -> SpiResult<()> {
    const QUERY: &str = "INSERT INTO distid_state.leases \
        VALUES ($1, $2, $3, $4, $5, distid_state.moment($6), distid_state.moment($7), now()) \
        ON CONFLICT (worker_id) DO UPDATE \
        SET (token, holder, layout, pool, span_start, span_end, last_seen) = \
        ($2, $3, $4, $5, excluded.span_start, excluded.span_end, now())";
    let values = [
        (lease.worker as i32).into(),
        Uuid::from_bytes(lease.token.to_be_bytes()).into(),
        holder.into(),
        lease.layout.as_str().into(),
        lease.pool.as_str().into(),
        lease.start.into(),
        lease.end.into(),
    ];
    Spi::run_with_args(QUERY, &values)
}

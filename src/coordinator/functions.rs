//! The coordinator's side of version 1 of the calls, and the row of `coordinator_status`. Times in
//! the calls are Unix microseconds, and tokens are UUIDs.

use distid_logic::coordinator::CoordinatorKind;
use distid_logic::coordinator::lease::{self, Lease, Request};
use distid_logic::error::{Code, Result, quoted};
use distid_logic::host::Lock;
use distid_logic::layout::Layout;
use distid_logic::segment::Tag;
use distid_logic::workers::WorkerSet;
use pgrx::Spi;
use pgrx::spi::SpiResult;
use uuid::Uuid;

use crate::link;
use crate::pg::call::{Call, row, sql_function};
use crate::pg::types::{Row, Text, Timestamp};
use crate::pg::{clock, server};
use crate::segment::functions::{checked_count, range_row};
use crate::segment::tag::TagSequence;
use crate::snowflake::settings;

sql_function!(hello_v1(call: Call, token: Uuid) -> bool,
    full: Ok(link::SHARED.get().state.read(|state| state.token) == token.as_u128()));

sql_function!(take_v1(call: Call, tag: Text, count: i64, above: i64, start: i64) -> Row, full: {
    let count = checked_count(count)?;
    range_row(call, own_tag(tag)?.generator().serve(count, above, start)?)
});

sql_function!(raise_v1(call: Call, tag: Text, past_id: i64) -> (),
    full: own_tag(tag)?.generator().advance(past_id.max(0)));

sql_function!(lease_v1(
    call: Call, token: Uuid, holder: Text, layout: Text, pool: Text,
    start: i64, present: i64, length: i64, held_worker: i64, held_end: i64
) -> Row, full: {
    let layout = Layout::parse_leniently(&layout.short())?;
    let lease = lease(&Request {
        token: token.as_u128(),
        // SPI takes it for UTF-8, which only ASCII is in every encoding.
        holder: holder.short().replace(|c: char| !c.is_ascii(), "?"),
        layout,
        pool: WorkerSet::pool(&pool.short(), &layout)?,
        start,
        present,
        length,
        held: u32::try_from(held_worker).ok().map(|worker| (worker, held_end)),
    })?;
    let lease = lease.as_ref();
    row!(call, lease.map(|it| it.worker), lease.map(|it| it.start), lease.map(|it| it.end))
});

sql_function!(coordinator_status(call: Call) -> Row, full: status(call));

fn status(call: &Call) -> Result<Row> {
    link::ensure_worker();
    let (contact, lease) = link::SHARED
        .get()
        .state
        .read(|state| (state.contact, state.shown_lease()));
    let lease = lease.zip(settings::layout().ok());
    let kind = link::kind().map(|kind| match kind {
        CoordinatorKind::Postgres => "postgresql".to_owned(),
        CoordinatorKind::Redis => "redis".to_owned(),
    });
    row!(
        call,
        kind,
        contact.reachable,
        contact.last_contact.map(Timestamp),
        Some(contact.last_error.to_string()).filter(|error| !error.is_empty()),
        lease.map(|(span, _)| span.worker),
        lease.map(|(span, layout)| Timestamp(layout.start_of(span.from))),
        lease.map(|(span, layout)| Timestamp(layout.start_of(span.until))),
    )
}

fn own_tag(name: Text) -> Result<TagSequence> {
    server::require_writable("segment_reserve")?;
    let tag = TagSequence::open_any(name.bytes())?;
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
    Ok(tag)
}

/// Runs as the extension's owner, under a pinned `search_path`.
fn lease(request: &Request) -> Result<Option<Lease>> {
    server::require_writable("lease_v1")?;
    let registry = "the registry's statements are fixed";
    let (leases, fixed) = (leases().expect(registry), fixed().expect(registry));
    let lease = lease::grant(&leases, &fixed, request, clock::now())?;
    Ok(lease.inspect(|lease| store(lease, &request.holder).expect(registry)))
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
                    .get::<pgrx::Uuid>(2)?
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
        pgrx::Uuid::from_bytes(lease.token.to_be_bytes()).into(),
        holder.into(),
        lease.layout.as_str().into(),
        lease.pool.as_str().into(),
        lease.start.into(),
        lease.end.into(),
    ];
    Spi::run_with_args(QUERY, &values)
}

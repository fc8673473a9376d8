//! A backend's snowflakes, and the passes that it keeps for them.

use std::cell::{Cell, RefCell};

use distid_logic::error::Result;
use distid_logic::host::Host;
use distid_logic::identity::Identity;
use distid_logic::snowflake::{Generator, Moment, Pass, Rules};
use distid_logic::time::{MILLISECOND, Micros, SECOND};
use rustc_hash::FxHashMap;

use super::database::CurrentDatabase;
use super::server::{self, Server};
use super::session::{self, Local, MOST_REMEMBERED};
use super::sighting::Sighting;
use super::slots::{self, Slot};
use super::{clock, process, sequence, settings};

/// The coarse clock is never this far behind the precise one, unless the clock has stepped back.
const COARSE_LAG: Micros = 20 * MILLISECOND;
/// How often a session that keeps drawing tells the courier of its worker IDs.
const NOTE_EVERY: Micros = 10 * SECOND;

struct Passes {
    era: u64,
    /// Taken before each of the passes was given.
    sighting: Sighting,
    server: Server,
    slot: &'static Slot,
    rules: Rules,
    /// The last precise reading. With no lead allowed, the coarse clock alone would refuse ticks
    /// that have already begun.
    precise: Micros,
    /// When the last pass was given. One that is ahead of the clock could last for hours.
    given: Micros,
    /// The coarse clock and the statement's start from which `moment` was worked out.
    seen: (Micros, Micros),
    moment: Moment,
    own: Option<Pass>,
    shards: FxHashMap<i64, Pass>,
}

static PASSES: Local<RefCell<Option<Passes>>> = Local::new(RefCell::new(None));

/// The common call: no lock, no allocation, and nothing that can raise an error.
#[inline(always)]
pub fn quick(shard: Option<i64>) -> Option<i64> {
    let mut passes = PASSES.try_borrow_mut().ok()?;
    let passes = passes
        .as_mut()
        .filter(|passes| passes.era == session::era() && !server::is_read_only())?;
    let seen @ (coarse, started) = (clock::coarse(), clock::statement_start());
    if passes.seen != seen {
        if (coarse - passes.given).abs() > NOTE_EVERY {
            return None;
        }
        let now = if (coarse..coarse + COARSE_LAG).contains(&passes.precise) {
            passes.precise
        } else {
            coarse
        };
        (passes.seen, passes.moment) = (seen, passes.rules.moment(now, started));
    }
    let pass = match shard {
        None => passes.own.as_ref(),
        Some(worker) => passes.shards.get(&worker),
    };
    let id = pass?.draw(passes.server.atomics(), &passes.rules.layout, passes.moment)?;
    passes.slot.record(id);
    Some(id)
}

/// A transaction's first call, on the passes of an earlier one.
fn resume(shard: Option<i64>) -> Option<i64> {
    let era = session::era();
    if let Some(passes) = &mut *PASSES.borrow_mut()
        && passes.era != era
        && passes.sighting.stands()
    {
        // A procedure's transaction begins later than its statement.
        (passes.era, passes.precise, passes.seen) = (era, clock::now(), (0, 0));
    }
    quick(shard)
}

pub fn next(shard: Option<i64>) -> Result<i64> {
    let server = Server::for_writing("snowflake_next")?;
    resume(shard).map_or_else(|| issue(server, shard), Ok)
}

#[inline(never)]
fn issue(server: Server, shard: Option<i64>) -> Result<i64> {
    let (era, changes) = (session::era(), session::changes());
    let (rules, identity) = (settings::rules()?, settings::identity()?);
    let worker = match shard {
        None => identity.own()?,
        Some(id) => identity.shard(id, leased_worker(server), &rules.layout)?,
    };
    note_use(server, &identity);

    let slot = slots::own(server);
    let database = &CurrentDatabase::open()?;
    let sighting = Sighting::of(database.sequence(), changes);
    let (id, pass) = Generator {
        host: &server,
        database,
        rules,
    }
    .next(worker, clock::statement_start())?;
    // A lease may have moved to another worker ID in the meantime.
    if let Some(asked) = shard
        && i64::from(rules.layout.decode(id)?.worker) != asked
    {
        return Err(identity.not_ours(asked));
    }
    slot.record(id);

    let mut remembered = PASSES.borrow_mut();
    let earlier = remembered
        .take()
        .filter(|old| old.sighting.agrees_with(&sighting) && old.shards.len() < MOST_REMEMBERED);
    let (mut own, mut shards) = earlier
        .map(|passes| (passes.own, passes.shards))
        .unwrap_or_default();
    match shard {
        None => own = Some(pass),
        Some(worker) => drop(shards.insert(worker, pass)),
    }
    let (precise, seen, moment) = (clock::now(), (0, 0), Moment::default());
    *remembered = Some(Passes {
        era,
        sighting,
        server,
        slot,
        rules,
        precise,
        given: precise,
        seen,
        moment,
        own,
        shards,
    });
    Ok(id)
}

pub fn leased_worker(server: Server) -> Option<u32> {
    server
        .read(|state| state.member.lease)
        .map(|span| span.worker)
}

pub fn with_generator<R>(
    server: Server,
    work: impl FnOnce(&Generator<Server, CurrentDatabase>) -> Result<R>,
) -> Result<R> {
    work(&Generator {
        host: &server,
        database: &CurrentDatabase::open()?,
        rules: settings::rules()?,
    })
}

/// Tells the courier of this session's fixed worker IDs, now and then and after any change.
fn note_use(server: Server, identity: &Identity) {
    static NOTED: Local<Cell<(u64, u64, Micros)>> = Local::new(Cell::new((0, 0, 0)));
    // Before a reload is taken in, the settings may name IDs that the server has just given up.
    if identity.coordinator.is_none() || process::reload_is_pending() {
        return;
    }
    let now = clock::steady();
    let occasion = (
        server.atomics().generation(),
        settings::version(),
        now / NOTE_EVERY,
    );
    if NOTED.replace(occasion) != occasion {
        let fixed = identity.fixed();
        server.write(|state| {
            state
                .member
                .note_use(sequence::database().to_u32(), &fixed, now)
        });
    }
}

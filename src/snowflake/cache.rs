//! A backend's snowflakes, and the ranges that it caches for them.

use std::cell::RefCell;
use std::sync::Arc;

use distid_logic::error::Result;
use distid_logic::layout::Layout;
use distid_logic::snowflake::Rules;
use distid_logic::snowflake::{CachedRange, Moment};
use distid_logic::time::{MILLISECOND, Micros};
use rustc_hash::FxHashMap;

use super::database::CurrentDatabase;
use super::identity::{self, Resolved};
use super::settings;
use super::shared::SHARED;
use super::slots::{self, Slot};
use crate::pg::cache::CacheStamp;
use crate::pg::local::Local;
use crate::pg::{clock, server};

/// The coarse clock is never this far behind the precise one, unless the clock has stepped back.
const COARSE_LAG: Micros = 20 * MILLISECOND;

struct Cache {
    stamp: CacheStamp,
    resolved: Arc<Resolved>,
    slot: &'static Slot,
    rules: Rules,
    /// The last precise time. With no lead allowed, the coarse clock alone would refuse ticks that
    /// have already begun.
    precise: Micros,
    /// The coarse time from which `moment` was worked out.
    coarse: Micros,
    moment: Moment,
    own: Option<CachedRange>,
    shards: FxHashMap<i64, CachedRange>,
}

static CACHE: Local<RefCell<Option<Cache>>> = Local::new(RefCell::new(None));

/// The common call: no lock, no allocation, and nothing that can raise an error.
#[inline(always)]
fn quick(shard: Option<i64>) -> Option<i64> {
    let mut cache = CACHE.try_borrow_mut().ok()?;
    let cache = cache.as_mut().filter(|cache| cache.stamp.is_current())?;
    let coarse = clock::coarse();
    if cache.coarse != coarse {
        if cache.resolved.has_expired() {
            return None;
        }
        let is_recent = (coarse..coarse + COARSE_LAG).contains(&cache.precise);
        let now = if is_recent { cache.precise } else { coarse };
        (cache.coarse, cache.moment) = (coarse, cache.rules.moment(now, clock::statement_start()));
    }
    let range = shard.map_or(cache.own.as_ref(), |worker| cache.shards.get(&worker))?;
    let id = range.draw(&cache.rules.layout, cache.moment)?;
    cache.slot.record(id);
    Some(id)
}

/// Any call that needs no new range.
///
/// # Safety
/// It is [`unguarded`](crate::pg::unguarded).
#[inline(always)]
pub unsafe fn cached(shard: Option<i64>) -> Option<i64> {
    // SAFETY: the caller's promise, and the first attempt has ended its borrow.
    quick(shard).or_else(|| unsafe { resume(shard) })
}

/// A statement's first call, if its range is still good.
///
/// # Safety
/// It is [`unguarded`](crate::pg::unguarded).
#[inline(never)]
unsafe fn resume(shard: Option<i64>) -> Option<i64> {
    let stale = CACHE.try_borrow().ok()?.as_ref()?.stamp;
    // SAFETY: the caller's promise; the cache is not borrowed meanwhile.
    let stamp = unsafe { stale.renewed() }?;
    if let Some(cache) = &mut *CACHE.try_borrow_mut().ok()? {
        // A procedure's transaction begins later than its statement.
        (cache.stamp, cache.precise, cache.coarse) = (stamp, clock::now(), 0);
    }
    quick(shard)
}

pub fn next(shard: Option<i64>) -> Result<i64> {
    server::require_writable("snowflake_next")?;
    loop {
        let (database, stamp) = CacheStamp::around(CurrentDatabase::open)?;
        let rules = settings::rules()?;
        let (worker, mut resolved) = identity::resolve(shard, &rules.layout)?;
        let generator = database.generator(rules);
        if !database.fix_layout(rules)? {
            continue;
        }
        let slot = slots::own(SHARED.get().slots);
        let (id, range) = generator.next(worker, clock::statement_start())?;

        // While the call waited, the worker ID may have been taken away.
        if resolved.has_expired() {
            let (still, fresh) = identity::resolve(shard, &rules.layout)?;
            if still != worker {
                continue;
            }
            resolved = fresh;
        }
        require_shard(id, shard, &resolved, &rules.layout)?;
        slot.record(id);

        let mut cache = CACHE.borrow_mut();
        let earlier = cache.take().filter(|old| {
            old.stamp.agrees_with(&stamp) && old.resolved.identity == resolved.identity
        });
        let (mut own, mut shards) = earlier.map(|old| (old.own, old.shards)).unwrap_or_default();
        match shard {
            None => own = Some(range),
            Some(worker) => drop(shards.insert(worker, range)),
        }
        let (precise, coarse, moment) = (clock::now(), 0, Moment::default());
        *cache = Some(Cache {
            stamp,
            resolved,
            slot,
            rules,
            precise,
            coarse,
            moment,
            own,
            shards,
        });
        return Ok(id);
    }
}

/// A lease may have moved to another worker ID than the one that the caller named.
fn require_shard(id: i64, shard: Option<i64>, resolved: &Resolved, layout: &Layout) -> Result<()> {
    match shard {
        Some(asked) if i64::from(layout.decode(id)?.worker) != asked => {
            Err(resolved.identity.not_ours(asked))
        }
        _ => Ok(()),
    }
}

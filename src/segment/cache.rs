//! A backend's draws from tags, and the ranges that it caches for them.

use std::cell::RefCell;

use distid_logic::error::Result;
use distid_logic::segment::CachedRange;
use pgrx::pg_sys::Oid;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::shared;
use super::tag::TagSequence;
use crate::pg::cache::CacheStamp;
use crate::pg::call::Call;
use crate::pg::local::Local;
use crate::pg::types::Text;
use crate::pg::unguarded::guard;
use crate::pg::{catalog, server};

/// A call site whose tag is a constant keeps a copy, which spares it the lookup.
#[derive(Clone, Copy)]
pub struct Entry {
    stamp: CacheStamp,
    range: CachedRange,
    /// The role whose right to draw was checked; `None` if the tag is open to all.
    role: Option<Oid>,
}

impl Entry {
    #[inline(always)]
    fn draw(&self) -> Option<i64> {
        let allowed = self.role.is_none_or(|role| role == catalog::current_user());
        (allowed && self.stamp.is_current()).then(|| self.range.draw())?
    }
}

type Cache = FxHashMap<Box<[u8]>, Entry>;

static CACHE: Local<RefCell<Cache>> = Local::new(RefCell::new(Cache::with_hasher(FxBuildHasher)));

/// The common call: no lock, no allocation, and nothing that can raise an error.
#[inline]
pub fn quick(call: &Call<Entry>, tag: Text) -> Option<i64> {
    call.site()
        .map_or_else(|| look_up_and_draw(tag), Entry::draw)
}

#[inline(never)]
fn look_up_and_draw(tag: Text) -> Option<i64> {
    CACHE.try_borrow().ok()?.get(tag.plain()?)?.draw()
}

pub fn next(call: &mut Call<Entry>, tag: &[u8]) -> Result<i64> {
    server::require_writable("segment_next")?;
    let (number, entry) = resume(tag).map_or_else(|| draw_anew(tag), Ok)?;
    if call.is_constant(0) {
        call.set_site(entry);
    }
    Ok(number)
}

/// Draws from the range of another call site, or of an earlier statement.
fn resume(tag: &[u8]) -> Option<(i64, Entry)> {
    let mut cache = CACHE.borrow_mut();
    let entry = cache.get_mut(tag)?;
    // SAFETY: guarded.
    entry.stamp = unsafe { guard(|| entry.stamp.renewed()) }.unwrap_or(entry.stamp);
    Some((entry.draw()?, *entry))
}

#[inline(never)]
fn draw_anew(name: &[u8]) -> Result<(i64, Entry)> {
    let (tag, stamp) = CacheStamp::around(|| TagSequence::open(name))?;
    let role = tag.require_right()?;
    let (number, range) = tag.generator().next()?;
    let (entry, most) = (
        Entry { stamp, range, role },
        shared::live_tags().min(1 << 16),
    );
    let mut cache = CACHE.borrow_mut();
    if cache.len() > most {
        cache.clear();
    }
    cache.insert(name.into(), entry);
    Ok((number, entry))
}

//! A backend's draws from tags, and the claims that it keeps for them.

use std::cell::RefCell;

use distid_logic::error::{Code, Result, quoted};
use distid_logic::segment::{Claim, Dispenser, Tag};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::server::{self, Server};
use super::session::{self, Local, MOST_REMEMBERED};
use super::settings;
use super::tag::TagSequence;

pub type Tagged<'a> = Dispenser<'a, Server, TagSequence>;

struct Claims {
    era: u64,
    by_tag: FxHashMap<Box<[u8]>, Claim>,
}

static CLAIMS: Local<RefCell<Claims>> = Local::new(RefCell::new(Claims {
    era: 0,
    by_tag: FxHashMap::with_hasher(FxBuildHasher),
}));

/// The common call: no lock, no allocation, and no call into PostgreSQL.
#[inline]
pub fn quick(tag: &[u8]) -> Option<i64> {
    let claims = CLAIMS.try_borrow().ok()?;
    if claims.era != session::era() || server::is_read_only() {
        return None;
    }
    claims.by_tag.get(tag)?.draw()
}

pub fn next(tag: &[u8]) -> Result<i64> {
    let era = session::era();
    let (number, claim) = with_dispenser("segment_next", tag, |dispenser| dispenser.next())?;
    let mut claims = CLAIMS.borrow_mut();
    if claims.era != era || claims.by_tag.len() >= MOST_REMEMBERED {
        claims.era = era;
        claims.by_tag.clear();
    }
    claims.by_tag.insert(tag.into(), claim);
    Ok(number)
}

pub fn with_dispenser<R>(
    function: &str,
    tag: &[u8],
    work: impl FnOnce(&Tagged) -> Result<R>,
) -> Result<R> {
    let host = &Server::for_writing(function)?;
    let tag = &TagSequence::open(tag)?;
    if tag.is_global() && settings::coordinator_kind().is_none() {
        return Err(Code::NotReady.error(
            format!("global tag {} needs a coordinator", quoted(&tag.name())),
            "distid.coordinator is empty.",
            "Set distid.coordinator to the PostgreSQL database or Redis that has the tag's counter.",
        ));
    }
    work(&dispenser(host, tag))
}

pub fn dispenser<'a>(host: &'a Server, tag: &'a TagSequence) -> Tagged<'a> {
    Dispenser {
        host,
        tag,
        max_wait: settings::max_wait(),
    }
}

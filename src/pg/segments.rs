//! A backend's draws from tags, and the claims that it keeps for them.

use std::cell::RefCell;

use distid_logic::error::{Code, Result, quoted};
use distid_logic::segment::{Claim, Dispenser, Tag};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::call::Call;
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

/// The claim of a call site whose tag is a constant, which spares it the lookup.
#[derive(Clone, Copy)]
struct Remembered {
    era: u64,
    claim: Claim,
}

/// The common call: no lock, no allocation, and no call into PostgreSQL.
#[inline]
pub fn quick(call: Call) -> Option<i64> {
    if server::is_read_only() {
        return None;
    }
    match call.remembered::<Remembered>() {
        Some(known) => (known.era == session::era()).then(|| known.claim.draw())?,
        None => look_up_and_draw(call),
    }
}

#[inline(never)]
fn look_up_and_draw(call: Call) -> Option<i64> {
    let claims = CLAIMS
        .try_borrow()
        .ok()
        .filter(|claims| claims.era == session::era())?;
    claims.by_tag.get(call.plain_text(0)?)?.draw()
}

pub fn next(mut call: Call) -> Result<i64> {
    let (era, tag) = (session::era(), call.text(0));
    let (number, claim) = with_dispenser("segment_next", tag, |dispenser| dispenser.next())?;
    let mut claims = CLAIMS.borrow_mut();
    if claims.era != era || claims.by_tag.len() >= MOST_REMEMBERED {
        claims.era = era;
        claims.by_tag.clear();
    }
    claims.by_tag.insert(tag.into(), claim);
    if call.is_constant(0) {
        call.remember(Remembered { era, claim });
    }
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

//! A backend's draws from tags, and the claims that it keeps for them.

use std::cell::RefCell;

use distid_logic::error::{Code, Result, quoted};
use distid_logic::segment::{Claim, Dispenser, Tag};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::call::Call;
use super::server::{self, Server};
use super::session::{self, Local, MOST_REMEMBERED};
use super::settings;
use super::sighting::Sighting;
use super::tag::TagSequence;

pub type Tagged<'a> = Dispenser<'a, Server, TagSequence>;

/// A claim, and the era in which it may be used. A call site whose tag is a constant keeps a copy,
/// which spares it the lookup.
#[derive(Clone, Copy)]
struct Remembered {
    era: u64,
    claim: Claim,
}

impl Remembered {
    #[inline]
    fn draw(&self) -> Option<i64> {
        (self.era == session::era()).then(|| self.claim.draw())?
    }
}

type Claims = FxHashMap<Box<[u8]>, (Remembered, Sighting)>;

static CLAIMS: Local<RefCell<Claims>> =
    Local::new(RefCell::new(Claims::with_hasher(FxBuildHasher)));

/// The common call: no lock, no allocation, and no call into PostgreSQL.
#[inline]
pub fn quick(call: Call) -> Option<i64> {
    if server::is_read_only() {
        return None;
    }
    match call.remembered::<Remembered>() {
        Some(known) => known.draw(),
        None => look_up_and_draw(call),
    }
}

#[inline(never)]
fn look_up_and_draw(call: Call) -> Option<i64> {
    let claims = CLAIMS.try_borrow().ok()?;
    let (known, _) = claims.get(call.plain_text(0)?)?;
    known.draw()
}

pub fn next(mut call: Call) -> Result<i64> {
    Server::for_writing("segment_next")?;
    let tag = call.text(0);
    let (number, known) = resume(tag).map_or_else(|| claim_anew(tag), Ok)?;
    if call.is_constant(0) {
        call.remember(known);
    }
    Ok(number)
}

/// Draws on the claim of another call site, or of an earlier transaction.
fn resume(tag: &[u8]) -> Option<(i64, Remembered)> {
    let era = session::era();
    let mut claims = CLAIMS.borrow_mut();
    let (known, sighting) = claims.get_mut(tag)?;
    if known.era != era && sighting.stands() {
        known.era = era;
    }
    Some((known.draw()?, *known))
}

#[inline(never)]
fn claim_anew(tag: &[u8]) -> Result<(i64, Remembered)> {
    let (era, changes) = (session::era(), session::changes());
    with_dispenser("segment_next", tag, |dispenser| {
        let sighting = Sighting::of(dispenser.tag.sequence(), changes);
        let (number, claim) = dispenser.next()?;
        let known = Remembered { era, claim };
        let mut claims = CLAIMS.borrow_mut();
        if claims.len() >= MOST_REMEMBERED {
            claims.clear();
        }
        claims.insert(tag.into(), (known, sighting));
        Ok((number, known))
    })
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

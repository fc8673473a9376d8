//! The settings of snowflakes.

use std::ffi::{CStr, c_int};

use distid_logic::error::Result;
use distid_logic::host::Lock;
use distid_logic::layout::Layout;
use distid_logic::snowflake::Rules;
use distid_logic::workers::{Worker, WorkerSet};
use pgrx::guc::GucContext::{Postmaster, Sighup, Suset};
use pgrx::guc::GucFlags;
use pgrx::pg_sys;

use super::shared::SHARED;
use crate::citus;
use crate::pg::guc::{self, Setting, TextSetting, check_hook};
use crate::pg::local::LockedCell;
use crate::pg::{config_files, server};

pub static WORKER_ID: TextSetting = Setting::string(c"distid.worker_id", c"");
pub static SHARD_IDS: TextSetting = Setting::string(c"distid.shard_ids", c"");
pub static AUTO_POOL: TextSetting = Setting::string(c"distid.auto_pool", c"");
pub(super) static CHECK_COPIES: Setting<bool> = Setting::switch(c"distid.check_copies", true);
static LAYOUT: TextSetting = Setting::string(c"distid.layout", c"default");
static MAX_LEAD: Setting<i32> = Setting::number(c"distid.max_lead", 1_000);

/// `citus` gives `None` here, since only a database can say what it stands for.
pub fn parse_worker(text: &str, layout: &Layout) -> Result<Option<Worker>> {
    if citus::is_named_by(text) {
        return Ok(None);
    }
    Worker::parse(text, layout, |name| std::env::var(name).ok())
}

/// The layout of this run of the server, once it has been used to issue.
pub(super) fn fixed_layout() -> Option<Layout> {
    static FIXED: LockedCell<Option<Layout>> = LockedCell::new(None);
    if FIXED.get().is_none() {
        FIXED.set(SHARED.existing()?.state.read(|state| state.layout));
    }
    FIXED.get()
}

/// Keeps `layout` until the next restart, unless another session has just done so with its own.
pub(super) fn fix_layout(layout: Layout) {
    SHARED
        .get()
        .state
        .write(|state| *state.layout.get_or_insert(layout));
}

/// The server's layout. Before the first ID it follows reloads.
pub fn layout() -> Result<Layout> {
    fixed_layout().map_or_else(|| Layout::parse_leniently(&LAYOUT.text()), Ok)
}

/// The rules that the next ID would be issued under.
pub fn rules() -> Result<Rules> {
    if fixed_layout().is_none() {
        LAYOUT.require_known()?;
    }
    Ok(Rules {
        layout: fixed_layout()
            .map_or_else(|| Layout::parse_leniently(&LAYOUT.at_first_use()), Ok)?,
        max_lead: MAX_LEAD.span(),
        max_wait: server::max_wait(),
    })
}

/// Refuses an epoch that is probably a mistake. For a database that has not stored `layout` yet.
pub(super) fn check_epoch(
    layout: &Layout,
    text: impl FnOnce(&TextSetting) -> String,
) -> Result<()> {
    let text = text(&LAYOUT);
    match Layout::parse(&text) {
        Err(error) if Layout::parse_leniently(&text) == Ok(*layout) => Err(error),
        _ => Ok(()),
    }
}

/// Whether somebody has named `layout`, which is the one in use.
pub(super) fn is_chosen(layout: &Layout) -> bool {
    let is_it = |text: &str| Layout::parse_leniently(text).as_ref() == Ok(layout);
    !is_it("default")
        || match config_files::value(LAYOUT.name) {
            Ok(named) => named.is_some_and(|(text, _)| is_it(text.trim())),
            Err(_) => LAYOUT.source() != pg_sys::GucSource::PGC_S_DEFAULT,
        }
}

/// The setting and its value in use, if the configuration has another.
pub fn changed_setting() -> Option<(&'static CStr, String)> {
    let in_use = fixed_layout().or_else(|| layout().ok().filter(|_| guc::is_preloaded()))?;
    (Layout::parse_leniently(&LAYOUT.configured()) != Ok(in_use))
        .then(|| (LAYOUT.name, in_use.to_string()))
}

/// `ALTER SYSTEM` may be changing the layout too, so there a value that fits any layout will do.
fn check_under<T>(alter_system: bool, check: impl FnOnce(&Layout) -> Result<T>) -> Result<()> {
    let layout = match alter_system {
        true => Layout::with_most_workers(),
        false => layout(),
    };
    layout.map_or(Ok(()), |layout| check(&layout).map(drop))
}

pub(super) fn define() {
    let (plain, list) = (GucFlags::empty, || {
        GucFlags::from_bits_retain(pg_sys::GUC_LIST_INPUT as c_int)
    });

    // First, since the other checks need it.
    let about = c"Layout of snowflakes: a preset, key=value pairs, or both.";
    LAYOUT.define_text(
        about,
        Postmaster,
        plain(),
        check_hook!(|text, _| Layout::parse(text).map(drop)),
    );

    let about = c"Worker ID of snowflakes: a number, datacenter:machine, env:NAME, auto or citus.";
    let hook = check_hook!(|text, system| check_under(system, |layout| parse_worker(text, layout)));
    WORKER_ID.define_text(about, Suset, plain(), hook);

    let about = c"Further worker IDs that this server owns, such as 100-163,200.";
    let hook =
        check_hook!(|text, system| check_under(system, |layout| WorkerSet::shards(text, layout)));
    SHARD_IDS.define_text(about, Suset, list(), hook);

    let about = c"Worker IDs that auto draws from; empty means the upper half.";
    let hook =
        check_hook!(|text, system| check_under(system, |layout| WorkerSet::pool(text, layout)));
    AUTO_POOL.define_text(about, Sighup, list(), hook);

    let about = c"Refuses worker IDs that came with a copy of another server.";
    CHECK_COPIES.define_switch(about, Sighup);

    MAX_LEAD.define_span(
        c"How far ahead of the clock a snowflake may be issued.",
        Sighup,
        0..=i32::MAX,
    );
}

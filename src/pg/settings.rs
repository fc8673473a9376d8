//! The `distid.*` settings.
//!
//! A bad value is refused where a person types it. In a configuration file it is taken, and fails
//! each call that needs it: refusing it there would leave the default in force, and IDs issued
//! under a layout or worker ID that nobody chose cannot be taken back.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use distid_logic::cluster::lease::LONGEST_LEASE;
use distid_logic::error::{Code, Result};
use distid_logic::identity::{CoordinatorKind, Identity};
use distid_logic::layout::Layout;
use distid_logic::snowflake::Rules;
use distid_logic::time::{MILLISECOND, Micros};
use distid_logic::uuids::Node;
use distid_logic::workers::{Worker, WorkerSet};
use parking_lot::Mutex;
use pgrx::guc::GucContext::{Postmaster, Sighup, Suset};
use pgrx::guc::{GucFlags, GucRegistry, GucSetting};
use pgrx::pg_sys::GucSource;
use pgrx::{pg_guard, pg_sys};

use super::report::Report;
use super::{session, text};

type TextSetting = GucSetting<Option<CString>>;

static WORKER_ID: TextSetting = TextSetting::new(Some(c""));
static SHARD_IDS: TextSetting = TextSetting::new(Some(c""));
static LAYOUT: TextSetting = TextSetting::new(Some(c"default"));
static UUID_NODE: TextSetting = TextSetting::new(Some(c"random"));
static COORDINATOR: TextSetting = TextSetting::new(Some(c""));
static AUTO_POOL: TextSetting = TextSetting::new(Some(c""));
static MAX_LEAD: GucSetting<i32> = GucSetting::<i32>::new(1_000);
static MAX_WAIT: GucSetting<i32> = GucSetting::<i32>::new(5_000);
static LEASE_TIME: GucSetting<i32> = GucSetting::<i32>::new(600_000);
static MAX_LIVE_TAGS: GucSetting<i32> = GucSetting::<i32>::new(1024);
static WAIT_FOR_STANDBY: GucSetting<bool> = GucSetting::<bool>::new(true);

/// This process's parsed settings, until one of them changes. Never locked across a call into
/// PostgreSQL.
static IDENTITY: Mutex<Option<Arc<Identity>>> = Mutex::new(None);

static VERSION: AtomicU64 = AtomicU64::new(1);

/// Rises with each change to a setting in this process.
pub fn version() -> u64 {
    VERSION.load(Relaxed)
}

fn string(setting: &TextSetting) -> String {
    setting
        .get()
        .unwrap_or_default()
        .to_string_lossy()
        .trim()
        .to_owned()
}

fn span(setting: &GucSetting<i32>) -> Micros {
    Micros::from(setting.get()) * MILLISECOND
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub fn layout() -> Result<Layout> {
    static PARSED: OnceLock<Result<Layout>> = OnceLock::new();
    PARSED
        .get_or_init(|| Layout::parse(&string(&LAYOUT)))
        .clone()
}

pub fn rules() -> Result<Rules> {
    Ok(Rules {
        layout: layout()?,
        max_lead: span(&MAX_LEAD),
        max_wait: max_wait(),
    })
}

pub fn max_wait() -> Micros {
    span(&MAX_WAIT)
}

pub fn lease_time() -> Micros {
    span(&LEASE_TIME)
}

pub fn max_live_tags() -> usize {
    MAX_LIVE_TAGS.get() as usize
}

pub fn wait_for_standby() -> bool {
    WAIT_FOR_STANDBY.get()
}

pub fn uuid_node() -> Result<Node> {
    Node::parse(&string(&UUID_NODE))
}

/// May hold a password.
pub fn coordinator() -> String {
    string(&COORDINATOR)
}

pub fn coordinator_kind() -> Option<CoordinatorKind> {
    CoordinatorKind::of(&coordinator())
}

pub fn auto_pool() -> Result<WorkerSet> {
    WorkerSet::pool(&string(&AUTO_POOL), &layout()?)
}

pub fn identity() -> Result<Arc<Identity>> {
    if let Some(identity) = IDENTITY.lock().clone() {
        return Ok(identity);
    }
    let layout = layout()?;
    let worker = Worker::parse(&string(&WORKER_ID), &layout, environment)?;
    let shards = WorkerSet::shards(&string(&SHARD_IDS), &layout)?;
    let coordinator = coordinator_kind()
        .map(|kind| auto_pool().map(|pool| (kind, pool)))
        .transpose()?;
    let identity = Arc::new(Identity {
        worker,
        shards,
        coordinator,
    });
    *IDENTITY.lock() = Some(identity.clone());
    Ok(identity)
}

extern "C-unwind" fn changed<T>(_: T, _: *mut c_void) {
    *IDENTITY.lock() = None;
    VERSION.fetch_add(1, Relaxed);
    session::forget();
}

type Check = fn(&str, &Layout) -> Result<()>;

/// # Safety
/// `value` must be a check hook's first argument.
unsafe fn check(value: *mut *mut c_char, source: GucSource::Type, check: Check) -> bool {
    // SAFETY: the caller's promise, and plain globals of this process.
    let value = unsafe {
        let sources = [
            GucSource::PGC_S_SESSION,
            GucSource::PGC_S_TEST,
            GucSource::PGC_S_FILE,
        ];
        let typed = sources.contains(&source)
            && pg_sys::IsTransactionState()
            && pg_sys::ParallelWorkerNumber < 0;
        if !typed || (*value).is_null() {
            return true;
        }
        String::from_utf8_lossy(&text::to_utf8(CStr::from_ptr(*value).to_bytes())).into_owned()
    };
    // ALTER SYSTEM may be changing the layout too, so there any worker ID that fits some layout will do.
    let layout = match source {
        GucSource::PGC_S_FILE => Layout::parse("time=33 worker=30 sequence=0 datacenter=15"),
        _ => layout(),
    };
    match layout.map(|layout| check(&value, &layout)) {
        Ok(Err(error)) if error.code == Code::BadArgument => {
            Report::of(&error).refuse_setting();
            false
        }
        _ => true,
    }
}

macro_rules! check_hook {
    ($check:expr) => {{
        #[pg_guard]
        unsafe extern "C-unwind" fn hook(
            value: *mut *mut c_char,
            _extra: *mut *mut c_void,
            source: GucSource::Type,
        ) -> bool {
            // SAFETY: this is a check hook.
            unsafe { check(value, source, $check) }
        }
        Some(hook as _)
    }};
}

pub fn define() {
    let plain = GucFlags::empty;
    let list = || GucFlags::from_bits_retain(pg_sys::GUC_LIST_INPUT as c_int);
    let text = |name, about, setting, context, flags, check: pg_sys::GucStringCheckHook| {
        // SAFETY: the check hooks are guarded, and `changed` cannot fail.
        unsafe {
            GucRegistry::define_string_guc_with_hooks(
                name,
                about,
                c"",
                setting,
                context,
                flags,
                check,
                Some(changed),
                None,
            );
        }
    };
    let number = |name, about, setting, (least, most), context, flags| {
        // SAFETY: `changed` cannot fail.
        unsafe {
            GucRegistry::define_int_guc_with_hooks(
                name,
                about,
                c"",
                setting,
                least,
                most,
                context,
                flags,
                None,
                Some(changed),
                None,
            );
        }
    };

    let about = c"Worker ID of snowflakes: a number, datacenter:machine, env:NAME or auto.";
    let hook = check_hook!(|text, layout| Worker::parse(text, layout, environment).map(drop));
    text(c"distid.worker_id", about, &WORKER_ID, Suset, plain(), hook);

    let about = c"Further worker IDs that this server owns, such as 100-163,200.";
    let hook = check_hook!(|text, layout| WorkerSet::shards(text, layout).map(drop));
    text(c"distid.shard_ids", about, &SHARD_IDS, Suset, list(), hook);

    let about = c"Layout of snowflakes: a preset, key=value pairs, or both.";
    let hook = check_hook!(|text, _| Layout::parse(text).map(drop));
    text(c"distid.layout", about, &LAYOUT, Postmaster, plain(), hook);

    let about = c"Node of version 1 and 6 UUIDs: random, mac, or an address.";
    let hook = check_hook!(|text, _| Node::parse(text).map(drop));
    text(
        c"distid.uuid_node",
        about,
        &UUID_NODE,
        Postmaster,
        plain(),
        hook,
    );

    // No check hook, whose refusal would repeat a password.
    let about = c"Coordinator: a libpq connection string or URI, or a redis:// URL.";
    text(
        c"distid.coordinator",
        about,
        &COORDINATOR,
        Sighup,
        GucFlags::SUPERUSER_ONLY,
        None,
    );

    let about = c"Worker IDs that auto draws from; empty means the upper half.";
    let hook = check_hook!(|text, layout| WorkerSet::pool(text, layout).map(drop));
    text(c"distid.auto_pool", about, &AUTO_POOL, Sighup, list(), hook);

    let about = c"How far ahead of the clock a snowflake may be issued.";
    number(
        c"distid.max_lead",
        about,
        &MAX_LEAD,
        (0, i32::MAX),
        Sighup,
        GucFlags::UNIT_MS,
    );

    let about = c"Longest wait for the clock or the coordinator.";
    number(
        c"distid.max_wait",
        about,
        &MAX_WAIT,
        (0, i32::MAX),
        Suset,
        GucFlags::UNIT_MS,
    );

    let about = c"How long a leased worker ID outlives the coordinator.";
    let range = (1_000, (LONGEST_LEASE / MILLISECOND) as i32);
    number(
        c"distid.lease_time",
        about,
        &LEASE_TIME,
        range,
        Sighup,
        GucFlags::UNIT_MS,
    );

    let about = c"Number of tags whose ranges are kept in shared memory.";
    number(
        c"distid.max_live_tags",
        about,
        &MAX_LIVE_TAGS,
        (1, 1 << 20),
        Postmaster,
        plain(),
    );

    let about = c"Waits for synchronous standbys to confirm a reserve before it is used.";
    GucRegistry::define_bool_guc(
        c"distid.wait_for_standby",
        about,
        c"",
        &WAIT_FOR_STANDBY,
        Sighup,
        plain(),
    );

    // SAFETY: the prefix is copied.
    unsafe { pg_sys::MarkGUCPrefixReserved(c"distid".as_ptr()) };
}

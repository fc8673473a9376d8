//! Defining and reading settings, whether or not the library is preloaded.
//!
//! A bad text is refused where a person types it. In a configuration file it is taken, and fails
//! each call that needs it: refusing it there would leave the default in force, and IDs issued
//! under a layout or worker ID that nobody chose cannot be taken back.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use distid_logic::error::{Code, Result};
use distid_logic::time::{MILLISECOND, Micros};
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting, GucValue};
use pgrx::pg_sys::{self, GucSource};

use super::local::LockedCell;
use super::report::Report;
use super::{compat, config_files, invalidation, process, role_settings, text};

pub type TextSetting = Setting<Option<CString>>;

pub struct Setting<T: GucValue> {
    pub name: &'static CStr,
    value: GucSetting<T>,
    default: OnceLock<String>,
    record: AtomicPtr<pg_sys::config_generic>,
    /// The last value that was read from the files, and this process's reload time then.
    last_read: LockedCell<Option<(String, i64)>>,
    /// Whether a placeholder displaced the server's value, and the files could not restore it.
    is_lost: LockedCell<bool>,
}

static PRELOADED: LockedCell<bool> = LockedCell::new(false);

pub fn is_preloaded() -> bool {
    PRELOADED.get()
}

pub fn reserve_prefix() {
    // SAFETY: the prefix is copied.
    unsafe { pg_sys::MarkGUCPrefixReserved(c"distid".as_ptr()) };
}

/// A session's first call may come in a parallel plan, and its placeholders must apply even there.
fn with_parallel(flags: GucFlags) -> GucFlags {
    flags | GucFlags::from_bits_retain(compat::GUC_ALLOW_IN_PARALLEL)
}

extern "C-unwind" fn changed<T>(_: T, _: *mut c_void) {
    invalidation::invalidate();
}

impl<T: GucValue + 'static> Setting<T> {
    const fn new(name: &'static CStr, value: GucSetting<T>) -> Self {
        Self {
            name,
            value,
            default: OnceLock::new(),
            record: AtomicPtr::new(std::ptr::null_mut()),
            last_read: LockedCell::new(None),
            is_lost: LockedCell::new(false),
        }
    }

    pub fn get(&self) -> T {
        self.value.get()
    }

    /// This process's value, as text.
    pub fn text(&self) -> String {
        process::setting(self.name).trim().to_owned()
    }

    pub fn source(&self) -> GucSource::Type {
        // SAFETY: PostgreSQL never frees or moves the record of a defined setting.
        unsafe { self.record.load(Relaxed).as_ref() }
            .map_or(GucSource::PGC_S_DEFAULT, |record| record.source)
    }

    /// The value in the configuration files or on the command line; `None` if a file has an error.
    pub fn in_files(&self) -> Option<String> {
        let value = match config_files::value(self.name).ok()? {
            Some((value, _)) => value.trim().to_owned(),
            None => self.default.get().cloned().unwrap_or_default(),
        };
        self.last_read
            .set(Some((value.clone(), process::reload_time())));
        Some(value)
    }

    /// As [`Self::in_files`], or else the server's latest value that this process knows.
    pub fn configured(&self) -> String {
        self.in_files()
            .unwrap_or_else(|| match self.last_read.get() {
                Some((value, at)) if at == process::reload_time() => value,
                _ if self.source() <= GucSource::PGC_S_ARGV => self.text(),
                // A value from a database, a role or a session is no stand-in for the server's.
                _ => self.default.get().cloned().unwrap_or_default(),
            })
    }

    /// Refuses to let the default stand in for a value that this session cannot know.
    pub fn require_known(&self) -> Result<()> {
        if self.is_lost.get()
            && self.source() == GucSource::PGC_S_DEFAULT
            && self.in_files().is_none()
        {
            return Err(Code::NotReady.error(
                format!("the server's {} is not known", self.name.to_string_lossy()),
                "This connection tried to set it, and a configuration file has an error.",
                "Connect without that option, or correct what pg_file_settings shows.",
            ));
        }
        Ok(())
    }

    /// The value once this process has taken in the last reload.
    pub fn reloaded(&self) -> String {
        let follows_files = self.source() <= GucSource::PGC_S_FILE;
        if follows_files && process::reload_is_pending() {
            self.configured()
        } else {
            self.text()
        }
    }

    /// The value to keep until the next restart. Only preloading can define such a setting, so
    /// otherwise a feature reads it at its first use, and keeps it in shared memory.
    pub fn at_first_use(&self) -> String {
        if is_preloaded() {
            self.text()
        } else {
            self.configured()
        }
    }

    /// What this session would have started with, had its connection not set a placeholder.
    fn displaced_value(&self, per_session: bool) -> Option<(String, GucSource::Type)> {
        // SAFETY: only reads a global.
        let may_be_stored = per_session && unsafe { pg_sys::IsTransactionState() };
        match may_be_stored.then(|| role_settings::of_this_session([self.name])) {
            Some([Some(stored)]) => Some((stored, GucSource::PGC_S_DATABASE_USER)),
            _ => config_files::value(self.name)
                .inspect_err(|_| self.is_lost.set(true))
                .ok()?,
        }
    }

    fn define(
        &self,
        context: GucContext,
        default: String,
        register: impl FnOnce(&'static CStr, GucContext),
    ) {
        let per_session = matches!(context, GucContext::Suset | GucContext::Userset);
        // SAFETY: plain globals and lookups of this process; the texts are copied.
        unsafe {
            PRELOADED.set(pg_sys::process_shared_preload_libraries_in_progress);
            let had_placeholder =
                !pg_sys::GetConfigOption(self.name.as_ptr(), true, false).is_null();
            let context = match context {
                GucContext::Postmaster if !is_preloaded() => GucContext::Sighup,
                _ => context,
            };
            let record = compat::define_setting(self.name, |name| register(name, context));
            self.default.get_or_init(|| default);
            self.record.store(record, Relaxed);
            // Until now any role could set a placeholder. PostgreSQL has just refused that value,
            // but if it came with the connection, it had already displaced the server's.
            if !had_placeholder || (*record).reset_source != GucSource::PGC_S_DEFAULT {
                return;
            }
            if let Some((value, source)) = self.displaced_value(per_session) {
                let value = CString::new(value).unwrap_or_default();
                let (context, action) = (
                    pg_sys::GucContext::PGC_SIGHUP,
                    pg_sys::GucAction::GUC_ACTION_SET,
                );
                pg_sys::set_config_option(
                    self.name.as_ptr(),
                    value.as_ptr(),
                    context,
                    source,
                    action,
                    true,
                    pg_sys::DEBUG3 as c_int,
                    false,
                );
            }
        }
    }
}

impl TextSetting {
    pub const fn string(name: &'static CStr, default: &'static CStr) -> Self {
        Self::new(name, GucSetting::<Option<CString>>::new(Some(default)))
    }

    pub fn define_text(
        &'static self,
        about: &'static CStr,
        context: GucContext,
        flags: GucFlags,
        check: pg_sys::GucStringCheckHook,
    ) {
        self.define_with_hook(about, context, flags, check, changed);
    }

    /// `assign` must not fail.
    pub fn define_with_hook(
        &'static self,
        about: &'static CStr,
        context: GucContext,
        flags: GucFlags,
        check: pg_sys::GucStringCheckHook,
        assign: extern "C-unwind" fn(*const c_char, *mut c_void),
    ) {
        let default = self
            .get()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        // SAFETY: `check_hook!` guards the check.
        self.define(context, default, |name, context| unsafe {
            GucRegistry::define_string_guc_with_hooks(
                name,
                about,
                c"",
                &self.value,
                context,
                with_parallel(flags),
                check,
                Some(assign),
                None,
            );
        });
    }
}

impl Setting<i32> {
    pub const fn number(name: &'static CStr, default: i32) -> Self {
        Self::new(name, GucSetting::<i32>::new(default))
    }

    pub fn define_number(
        &'static self,
        about: &'static CStr,
        context: GucContext,
        range: RangeInclusive<i32>,
        flags: GucFlags,
    ) {
        let (least, most) = range.into_inner();
        // SAFETY: `changed` cannot fail.
        self.define(context, self.get().to_string(), |name, context| unsafe {
            GucRegistry::define_int_guc_with_hooks(
                name,
                about,
                c"",
                &self.value,
                least,
                most,
                context,
                with_parallel(flags),
                None,
                Some(changed),
                None,
            );
        });
    }

    /// A span of time, in milliseconds.
    pub fn define_span(
        &'static self,
        about: &'static CStr,
        context: GucContext,
        range: RangeInclusive<i32>,
    ) {
        self.define_number(about, context, range, GucFlags::UNIT_MS);
    }

    pub fn span(&self) -> Micros {
        Micros::from(self.get()) * MILLISECOND
    }
}

impl Setting<bool> {
    pub const fn switch(name: &'static CStr, default: bool) -> Self {
        Self::new(name, GucSetting::<bool>::new(default))
    }

    pub fn define_switch(&'static self, about: &'static CStr, context: GucContext) {
        // SAFETY: `changed` cannot fail.
        self.define(context, self.get().to_string(), |name, context| unsafe {
            GucRegistry::define_bool_guc_with_hooks(
                name,
                about,
                c"",
                &self.value,
                context,
                with_parallel(GucFlags::empty()),
                None,
                Some(changed),
                None,
            );
        });
    }

    /// As [`Self::reloaded`].
    pub fn is_on(&self) -> bool {
        let (text, mut value) = (CString::new(self.reloaded()).unwrap_or_default(), false);
        // SAFETY: reads a C string, and writes to `value` alone.
        if unsafe { pg_sys::parse_bool(text.as_ptr(), &mut value) } {
            value
        } else {
            self.get()
        }
    }
}

/// Runs `check` on a value that a person has typed, and tells it whether that was in `ALTER SYSTEM`.
///
/// # Safety
/// `value` and `source` must be a check hook's.
pub unsafe fn check_typed(
    value: *mut *mut c_char,
    source: GucSource::Type,
    check: fn(&str, bool) -> Result<()>,
) -> bool {
    // SAFETY: the caller's promise, and plain globals of this process.
    let (value, alter_system) = unsafe {
        // A reload has the same source as ALTER SYSTEM, and can come inside a transaction too.
        let running = pg_sys::ActivePortal
            .as_ref()
            .map(|portal| portal.commandTag);
        let alter_system = source == GucSource::PGC_S_FILE
            && running == Some(pg_sys::CommandTag::CMDTAG_ALTER_SYSTEM);
        let typed =
            alter_system || [GucSource::PGC_S_SESSION, GucSource::PGC_S_TEST].contains(&source);
        if !typed
            || !pg_sys::IsTransactionState()
            || pg_sys::ParallelWorkerNumber >= 0
            || (*value).is_null()
        {
            return true;
        }
        (CStr::from_ptr(*value).to_bytes(), alter_system)
    };
    const MOST_BYTES: usize = 1 << 20;
    let outcome = match value.len() {
        ..=MOST_BYTES => check(&String::from_utf8_lossy(text::to_utf8(value)), alter_system),
        length => Err(Code::BadArgument.error(
            "the value of a distid setting is too long",
            format!("It has {length} bytes, and the limit is {MOST_BYTES}."),
            "Write runs of worker IDs as ranges, such as 100-163.",
        )),
    };
    match outcome {
        Err(error) if error.code == Code::BadArgument => {
            Report::of(&error).refuse_setting();
            false
        }
        _ => true,
    }
}

/// A check hook that calls [`check_typed`].
macro_rules! check_hook {
    ($check:expr) => {{
        #[pgrx::pg_guard]
        unsafe extern "C-unwind" fn hook(
            value: *mut *mut std::ffi::c_char,
            _extra: *mut *mut std::ffi::c_void,
            source: pgrx::pg_sys::GucSource::Type,
        ) -> bool {
            // SAFETY: this is a check hook.
            unsafe { $crate::pg::guc::check_typed(value, source, $check) }
        }
        Some(hook as _)
    }};
}
pub(crate) use check_hook;

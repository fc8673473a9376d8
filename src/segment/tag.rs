//! A tag is a sequence of its name, and its settings are that sequence's options.

use std::ffi::{CStr, CString, c_int};

use distid_logic::error::{Code, Error, Result, quoted};
use distid_logic::mark::Mark;
use distid_logic::segment::{self, Generator, LARGEST_STEP, Options, Tag};
use distid_logic::series::Series;
use pgrx::guc::GucContext;
use pgrx::pg_sys::{self, LOCKMODE, Oid};

use crate::pg::catalog::{self, schema_oid};
use crate::pg::guc::Setting;
use crate::pg::lock::ACCESS_SHARE;
use crate::pg::sequence::Sequence;
use crate::pg::server::{self, Server};
use crate::pg::text;
use crate::{citus, link};

static ALLOW_GLOBAL_TAGS: Setting<bool> = Setting::switch(c"distid.allow_global_tags", false);

/// Each schema, and whether its tags are global. Should a restore leave a name in both, the global
/// tag wins: drawing locally could repeat another server's numbers.
const SCHEMAS: [(&CStr, bool); 2] = [(c"distid_global_tags", true), (c"distid_tags", false)];

/// PostgreSQL would cut a longer name without a word.
const MOST_BYTES: usize = 63;

pub struct TagSequence {
    sequence: Sequence,
    global: bool,
}

pub fn checked_name(tag: &[u8]) -> Result<CString> {
    let fits = (1..=MOST_BYTES).contains(&tag.len());
    fits.then(|| CString::new(tag).ok())
        .flatten()
        .ok_or_else(|| {
            Code::BadArgument.error(
                format!("invalid tag name {}", quoted(&text::to_string(tag))),
                format!(
                    "It has {} bytes, and a tag has 1 to {MOST_BYTES}.",
                    tag.len()
                ),
                "Choose a name of that length.",
            )
        })
}

impl TagSequence {
    fn find(tag: &[u8], mode: LOCKMODE) -> Result<Option<Self>> {
        let name = checked_name(tag)?;
        for (schema, global) in SCHEMAS {
            if let Some(sequence) = Sequence::find(schema, &name, mode)? {
                return Ok(Some(Self { sequence, global }));
            }
        }
        Ok(None)
    }

    /// For drawing from.
    pub fn open(tag: &[u8]) -> Result<Self> {
        let tag = Self::open_any(tag)?;
        if tag.global {
            require_coordinator(&tag.name())?;
        } else if citus::refuses_local_tags() {
            return Err(Code::NotReady.error(
                format!("tag {} is not global, and this is a Citus worker", quoted(&tag.name())),
                "A tag of that name on another node would give the same numbers.",
                "Note its highest reserved_to in segment_status on any node, and drop it. Make a global \
                 tag that starts above that, and call segment_distribute() on the Citus coordinator.",
            ));
        }
        Ok(tag)
    }

    /// As [`Self::open`], even if it is global and this database may not use a coordinator.
    pub fn open_any(tag: &[u8]) -> Result<Self> {
        let tag = Self::find(tag, ACCESS_SHARE)?.ok_or_else(|| unknown(tag))?;
        tag.sequence.require_settled()?;
        Ok(tag)
    }

    pub fn generator(&self) -> Generator<'_, Server, Self> {
        Generator {
            host: &Server,
            tag: self,
            max_wait: server::max_wait(),
        }
    }

    /// The right to draw is SELECT on the sequence. USAGE or UPDATE would allow a direct `nextval`
    /// or `setval`, which races a refill. Returns the role that has it, or `None` if all have.
    /// A closed tag has a function of its name, for when a restore has left out the ACL.
    /// A sequence option would do too, but changing one waits for the transactions that have
    /// drawn, so a role could put off the loss of its own right.
    pub fn require_right(&self) -> Result<Option<Oid>> {
        let is_closed = || self.sequence.has_namesake_function();
        let mut roles = [None, Some(catalog::current_user())].into_iter();
        roles
            .find(|role| {
                self.sequence
                    .allows_select(role.unwrap_or(Oid::INVALID), is_closed)
            })
            .ok_or_else(|| {
                Code::Forbidden.error(
                format!("permission denied for tag {}", quoted(&self.name())),
                "The tag is closed to PUBLIC, and the current role has no right to draw from it.",
                "The database's owner can give that right with segment_grant().",
            )
            })
    }

    /// Takes the lock for ALTER or for DROP, and has other sessions watch for the commit.
    pub fn lock_for_ddl(tag: &[u8], to_drop: bool) -> Result<Oid> {
        let mode = if to_drop {
            pg_sys::AccessExclusiveLock
        } else {
            pg_sys::ShareRowExclusiveLock
        };
        let Self { sequence, .. } =
            Self::find(tag, mode as LOCKMODE)?.ok_or_else(|| unknown(tag))?;
        if !to_drop {
            sequence.restore()?;
        }
        segment::expect_ddl(&Server, sequence.key());
        Ok(sequence.oid())
    }

    /// Runs `look` under a lock of its own, so that a view of many tags fills no lock table.
    /// `None` if `oid` is no tag, or open DDL is in the way.
    pub fn glance<R>(oid: Oid, look: impl FnOnce(&Self) -> Result<R>) -> Option<R> {
        // SAFETY: catalog lookups, and a lock that is released under the same resource owner.
        unsafe {
            if !pg_sys::ConditionalLockRelationOid(oid, ACCESS_SHARE) {
                return None;
            }
            let namespace = pg_sys::get_rel_namespace(oid);
            let schema = SCHEMAS
                .iter()
                .find(|(schema, _)| namespace != Oid::INVALID && schema_oid(schema) == namespace);
            let seen = schema.and_then(|&(_, global)| {
                look(&Self {
                    sequence: Sequence::open(oid).ok()?.without_waiting(),
                    global,
                })
                .ok()
            });
            pg_sys::UnlockRelationOid(oid, ACCESS_SHARE);
            seen
        }
    }
}

impl AsRef<Sequence> for TagSequence {
    fn as_ref(&self) -> &Sequence {
        &self.sequence
    }
}

impl Tag for TagSequence {
    fn mark(&self) -> &impl Mark {
        &self.sequence
    }

    fn name(&self) -> String {
        self.sequence.name()
    }

    fn is_global(&self) -> bool {
        self.global
    }

    fn options(&self) -> Result<Options> {
        /// `seqstart`, `seqincrement`, `seqmax` and `seqcache` of `pg_sequence`.
        const COLUMNS: [i16; 4] = [3, 4, 5, 7];
        // SAFETY: a locked sequence has this row, and these columns are bigints and never null.
        let [start, stride, max, step] = unsafe {
            let cache = pg_sys::SysCacheIdentifier::SEQRELID as c_int;
            let row = pg_sys::SearchSysCache1(cache, self.sequence.oid().into());
            assert!(!row.is_null(), "a sequence has no row in pg_sequence");
            let values = COLUMNS.map(|column| {
                pg_sys::SysCacheGetAttr(cache, row, column, &mut false).value() as i64
            });
            pg_sys::ReleaseSysCache(row);
            values
        };
        if start < 0 || stride < 1 {
            return Err(Code::NotReady.error(
                format!(
                    "the sequence of tag {} does not count up from 0 or above",
                    quoted(&self.name())
                ),
                format!("It has START {start} and INCREMENT {stride}."),
                "Set start and stride with segment_alter().",
            ));
        }
        Ok(Options {
            series: Series { start, stride, max },
            step: (step as u64).min(LARGEST_STEP),
        })
    }
}

fn unknown(tag: &[u8]) -> Box<Error> {
    // Enough for a hint, and few enough that the error stays quick.
    const MOST_COMPARED: usize = 2000;
    let names = SCHEMAS
        .iter()
        .flat_map(|(schema, _)| catalog::relation_names(schema, MOST_COMPARED));
    let names: Vec<_> = names.map(|name| text::to_string(&name)).collect();
    let mut error = segment::unknown_tag(&text::to_string(tag), &names);
    // The usual hint would have each node make a series of its own.
    if citus::is_worker() {
        error.hint = "This is a Citus worker. On the Citus coordinator, make it a global tag and \
                      call segment_distribute()."
            .into();
    }
    error
}

fn require_coordinator(tag: &str) -> Result<()> {
    if link::kind().is_none() {
        return Err(Code::NotReady.error(
            format!("global tag {} needs a coordinator", quoted(tag)),
            "distid.coordinator is empty.",
            "Name the PostgreSQL database or Redis that has the tag's counter: LOAD 'distid'; \
             ALTER SYSTEM SET distid.coordinator = '...'; SELECT pg_reload_conf();",
        ));
    }
    // Otherwise any database's owner could use up the counter of another database's tag.
    if !ALLOW_GLOBAL_TAGS.get() && !superuser_created_extension_here() {
        return Err(Code::Forbidden.error(
            format!("permission denied for global tag {}", quoted(tag)),
            "All databases share the coordinator's counters, and no superuser ran CREATE EXTENSION in this very database.",
            "As a superuser, run ALTER DATABASE ... SET distid.allow_global_tags = on; then reconnect.",
        ));
    }
    link::require_usable()?;
    link::ensure_worker();
    Ok(())
}

/// A database that is made from a template has the template's extension, with that one's owner.
fn superuser_created_extension_here() -> bool {
    let home = catalog::function_body(c"distid_state", c"home_database");
    // The schemas of earlier versions lack that function.
    let is_home =
        home.is_none_or(|body| body == format!("SELECT {}::oid", server::database().to_u32()));
    catalog::extension_belongs_to_superuser()
        && (is_home || catalog::database_belongs_to_superuser())
}

/// The error that a draw from a global tag of this database would end in, whichever it is.
pub fn check_global_tags() -> Result<()> {
    let any = catalog::relation_names(SCHEMAS[0].0, 1).pop();
    any.map_or(Ok(()), |tag| require_coordinator(&text::to_string(&tag)))
}

pub(super) fn define_settings() {
    let about = c"Allows global tags in a database where no superuser created the extension.";
    ALLOW_GLOBAL_TAGS.define_switch(about, GucContext::Suset);
}

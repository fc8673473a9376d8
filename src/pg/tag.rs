//! A tag is a sequence of its name, and its settings are that sequence's options.

use std::ffi::{CStr, CString, c_int};

use distid_logic::error::{Code, Error, Result, quoted};
use distid_logic::mark::Mark;
use distid_logic::segment::{self, LARGEST_STEP, Options, Series, Tag};
use pgrx::pg_sys::{self, LOCKMODE, Oid};

use super::sequence::{ACCESS_SHARE, Sequence};
use super::server::Server;
use super::text;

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
        let tag = Self::find(tag, ACCESS_SHARE)?.ok_or_else(|| unknown(tag))?;
        tag.sequence.require_settled()?;
        Ok(tag)
    }

    pub fn sequence(&self) -> &Sequence {
        &self.sequence
    }

    /// Takes the lock for ALTER or for DROP, and has other sessions watch for the commit.
    pub fn seize(tag: &[u8], to_drop: bool) -> Result<Oid> {
        let mode = if to_drop {
            pg_sys::AccessExclusiveLock
        } else {
            pg_sys::ShareRowExclusiveLock
        };
        let Self { sequence, .. } =
            Self::find(tag, mode as LOCKMODE)?.ok_or_else(|| unknown(tag))?;
        if let Ok(server) = Server::get() {
            segment::cast_doubt(&server, sequence.key());
        }
        Ok(sequence.oid())
    }

    /// Runs `look` under a lock of its own, so that a view of many tags fills no lock table.
    /// `None` if `oid` is no tag, or is being dropped.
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
                    sequence: Sequence::open(oid).ok()?,
                    global,
                })
                .ok()
            });
            pg_sys::UnlockRelationOid(oid, ACCESS_SHARE);
            seen
        }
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

fn schema_oid(schema: &CStr) -> Oid {
    // SAFETY: a catalog lookup.
    unsafe { pg_sys::get_namespace_oid(schema.as_ptr(), true) }
}

fn all_names() -> Vec<String> {
    let schemas = SCHEMAS.map(|(schema, _)| schema_oid(schema));
    let mut names = Vec::new();
    // SAFETY: a plain scan of pg_class, whose rows are copied from before the next is fetched.
    unsafe {
        let catalog = pg_sys::table_open(pg_sys::RelationRelationId, ACCESS_SHARE);
        let scan = pg_sys::systable_beginscan(
            catalog,
            Oid::INVALID,
            false,
            std::ptr::null_mut(),
            0,
            std::ptr::null_mut(),
        );
        while let Some(row) = pg_sys::systable_getnext(scan).as_mut() {
            let class = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_class>(row);
            if schemas.contains(&class.relnamespace) {
                names.push(text::name_to_string(&class.relname));
            }
        }
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(catalog, ACCESS_SHARE);
    }
    names
}

fn unknown(tag: &[u8]) -> Box<Error> {
    segment::unknown_tag(&text::to_string(tag), &all_names())
}

//! Finding the key of a prefix in `distid_state.public_id_keys`.
//!
//! The table is read directly, with no SQL. So the caller needs no right on it, no code runs with
//! raised rights, and no plan holds a key. It is read with the caller's snapshot, and a key is cached
//! only while that stays the same. So no writer has to announce a change, be it `pg_restore` or a
//! subscription.

use std::rc::Rc;

use distid_logic::error::Result;
use distid_logic::public_id::{Codec, unknown_prefix};
use pgrx::pg_sys::{self, CommandId, Oid, Snapshot, SubTransactionId, TransactionId};
use pgrx::{FromDatum, IntoDatum};

use crate::pg::invalidation::xact_version;
use crate::pg::lock::ACCESS_SHARE;
use crate::pg::memo::Memo;
use crate::pg::types::Text;
use crate::pg::{catalog, server};

// Declared here to spare each row pgrx's error guard; they only return globals.
unsafe extern "C" {
    fn ActiveSnapshotSet() -> bool;
    fn GetActiveSnapshot() -> Snapshot;
    fn GetCurrentSubTransactionId() -> SubTransactionId;
}

/// Equal for two snapshots of one backend only if they see the same rows.
#[derive(PartialEq)]
struct Visibility {
    /// Our own changes: those of earlier commands, unless they were rolled back.
    own: (u64, SubTransactionId, CommandId),
    /// Others' changes. Below one `xmax`, the running transactions can only become fewer.
    others: (TransactionId, u32, i32),
}

static CODECS: Memo<Visibility, Vec<u8>, Codec> = Memo::new();

#[inline]
pub fn codec(prefix: Text) -> Result<Rc<Codec>> {
    // SAFETY: a function runs in a transaction, and the snapshot lasts as long as this call.
    let (snapshot, visibility) = unsafe {
        let snapshot = match ActiveSnapshotSet() {
            true => &mut *GetActiveSnapshot(),
            false => &mut *pg_sys::GetTransactionSnapshot(),
        };
        let visibility = Visibility {
            own: (
                xact_version(),
                GetCurrentSubTransactionId(),
                snapshot.curcid,
            ),
            others: (snapshot.xmax, snapshot.xcnt, snapshot.subxcnt),
        };
        (&raw mut *snapshot, visibility)
    };
    CODECS.get(visibility, prefix.bytes(), || {
        // SAFETY: as above.
        match unsafe { read_key(prefix.bytes(), snapshot) } {
            Some(key) => Codec::new(&prefix.short(), key),
            None => Err(unknown_prefix(&prefix.short())),
        }
    })
}

/// The key is in the call's memory context.
///
/// # Safety
/// `snapshot` must be a live MVCC snapshot.
#[cold]
unsafe fn read_key<'a>(prefix: &[u8], snapshot: Snapshot) -> Option<&'a [u8]> {
    let (schema, prefix) = (catalog::schema_oid(c"distid_state"), prefix.into_datum()?);
    // SAFETY: only a superuser can alter the table, whose columns are the prefix and the key, both
    // NOT NULL. Its replica identity is its primary key. On an error the abort closes the scan.
    unsafe {
        let table = pg_sys::get_relname_relid(c"public_id_keys".as_ptr(), schema);
        let table = pg_sys::try_table_open(table, ACCESS_SHARE).as_mut()?;
        // The table is unlogged while it is empty, and a standby then has no file for it.
        if (*table.rd_rel).relpersistence as u8 == pg_sys::RELPERSISTENCE_UNLOGGED
            && server::is_standby()
        {
            pg_sys::table_close(table, ACCESS_SHARE);
            return None;
        }
        let index = pg_sys::RelationGetReplicaIndex(table);
        let mut condition = pg_sys::ScanKeyData::default();
        let equal = pg_sys::BTEqualStrategyNumber as u16;
        pg_sys::ScanKeyInit(&mut condition, 1, equal, pg_sys::F_TEXTEQ.into(), prefix);

        let snapshot = pg_sys::RegisterSnapshot(snapshot);
        let indexed = index != Oid::INVALID;
        let scan = pg_sys::systable_beginscan(table, index, indexed, snapshot, 1, &mut condition);
        let key = pg_sys::systable_getnext(scan).as_mut().and_then(|row| {
            let mut is_null = false;
            let key =
                pg_sys::SPI_getbinval(pg_sys::heap_copytuple(row), table.rd_att, 2, &mut is_null);
            <&[u8]>::from_datum(key, is_null)
        });
        pg_sys::systable_endscan(scan);
        pg_sys::UnregisterSnapshot(snapshot);
        pg_sys::table_close(table, ACCESS_SHARE);
        key
    }
}

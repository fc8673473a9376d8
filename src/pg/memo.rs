//! A backend's cache of values that all go stale together.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

use distid_logic::error::Result;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::local::Local;

/// One more entry empties the cache.
const CAPACITY: usize = 256;

struct Entries<Version, Key, Value> {
    version: Option<Version>,
    values: FxHashMap<Key, Rc<Value>>,
}

/// Values are shared, so that one outlives its entry while a caller still uses it.
pub struct Memo<Version, Key, Value>(Local<RefCell<Entries<Version, Key, Value>>>);

impl<Version: PartialEq, Key: Hash + Eq, Value> Memo<Version, Key, Value> {
    pub const fn new() -> Self {
        Self(Local::new(RefCell::new(Entries {
            version: None,
            values: FxHashMap::with_hasher(FxBuildHasher),
        })))
    }

    /// The value of `key` under `version`. `load` may use this cache too. An error is not kept.
    #[inline]
    pub fn get<Query: Hash + Eq + ToOwned<Owned = Key> + ?Sized>(
        &self,
        version: Version,
        key: &Query,
        load: impl FnOnce() -> Result<Value>,
    ) -> Result<Rc<Value>>
    where
        Key: Borrow<Query>,
    {
        let version = Some(version);
        let entries = RefCell::borrow(&self.0);
        if entries.version == version
            && let Some(value) = entries.values.get(key)
        {
            return Ok(value.clone());
        }
        drop(entries);
        let value = Rc::new(load()?);
        let mut entries = self.0.borrow_mut();
        if entries.version != version || entries.values.len() >= CAPACITY {
            entries.values.clear();
            entries.version = version;
        }
        entries.values.insert(key.to_owned(), value.clone());
        Ok(value)
    }
}

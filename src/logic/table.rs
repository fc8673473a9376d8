//! A hash table of fixed size that lives in shared memory, and evicts to make room.

/// Names a mark within a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub database: u32,
    pub sequence: u32,
}

/// Room for one entry, and the head of one hash chain.
#[derive(Default)]
pub struct Row<V> {
    head: Option<u32>,
    next: Option<u32>,
    /// In the first row: where the search for a row to evict stopped last.
    hand: u32,
    key: Option<Key>,
    pub(crate) value: V,
}

/// An entry keeps its row for as long as it lives, so a row's number can index other arrays.
pub(crate) trait Table<V> {
    fn row_of(&self, key: Key) -> Option<usize>;
    fn find(&self, key: Key) -> Option<&V>;
    fn find_mut(&mut self, key: Key) -> Option<&mut V>;
    /// Gives `key`, which must be absent, a row: a free one, or one that `keep` lets go, or after
    /// a whole lap any. The row still holds its last value, for the caller to retire and replace.
    fn insert(&mut self, key: Key, keep: impl FnMut(usize, &mut V) -> bool) -> usize;
    fn remove(&mut self, key: Key);
    fn clear(&mut self);
}

impl<V> Row<V> {
    pub(crate) fn entry(&self) -> Option<(Key, &V)> {
        Some((self.key?, &self.value))
    }
}

fn bucket<V>(rows: &[Row<V>], key: Key) -> usize {
    let both = u64::from(key.database) << 32 | u64::from(key.sequence);
    (both.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize % rows.len().max(1)
}

fn chain<V>(rows: &[Row<V>], key: Key) -> impl Iterator<Item = usize> {
    let head = rows.get(bucket(rows, key)).and_then(|row| row.head);
    std::iter::successors(head, |&row| rows[row as usize].next).map(|row| row as usize)
}

impl<V> Table<V> for [Row<V>] {
    fn row_of(&self, key: Key) -> Option<usize> {
        chain(self, key).find(|&row| self[row].key == Some(key))
    }

    fn find(&self, key: Key) -> Option<&V> {
        self.row_of(key).map(|row| &self[row].value)
    }

    fn find_mut(&mut self, key: Key) -> Option<&mut V> {
        self.row_of(key).map(|row| &mut self[row].value)
    }

    fn insert(&mut self, key: Key, mut keep: impl FnMut(usize, &mut V) -> bool) -> usize {
        let mut row = self[0].hand as usize;
        for _ in 0..=self.len() {
            row = (row + 1) % self.len();
            if self[row].key.is_none() || !keep(row, &mut self[row].value) {
                break;
            }
        }
        self[0].hand = row as u32;
        if let Some(evicted) = self[row].key {
            self.remove(evicted);
        }
        self[row].next = self[bucket(self, key)].head.replace(row as u32);
        self[row].key = Some(key);
        row
    }

    fn remove(&mut self, key: Key) {
        let Some(row) = self.row_of(key) else { return };
        let before = chain(self, key).take_while(|&other| other != row).last();
        match before {
            Some(before) => self[before].next = self[row].next,
            None => self[bucket(self, key)].head = self[row].next,
        }
        self[row].key = None;
    }

    fn clear(&mut self) {
        for row in self {
            (row.head, row.key) = (None, None);
        }
    }
}

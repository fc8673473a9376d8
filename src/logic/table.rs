//! A hash table of fixed size that lives in shared memory, and evicts to make room.

/// Names a mark within a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub database: u32,
    pub sequence: u32,
}

/// A place for one entry, which doubles as the head of one hash chain.
#[derive(Default)]
pub struct Row<V> {
    head: Option<u32>,
    next: Option<u32>,
    key: Option<Key>,
    value: V,
}

/// An entry keeps its row for as long as it lives, so a row's number can index other arrays.
pub struct Table<V: 'static> {
    rows: &'static mut [Row<V>],
    hand: usize,
}

impl<V> Table<V> {
    pub fn new(rows: &'static mut [Row<V>]) -> Self {
        Self { rows, hand: 0 }
    }

    fn bucket(&self, key: Key) -> usize {
        let both = u64::from(key.database) << 32 | u64::from(key.sequence);
        (both.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize % self.rows.len()
    }

    fn chain(&self, key: Key) -> impl Iterator<Item = usize> + '_ {
        let head = self.rows[self.bucket(key)].head;
        std::iter::successors(head, |&row| self.rows[row as usize].next).map(|row| row as usize)
    }

    pub fn row_of(&self, key: Key) -> Option<usize> {
        self.chain(key).find(|&row| self.rows[row].key == Some(key))
    }

    pub fn get(&self, key: Key) -> Option<&V> {
        self.row_of(key).map(|row| &self[row])
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut V> {
        self.row_of(key).map(|row| &mut self[row])
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &V)> {
        self.rows
            .iter()
            .filter_map(|row| Some((row.key?, &row.value)))
    }

    /// Gives `key`, which must be absent, a row. The row still holds its last value, for the
    /// caller to retire and replace. A hand sweeps for one that is free or that `spare` lets go,
    /// and takes any on its second lap.
    pub fn claim(&mut self, key: Key, mut spare: impl FnMut(usize, &mut V) -> bool) -> usize {
        for _ in 0..=self.rows.len() {
            self.hand = (self.hand + 1) % self.rows.len();
            let row = &mut self.rows[self.hand];
            if row.key.is_none() || !spare(self.hand, &mut row.value) {
                break;
            }
        }
        let row = self.hand;
        if let Some(evicted) = self.rows[row].key {
            self.remove(evicted);
        }
        let bucket = self.bucket(key);
        self.rows[row].next = self.rows[bucket].head.replace(row as u32);
        self.rows[row].key = Some(key);
        row
    }

    pub fn remove(&mut self, key: Key) {
        let Some(row) = self.row_of(key) else { return };
        let before = self.chain(key).take_while(|&other| other != row).last();
        let (bucket, next) = (self.bucket(key), self.rows[row].next);
        match before {
            Some(before) => self.rows[before].next = next,
            None => self.rows[bucket].head = next,
        }
        self.rows[row].key = None;
    }

    pub fn clear(&mut self) {
        for row in self.rows.iter_mut() {
            (row.head, row.key) = (None, None);
        }
    }
}

impl<V> std::ops::Index<usize> for Table<V> {
    type Output = V;

    fn index(&self, row: usize) -> &V {
        &self.rows[row].value
    }
}

impl<V> std::ops::IndexMut<usize> for Table<V> {
    fn index_mut(&mut self, row: usize) -> &mut V {
        &mut self.rows[row].value
    }
}

//! Every ID that a session received, and the promises that each new one must keep.

use std::collections::{BTreeMap, HashMap};

/// IDs that must ascend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Tag {
        machine: usize,
        tag: u32,
    },
    /// What was issued under one worker ID, or, for none, what an advance or a restore set.
    Database {
        machine: usize,
        database: u32,
        worker: Option<u32>,
    },
    /// All the databases of a machine, until it fails over.
    Worker {
        machine: usize,
        failovers: u32,
        worker: u32,
    },
}

/// IDs that must differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Tag { machine: Option<usize>, tag: u32 },
    Leased,
    Database { machine: usize, database: u32 },
    Machine { machine: usize, failovers: u32 },
}

pub type Floors = BTreeMap<Stream, i64>;

#[derive(Default)]
pub struct History {
    /// What a call that starts now must exceed.
    pub calls: Floors,
    /// What a transaction that starts now must exceed, which is all that a restore can ask.
    pub transactions: Floors,
    received: HashMap<(Space, i64), usize>,
    pub count: usize,
}

pub fn raise(floors: &mut Floors, stream: Stream, id: i64) {
    let floor = floors.entry(stream).or_insert(id);
    *floor = id.max(*floor);
}

pub fn assert_above(floors: &Floors, stream: Stream, id: i64) {
    let floor = floors.get(&stream).copied().unwrap_or(-1);
    assert!(id > floor, "{id} came after {floor} in {stream:?}");
}

impl History {
    /// `before` is [`Self::calls`] as it was when the call began.
    pub fn receive(&mut self, id: i64, spaces: &[Space], streams: &[Stream], before: &Floors) {
        self.count += 1;
        for &space in spaces {
            let earlier = self.received.insert((space, id), self.count);
            assert_eq!(earlier, None, "{id} came twice in {space:?}");
        }
        for &stream in streams {
            assert_above(before, stream, id);
            raise(&mut self.calls, stream, id);
        }
    }
}

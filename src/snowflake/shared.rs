//! The snowflakes' shared memory.

use std::sync::atomic::AtomicU64;

use distid_logic::coordinator::Link;
use distid_logic::host::Lock;
use distid_logic::snowflake::{Atomics, Event, Host, State};
use distid_logic::time::show_moment;

use super::slots::{self, Slot};
use crate::pg::server::Server;
use crate::pg::shmem::{Locked, Segment};
use crate::pg::{process, report};

pub struct Shared {
    pub atomics: &'static Atomics,
    pub state: Locked<State>,
    pub(super) slots: &'static [Slot],
    /// For `distid.worker_id` and `distid.shard_ids`: a hash of the value, and its reload time.
    pub(super) published: Locked<[Option<(u64, i64)>; 2]>,
    /// How often a new process has published the postmaster's values.
    pub(super) answers: &'static AtomicU64,
}

// SAFETY: the parts are fixed for a run of the server, and hold no pointers.
pub static SHARED: Segment<Shared> = unsafe {
    Segment::new(
        1,
        c"distid snowflakes",
        || size_of::<Atomics>() + size_of::<State>() + process::count() * size_of::<Slot>(),
        |block| Shared {
            atomics: block.value(|| Atomics::new(u64::from_ne_bytes(process::random()))),
            state: block.locked(State::default),
            slots: block.slice(process::count()),
            published: block.locked(Default::default),
            answers: block.value(AtomicU64::default),
        },
    )
};

impl Lock<State> for Server {
    fn read<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        SHARED.get().state.read(look)
    }

    fn write<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        SHARED.get().state.write(change)
    }
}

impl Host for Server {
    fn atomics(&self) -> &'static Atomics {
        SHARED.get().atomics
    }

    fn link(&self) -> &impl Link {
        self
    }

    fn note(&self, event: Event) {
        match event {
            Event::Waited => slots::own(SHARED.get().slots).waits.count(),
            Event::ClockRefused => slots::own(SHARED.get().slots).refusals.count(),
            Event::LastYear(end) => report::warning(
                "the snowflake layout runs out within a year",
                &format!("No ID can be issued from {} on.", show_moment(end)),
                "Set distid.layout to one with more time bits whose IDs are larger, restart, and \
                 call snowflake_accept_layout() in each database.",
            ),
        }
    }
}

//! The extension's block of shared memory.
//!
//! The postmaster builds it at each start and after each backend crash, and every backend
//! inherits it at the same address. [`Shared::state`] is guarded by [`Shared::lock`]; the rest is
//! atomic or never changes. Nothing in it survives a crash.

use std::cell::UnsafeCell;
use std::ffi::CStr;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use distid_logic::shared::{Arena, Atomics, Capacity, State};
use distid_logic::uuids::{Node, Origin, RisingClock};
use pgrx::{pg_guard, pg_sys};

use super::settings;
use super::slots::Slot;

const NAME: &CStr = c"distid";

pub struct Shared {
    pub atomics: Atomics,
    pub state: UnsafeCell<State>,
    pub lock: *mut pg_sys::LWLock,
    pub slots: &'static [Slot],
    pub gregorian_clock: RisingClock,
    pub unix_clock: RisingClock,
    /// `None` if `distid.uuid_node` is invalid.
    pub origin: Option<Origin>,
    pub courier_latch: AtomicPtr<pg_sys::Latch>,
    /// `distid.wait_for_standby` is off. A backend takes in no reload while it waits, so the
    /// background worker says so here.
    pub standby_waived: AtomicBool,
}

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());
static EARLIER_HOOKS: OnceLock<(
    pg_sys::shmem_request_hook_type,
    pg_sys::shmem_startup_hook_type,
)> = OnceLock::new();

/// `None` unless the library was preloaded.
#[inline]
pub fn shared() -> Option<&'static Shared> {
    // SAFETY: null, or built before this process was forked and mapped for as long as it lives.
    unsafe { SHARED.load(Relaxed).as_ref() }
}

pub fn request() {
    // SAFETY: called once, while the postmaster preloads.
    unsafe {
        EARLIER_HOOKS.get_or_init(|| (pg_sys::shmem_request_hook, pg_sys::shmem_startup_hook));
        pg_sys::shmem_request_hook = Some(on_request);
        pg_sys::shmem_startup_hook = Some(on_startup);
    }
}

fn capacity() -> Capacity {
    Capacity {
        words: 1024,
        databases: 1024,
        tags: settings::max_live_tags(),
        requests: 256,
    }
}

fn backends() -> usize {
    // SAFETY: a plain global, which is settled before the hooks run.
    unsafe { pg_sys::MaxBackends as usize }
}

fn bytes() -> usize {
    const ALIGNMENT: usize = 1024;
    size_of::<Shared>() + capacity().bytes() + backends() * size_of::<Slot>() + ALIGNMENT
}

#[pg_guard]
unsafe extern "C-unwind" fn on_request() {
    // SAFETY: this is the hook in which to ask.
    unsafe {
        if let Some(&(Some(earlier), _)) = EARLIER_HOOKS.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| earlier());
        }
        pg_sys::RequestAddinShmemSpace(bytes());
        pg_sys::RequestNamedLWLockTranche(NAME.as_ptr(), 1);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_startup() {
    // SAFETY: only the postmaster runs, and the block is ours and `bytes()` long.
    unsafe {
        if let Some(&(_, Some(earlier))) = EARLIER_HOOKS.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| earlier());
        }
        let start = pg_sys::ShmemInitStruct(NAME.as_ptr(), bytes(), &mut false).cast::<u8>();
        let mut block = Block {
            next: start,
            end: start.add(bytes()),
        };
        let (atomics, state) = capacity().build(&mut block, u128::from_ne_bytes(random()));
        let shared = block.take::<Shared>(1);
        shared.write(Shared {
            atomics,
            state: UnsafeCell::new(state),
            lock: &raw mut (*pg_sys::GetNamedLWLockTranche(NAME.as_ptr())).lock,
            slots: block.slice(backends()),
            gregorian_clock: RisingClock::default(),
            unix_clock: RisingClock::default(),
            origin: settings::uuid_node().ok().map(origin),
            courier_latch: AtomicPtr::default(),
            standby_waived: AtomicBool::default(),
        });
        SHARED.store(shared, Relaxed);
    }
}

/// Straight from the system: a generator seeded here would give every backend the same stream.
fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: writes `N` bytes.
    if !unsafe { pg_sys::pg_strong_random(bytes.as_mut_ptr().cast(), N) } {
        pgrx::FATAL!("distid could not get random bytes from the system");
    }
    bytes
}

fn origin(node: Node) -> Origin {
    let address = match node {
        Node::Random => None,
        Node::Address(address) => Some(address),
        Node::Mac => {
            let found = mac_address::get_mac_address().ok().flatten();
            if found.is_none() {
                pgrx::log!("distid found no MAC address, and uses a random node for UUIDs");
            }
            found.map(|address| address.bytes())
        }
    };
    let node = address.unwrap_or_else(|| {
        // The multicast bit keeps a random node apart from every real address.
        let mut node = random();
        node[0] |= 1;
        node
    });
    Origin {
        clock_sequence: u16::from_ne_bytes(random()),
        node,
    }
}

/// The part of the block that is still unused.
struct Block {
    next: *mut u8,
    end: *mut u8,
}

impl Block {
    fn take<T>(&mut self, length: usize) -> *mut T {
        let start = self
            .next
            .wrapping_add(self.next.align_offset(align_of::<T>()));
        self.next = start.wrapping_add(length * size_of::<T>());
        assert!(
            self.next <= self.end,
            "distid asked for too little shared memory"
        );
        start.cast()
    }
}

impl Arena for Block {
    fn slice<T: Default>(&mut self, length: usize) -> &'static mut [T] {
        let start = self.take::<T>(length);
        // SAFETY: `take` gave aligned room for `length` values, which nothing else refers to.
        unsafe {
            (0..length).for_each(|index| start.add(index).write(T::default()));
            std::slice::from_raw_parts_mut(start, length)
        }
    }
}

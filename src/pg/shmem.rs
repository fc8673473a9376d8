//! Shared memory that needs no preloading.
//!
//! Each feature has a dynamic segment, which the first process to need it makes and pins. Only the
//! handles live in PostgreSQL's fixed shared memory. The rules:
//!
//! - A segment lies at another address in each process, so it holds no pointers. Each process
//!   finds the parts by laying the segment out again, in the same order.
//! - The handle is published last, so a process that fails while making a segment leaves nothing.
//! - A crash of any process discards all segments.
//!
//! `GetNamedDSMSegment` does the same, but only from PostgreSQL 17 on.

use std::cell::OnceCell;
use std::ffi::CStr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use distid_logic::host::Lock;
use pgrx::pg_sys::{self, LWLock, LWLockMode};

use super::compat;
use super::local::{Local, LockedCell};

/// For a segment's own header, and for aligning its parts.
const SPARE_BYTES: usize = 1024;

/// Each segment's handle; 0 until it is made.
static HANDLES: LockedCell<&[AtomicU32]> = LockedCell::new(&[]);

/// The last of the handles is none: it says which version of the library lays the segments out.
const VERSION_PLACE: usize = 7;

fn version() -> u32 {
    let digits = env!("CARGO_PKG_VERSION").bytes();
    digits.fold(0, |all: u32, digit| {
        all.wrapping_mul(31).wrapping_add(digit.into())
    })
}

/// Takes room for the handles at once, because a lock table that overflows later uses up all the
/// spare shared memory until the next restart.
pub(super) fn init() {
    static EARLIER: LockedCell<pg_sys::shmem_startup_hook_type> = LockedCell::new(None);

    #[pgrx::pg_guard]
    extern "C-unwind" fn on_startup() {
        if let Some(earlier) = EARLIER.get() {
            // SAFETY: another library's hook, called in its turn.
            unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| earlier()) };
        }
        find_handles();
    }

    // SAFETY: plain globals, set once in a process.
    unsafe {
        if pg_sys::process_shared_preload_libraries_in_progress {
            EARLIER.set(pg_sys::shmem_startup_hook);
            pg_sys::shmem_startup_hook = Some(on_startup);
        } else {
            find_handles();
        }
    }
}

fn find_handles() {
    type Handles = [AtomicU32; 8];
    // SAFETY: the memory is ours, aligned and never freed, and zeroed before others find it.
    while_initialising(|| unsafe {
        let mut found = false;
        let handles = pg_sys::ShmemInitStruct(c"distid".as_ptr(), size_of::<Handles>(), &mut found)
            .cast::<Handles>();
        if !found {
            handles.write(Handles::default());
            (*handles)[VERSION_PLACE].store(version(), SeqCst);
        }
        HANDLES.set(&*handles);
    });
}

/// A segment, which this process sees as a `View` of references.
pub struct Segment<View> {
    number: usize,
    name: &'static CStr,
    bytes: fn() -> usize,
    lay_out: fn(&mut Block) -> View,
    view: Local<OnceCell<View>>,
}

impl<View> Segment<View> {
    /// # Safety
    /// `number` must be unique, and below [`VERSION_PLACE`]. `lay_out` must take the same parts in every process, and their types
    /// must hold no pointers.
    pub const unsafe fn new(
        number: usize,
        name: &'static CStr,
        bytes: fn() -> usize,
        lay_out: fn(&mut Block) -> View,
    ) -> Self {
        Self {
            number,
            name,
            bytes,
            lay_out,
            view: Local::new(OnceCell::new()),
        }
    }

    /// Makes the segment if this is its first use in a run of the server.
    pub fn get(&self) -> &View {
        self.view.get_or_init(|| self.attach())
    }

    pub fn existing(&self) -> Option<&View> {
        (self.handle().load(SeqCst) != 0).then(|| self.get())
    }

    /// The view, if this process has one already. Cannot fail.
    #[inline]
    pub fn attached(&self) -> Option<&View> {
        self.view.get()
    }

    fn handle(&self) -> &'static AtomicU32 {
        &HANDLES.get()[self.number]
    }

    #[cold]
    fn attach(&self) -> View {
        if HANDLES.get()[VERSION_PLACE].load(SeqCst) != version() {
            pgrx::pg_sys::panic::ErrorReport::new(
                pgrx::PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                "another version of distid has been loaded since the server started",
                "attach",
            )
            .set_detail(concat!(
                "Version ",
                env!("CARGO_PKG_VERSION"),
                " cannot share its memory."
            ))
            .set_hint("Restart the server.")
            .report(pgrx::PgLogLevel::ERROR);
        }
        let handle = self.handle();
        // Before the lock, since it may read the configuration files.
        let bytes = if handle.load(SeqCst) == 0 {
            (self.bytes)()
        } else {
            0
        };
        // SAFETY: the lock makes one process the maker. An error unmaps a segment that is not pinned.
        while_initialising(|| unsafe {
            let is_new = handle.load(SeqCst) == 0;
            let segment = match is_new {
                true => pg_sys::dsm_create(bytes + SPARE_BYTES, 0),
                false => pg_sys::dsm_attach(handle.load(SeqCst)),
            };
            assert!(!segment.is_null(), "a pinned segment is gone");
            let next = pg_sys::dsm_segment_address(segment).cast::<u8>();
            let end = next.add(pg_sys::dsm_segment_map_length(segment));
            let mut block = Block {
                next,
                end,
                is_new,
                bytes,
                tranche: 0,
            };
            (block.bytes, block.tranche) = *block.value(|| (bytes, compat::new_tranche(self.name)));
            compat::name_tranche(block.tranche, self.name);
            let view = (self.lay_out)(&mut block);
            pg_sys::dsm_pin_mapping(segment);
            if is_new {
                pg_sys::dsm_pin_segment(segment);
                handle.store(pg_sys::dsm_segment_handle(segment), SeqCst);
            }
            view
        })
    }
}

fn while_initialising<R>(work: impl FnOnce() -> R) -> R {
    const ADDIN_SHMEM_INIT_LOCK: usize = 21;
    // SAFETY: PostgreSQL provides this lock for the purpose.
    unsafe {
        let lock = &raw mut (*pg_sys::MainLWLockArray.add(ADDIN_SHMEM_INIT_LOCK)).lock;
        holding(lock, LWLockMode::LW_EXCLUSIVE, work)
    }
}

/// # Safety
/// `lock` must be initialised. Should `work` fail, the abort releases it.
unsafe fn holding<R>(lock: *mut LWLock, mode: LWLockMode::Type, work: impl FnOnce() -> R) -> R {
    // SAFETY: the caller's promise.
    unsafe { pg_sys::LWLockAcquire(lock, mode) };
    let result = work();
    // SAFETY: acquired above.
    unsafe { pg_sys::LWLockRelease(lock) };
    result
}

/// The part of a segment that has not been laid out yet. Values are made only if it is new.
pub struct Block {
    next: *mut u8,
    end: *mut u8,
    is_new: bool,
    /// What the segment's maker asked for.
    pub bytes: usize,
    tranche: i32,
}

impl Block {
    fn take<T>(&mut self, length: usize, make: impl Fn() -> T) -> *mut [T] {
        let start = self
            .next
            .wrapping_add(self.next.align_offset(align_of::<T>()));
        self.next = start.wrapping_add(length * size_of::<T>());
        assert!(
            self.next <= self.end,
            "distid asked for too little shared memory"
        );
        if self.is_new {
            // SAFETY: there is aligned room for `length` values, which nothing refers to yet.
            unsafe { fill(start.cast(), length, make) };
        }
        std::ptr::slice_from_raw_parts_mut(start.cast(), length)
    }

    pub fn value<T: Sync>(&mut self, make: impl Fn() -> T) -> &'static T {
        // SAFETY: the value is initialised, and stays mapped for as long as this process runs SQL.
        unsafe { &*self.take(1, make).cast() }
    }

    pub fn slice<T: Sync + Default>(&mut self, length: usize) -> &'static [T] {
        // SAFETY: as above.
        unsafe { &*self.take(length, T::default) }
    }

    pub fn locked<T>(&mut self, make: impl Fn() -> T) -> Locked<T> {
        Locked(self.lock(), self.take(1, make).cast())
    }

    pub fn locked_slice<T: Default>(&mut self, length: usize) -> Locked<[T]> {
        Locked(self.lock(), self.take(length, T::default))
    }

    fn lock(&mut self) -> *mut LWLock {
        let lock = self.take(1, pg_sys::LWLockPadded::default).cast();
        if self.is_new {
            // SAFETY: no other process has the segment yet.
            unsafe { pg_sys::LWLockInitialize(lock, self.tranche) };
        }
        lock
    }
}

/// Never inlined: values are made on the stack, and each process that attaches would then touch
/// every page of a frame that is as large as the segment.
///
/// # Safety
/// There must be room for `length` values.
#[inline(never)]
unsafe fn fill<T>(start: *mut T, length: usize, make: impl Fn() -> T) {
    // SAFETY: the caller's promise.
    (0..length).for_each(|index| unsafe { start.add(index).write(make()) });
}

/// A value behind an LWLock.
pub struct Locked<T: ?Sized>(*mut LWLock, *mut T);

impl<T: ?Sized> Lock<T> for Locked<T> {
    fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        // SAFETY: the shared lock keeps writers out.
        unsafe { holding(self.0, LWLockMode::LW_SHARED, || look(&*self.1)) }
    }

    fn write<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the exclusive lock keeps everyone else out.
        unsafe { holding(self.0, LWLockMode::LW_EXCLUSIVE, || change(&mut *self.1)) }
    }
}

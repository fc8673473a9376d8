//! How far a server's clocks are ahead of the real ones, in a file that processes share.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::AtomicI64;

/// The environment variable that names the file.
pub const VARIABLE: &str = "FAKE_CLOCK_FILE";

/// In nanoseconds.
#[repr(C)]
pub struct Offsets {
    pub wall: AtomicI64,
    pub monotonic: AtomicI64,
    /// Unless it is 0, this stands for the real wall clock.
    pub stopped_at: AtomicI64,
}

pub fn map(path: &Path) -> &'static Offsets {
    let file = File::options().read(true).write(true).open(path);
    let file = file.expect("open the clock's file");
    let (length, access) = (size_of::<Offsets>(), libc::PROT_READ | libc::PROT_WRITE);
    let (anywhere, descriptor) = (std::ptr::null_mut(), file.as_raw_fd());
    // SAFETY: the mapping is aligned to a page, is never removed, and is only used atomically.
    unsafe {
        let start = libc::mmap(anywhere, length, access, libc::MAP_SHARED, descriptor, 0);
        assert_ne!(start, libc::MAP_FAILED, "map the clock's file");
        &*start.cast()
    }
}

//! How many nanoseconds a clock is ahead of the real one, in a file that processes share.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::AtomicI64;

/// The environment variable that names the file.
pub const VARIABLE: &str = "FAKE_CLOCK_FILE";

pub fn map(path: &Path) -> &'static AtomicI64 {
    let file = File::options().read(true).write(true).open(path);
    let file = file.expect("open the clock's file");
    let (length, access) = (size_of::<AtomicI64>(), libc::PROT_READ | libc::PROT_WRITE);
    let (anywhere, descriptor) = (std::ptr::null_mut(), file.as_raw_fd());
    // SAFETY: the mapping is aligned to a page, is never removed, and is only used atomically.
    unsafe {
        let start = libc::mmap(anywhere, length, access, libc::MAP_SHARED, descriptor, 0);
        assert_ne!(start, libc::MAP_FAILED, "map the clock's file");
        AtomicI64::from_ptr(start.cast())
    }
}

//! A library for `LD_PRELOAD` that makes each sync take 4 ms longer, as on a network disk.

use std::ffi::{c_int, c_long};
use std::thread;
use std::time::Duration;

const DELAY: Duration = Duration::from_millis(4);

/// The delay comes first, so that the caller finds `errno` as the system call left it.
fn delayed(system_call: c_long, file: c_int) -> c_int {
    thread::sleep(DELAY);
    // SAFETY: both system calls take one file descriptor, and refuse a bad one.
    unsafe { libc::syscall(system_call, file) as c_int }
}

#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: c_int) -> c_int {
    delayed(libc::SYS_fsync, file)
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: c_int) -> c_int {
    delayed(libc::SYS_fdatasync, file)
}

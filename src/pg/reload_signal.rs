//! Counts the signals to reload. PostgreSQL keeps no trace of one whose reload failed.

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

static COUNT: AtomicU64 = AtomicU64::new(0);
/// The handler that ours stands in front of.
static EARLIER: AtomicUsize = AtomicUsize::new(0);

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    COUNT.fetch_add(1, SeqCst);
    // SAFETY: it was this signal's handler, under the same flags. One that takes only the number
    // ignores the other two, as it does when the kernel calls it.
    unsafe { std::mem::transmute::<usize, Handler>(EARLIER.load(SeqCst))(signal, info, context) }
}

/// The signals since this process first asked. Not for the postmaster, whose children set up their own handlers.
pub fn count() -> u64 {
    static WATCH: Once = Once::new();
    // SAFETY: the action is plain data, and only its handler changes.
    WATCH.call_once(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action);
        if ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction) {
            EARLIER.store(action.sa_sigaction, SeqCst);
            action.sa_sigaction = on_signal as *const () as usize;
            libc::sigaction(libc::SIGHUP, &action, std::ptr::null_mut());
        }
    });
    COUNT.load(SeqCst)
}

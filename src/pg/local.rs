//! Statics of one backend.

use parking_lot::Mutex;

/// A value that is copied in and out. No guard leaves it, so a call that re-enters cannot deadlock,
/// and PostgreSQL's errors, which may skip destructors, cannot leave it locked.
pub struct LockedCell<T>(Mutex<T>);

impl<T: Clone> LockedCell<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn get(&self) -> T {
        self.0.lock().clone()
    }

    pub fn set(&self, value: T) {
        // The old value is dropped after the guard.
        let _old = std::mem::replace(&mut *self.0.lock(), value);
    }
}

/// For what each row or each query touches, where even a free lock would cost too much. Cheaper
/// than a thread-local, which a library reaches through a call.
pub struct Local<T>(T);

// SAFETY: a backend has one thread, but for those of `process::spawn_thread`, which touch no `Local`.
unsafe impl<T> Sync for Local<T> {}

impl<T> Local<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }
}

impl<T> std::ops::Deref for Local<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

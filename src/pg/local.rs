//! Statics of one backend.

/// Cheaper than a thread-local, which a library reaches through a call.
pub struct Local<T>(T);

// SAFETY: a backend has one thread, and the background worker's I/O thread touches no `Local`.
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

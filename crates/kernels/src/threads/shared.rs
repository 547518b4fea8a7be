//! A value under a lock that a forked child does not inherit.

use std::cell::UnsafeCell;
use std::sync::{PoisonError, RwLock};

use super::PerProcess;

/// Many may read it, or one write. A child that is forked during a write sees that half done, so the
/// value must be one for which that is no worse than damage.
pub struct Shared<T> {
    lock: PerProcess<RwLock<()>>,
    value: UnsafeCell<T>,
}

// SAFETY: the lock keeps readers and a writer apart, as that of an `RwLock<T>` would.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self { lock: PerProcess::new(), value: value.into() }
    }

    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        let _turn = self.lock.get(RwLock::default).read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: nobody writes while this turn lasts.
        read(unsafe { &*self.value.get() })
    }

    pub fn write<R>(&self, write: impl FnOnce(&mut T) -> R) -> R {
        let _turn = self.lock.get(RwLock::default).write().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: nobody else reads or writes while this turn lasts.
        write(unsafe { &mut *self.value.get() })
    }
}

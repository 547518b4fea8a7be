//! Work memory for callers who bring none.

use std::sync::{Mutex, MutexGuard, PoisonError};

use despina_kernels::PerProcess;
use despina_tensor::{Buffer, Result};

/// Keeps a buffer for each run that was under way at once, so that their pages stay mapped.
#[derive(Default)]
pub struct WorkPool(PerProcess<Mutex<Vec<Buffer>>>);

impl WorkPool {
    pub fn lend<T>(&self, size: usize, run: impl FnOnce(&mut [u8]) -> Result<T>) -> Result<T> {
        let idle = self.idle().pop();
        let mut buffer =
            idle.filter(|buffer| buffer.len() >= size).map_or_else(|| Buffer::zeroed(size), Ok)?;
        let result = run(&mut buffer);
        self.idle().push(buffer);
        result
    }

    pub fn drop_idle(&self) {
        self.idle().clear();
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Buffer>> {
        self.0.get(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }
}

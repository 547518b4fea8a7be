//! Checks of a kernel's own arithmetic, and digests of what it reads and writes.
//!
//! A kernel that finds an [`Audit`] in its [`Cpu`](crate::Cpu) checks itself if it can, and says so.
//! No check changes a bit of a result.

mod checksums;
mod columns;
mod digest;
mod rows;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use arrayvec::ArrayVec;

pub use checksums::Checksums;
pub(crate) use columns::{ColumnCheck, add_rows, reach};
pub use digest::digest;
pub use rows::{Factor, Shortcut};

/// The rounding error of one operation, at most.
const ROUNDOFF: f32 = f32::EPSILON / 2.0;
/// Sums that may come near this could overflow on the way.
const HUGE: f32 = 1e36;
/// Far more than all the subnormal products of a sum, which count as zero.
const NEGLIGIBLE: f32 = 1e-30;

/// What one step finds out about itself.
#[derive(Default)]
pub struct Audit<'a> {
    checksums: Option<&'a Checksums>,
    is_checked: AtomicBool,
    is_unsure: AtomicBool,
    is_wrong: AtomicBool,
    /// The address, the length and the [`digest`] of what the check has passed over anyway.
    digests: Mutex<ArrayVec<(usize, usize, u64), 3>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    Sound,
    Wrong,
    /// The kernel has no check, or met numbers that it cannot judge, such as NaN.
    Unknown,
}

impl<'a> Audit<'a> {
    /// With the checksums of the step's packed weights, if it has such.
    pub fn new(checksums: Option<&'a Checksums>) -> Self {
        Self { checksums, ..Self::default() }
    }

    pub fn judgement(&self) -> Judgement {
        if self.is_wrong.load(Relaxed) {
            Judgement::Wrong
        } else if self.is_checked.load(Relaxed) && !self.is_unsure.load(Relaxed) {
            Judgement::Sound
        } else {
            Judgement::Unknown
        }
    }

    /// That of these very bytes, if the check has taken it.
    pub fn digest_of(&self, bytes: &[u8]) -> Option<u64> {
        let digests = self.digests.lock().unwrap_or_else(PoisonError::into_inner);
        let place = (bytes.as_ptr().addr(), bytes.len());
        digests.iter().find(|known| (known.0, known.1) == place).map(|known| known.2)
    }

    pub(crate) fn note(&self, judgement: Judgement) {
        let flag = match judgement {
            Judgement::Sound => &self.is_checked,
            Judgement::Wrong => &self.is_wrong,
            Judgement::Unknown => &self.is_unsure,
        };
        if !flag.load(Relaxed) {
            flag.store(true, Relaxed);
        }
    }

    fn note_digest(&self, values: &[f32], digest: u64) {
        let mut digests = self.digests.lock().unwrap_or_else(PoisonError::into_inner);
        digests.try_push((values.as_ptr().addr(), size_of_val(values), digest)).ok();
    }
}

//! A set of tasks, and how threads claim them.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrayvec::ArrayVec;

use super::MAX_THREADS;

/// The unclaimed tasks of one thread: the first in the low half, the end in the high half.
#[repr(align(128))]
pub(super) struct Share(AtomicU64);

pub(super) type Shares = ArrayVec<Share, MAX_THREADS>;

impl Share {
    fn claim(&self, from_the_end: bool) -> Option<usize> {
        let step = |share: u64| {
            let any = (share as u32) < (share >> 32) as u32;
            any.then(|| if from_the_end { share - (1 << 32) } else { share + 1 })
        };
        let before = self.0.fetch_update(Relaxed, Relaxed, step).ok()?;
        Some(if from_the_end { (before >> 32) as usize - 1 } else { before as u32 as usize })
    }
}

/// Each thread starts with a contiguous share, so that from step to step it meets the data that
/// its own cache holds. When that is done it takes from the far end of the others' shares.
pub(super) struct Job<'a> {
    shares: &'a [Share],
    task: &'a (dyn Fn(usize, usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl<'a> Job<'a> {
    pub fn new(
        shares: &'a mut Shares,
        threads: usize,
        count: usize,
        task: &'a (dyn Fn(usize, usize) + Sync),
    ) -> Self {
        let count = u64::from(u32::try_from(count).expect("tasks are thousands of elements each"));
        let boundary = |slot: usize| count * slot as u64 / threads as u64;
        let share = |slot| Share(AtomicU64::new(boundary(slot) | boundary(slot + 1) << 32));
        shares.extend((0..threads).map(share));
        Self { shares, task, panic: Mutex::new(None) }
    }

    /// Runs tasks until none is unclaimed. It never unwinds.
    pub fn work(&self, slot: usize) {
        let claim_all = AssertUnwindSafe(|| {
            for owner in (slot..self.shares.len()).chain(0..slot) {
                while let Some(index) = self.shares[owner].claim(owner != slot) {
                    (self.task)(index, slot);
                }
            }
        });
        if let Err(panic) = catch_unwind(claim_all)
            && let Ok(mut first) = self.panic.lock()
        {
            first.get_or_insert(panic);
        }
    }

    /// Passes a task's panic on to the caller.
    pub fn finish(self) {
        if let Ok(Some(panic)) = self.panic.into_inner() {
            resume_unwind(panic);
        }
    }
}

//! One sum for the large allocations of a process, so that a server refuses what would get it killed.
//!
//! Every [`Buffer`](crate::Buffer) counts by itself. Nothing is counted until [`set`] is called.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Result, bail, ensure};

static BUDGET: OnceLock<Budget> = OnceLock::new();

struct Budget {
    limit: usize,
    held: AtomicUsize,
    /// The part of `held` that belongs to requests.
    requests: AtomicUsize,
    refusals: AtomicUsize,
    reclaim: fn(),
}

/// Starts to count, against `limit` bytes. `reclaim` is called before anything is refused, to drop
/// memory that is only kept for reuse. A second call changes nothing.
pub fn set(limit: usize, reclaim: fn()) {
    BUDGET.get_or_init(|| Budget::new(limit, reclaim));
}

/// In bytes, if there is a budget.
pub fn limit() -> Option<usize> {
    BUDGET.get().map(|budget| budget.limit)
}

/// The bytes that count against the budget now.
pub fn held() -> usize {
    BUDGET.get().map_or(0, |budget| budget.held.load(Relaxed))
}

/// How often a share was refused because others held the memory.
pub fn refusals() -> usize {
    BUDGET.get().map_or(0, |budget| budget.refusals.load(Relaxed))
}

impl Budget {
    const fn new(limit: usize, reclaim: fn()) -> Self {
        let (held, requests) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Self { limit, held, requests, refusals: AtomicUsize::new(0), reclaim }
    }

    /// Adds `bytes` if that leaves `spare` free.
    fn take(&self, bytes: usize, spare: usize) -> bool {
        let most = self.limit.saturating_sub(spare);
        let add = |held: usize| held.checked_add(bytes).filter(|&sum| sum <= most);
        self.held.fetch_update(Relaxed, Relaxed, add).is_ok()
    }
}

/// Bytes that count against the budget until this is dropped.
pub struct Share {
    budget: Option<&'static Budget>,
    bytes: usize,
    is_request: bool,
}

impl Share {
    /// For weights, runs and replies, which may use all that is free.
    pub fn of(bytes: usize) -> Result<Self> {
        Self::empty(BUDGET.get(), false).grown(bytes)
    }

    /// Requests together get half of what all else leaves, or a full queue could starve its own runs.
    pub fn for_request(bytes: usize) -> Result<Self> {
        Self::empty(BUDGET.get(), true).grown(bytes)
    }

    /// For memory that is already there, and so cannot be refused.
    pub fn owed(bytes: usize) -> Self {
        let budget = BUDGET.get().inspect(|budget| _ = budget.held.fetch_add(bytes, Relaxed));
        Self { budget, bytes, is_request: false }
    }

    fn empty(budget: Option<&'static Budget>, is_request: bool) -> Self {
        Self { budget, bytes: 0, is_request }
    }

    fn grown(mut self, bytes: usize) -> Result<Self> {
        self.resize(bytes).map(|()| self)
    }

    /// Makes it `bytes` in all. Shrinking never fails.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let Some(budget) = self.budget else { return Ok(()) };
        let Budget { limit, held, requests, refusals, reclaim } = budget;
        if bytes <= self.bytes {
            let less = self.bytes - bytes;
            held.fetch_sub(less, Relaxed);
            if self.is_request {
                requests.fetch_sub(less, Relaxed);
            }
        } else {
            let (most, part) = if self.is_request { (limit / 2, "half of ") } else { (*limit, "") };
            ensure!(
                bytes <= most,
                OutOfMemory,
                "{bytes} bytes are more than {part}the memory budget of {limit}"
            );
            let more = bytes - self.bytes;
            let spare = || if self.is_request { requests.load(Relaxed) + more } else { 0 };
            if !budget.take(more, spare()) {
                reclaim();
                if !budget.take(more, spare()) {
                    refusals.fetch_add(1, Relaxed);
                    bail!(
                        Busy,
                        "there is no room for {bytes} bytes: the memory budget is {limit}, and {} are in use",
                        held.load(Relaxed)
                    );
                }
            }
            if self.is_request {
                requests.fetch_add(more, Relaxed);
            }
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.bytes > 0 {
            drop(self.resize(0));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::ErrorKind::{Busy, OutOfMemory};

    #[test]
    fn shares_are_refused_only_after_idle_ones_are_dropped() {
        static IDLE: Mutex<Option<Share>> = Mutex::new(None);
        static OWN: Budget = Budget::new(100, || drop(IDLE.lock().unwrap().take()));
        let take = |bytes, is_request| Share::empty(Some(&OWN), is_request).grown(bytes);
        let refusal = |bytes, is_request| take(bytes, is_request).err().unwrap().kind();

        assert_eq!((refusal(101, false), refusal(51, true)), (OutOfMemory, OutOfMemory));
        let weights = take(40, false).unwrap();
        *IDLE.lock().unwrap() = Some(take(60, false).unwrap());
        let mut request = take(20, true).unwrap();
        assert!(IDLE.lock().unwrap().is_none());
        assert_eq!(refusal(11, true), Busy);
        request.resize(30).unwrap();
        let run = take(30, false).unwrap();
        assert_eq!(refusal(1, false), Busy);
        drop((weights, request, run));
        assert_eq!((OWN.held.load(Relaxed), OWN.requests.load(Relaxed)), (0, 0));
    }
}

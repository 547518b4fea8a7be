//! Fork-join on one pool of threads that all of a process's models share.

pub mod cores;
mod disjoint;
mod job;
mod per_process;
mod pool;
mod shared;
mod subnormals;

use cores::Confinement;
pub(crate) use disjoint::Disjoint;
pub use per_process::PerProcess;
use pool::Pool;
pub use shared::Shared;
use subnormals::FlushSubnormals;

/// The most threads that one run uses.
pub const MAX_THREADS: usize = 256;

/// The CPUs that this process may use, by its affinity and its cgroup's quota.
pub fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS)
}

/// A caller's place in the pool, for the length of a run.
pub struct Team {
    pool: &'static Pool,
    threads: usize,
    /// A thread that is pinned to a core wants all the work there.
    is_alone: bool,
    _off_retired_cores: Option<Confinement>,
}

impl Team {
    /// Starts the workers that are still missing; after that it allocates nothing.
    pub fn new(threads: usize) -> Self {
        static POOL: PerProcess<Pool> = PerProcess::new();
        Self::in_pool(POOL.get(|| Pool::new(available_threads())), threads)
    }

    fn in_pool(pool: &'static Pool, threads: usize) -> Self {
        let threads = threads.clamp(1, MAX_THREADS);
        let is_alone = cores::is_pinned();
        // A new worker would inherit the pinning.
        pool.enter(if is_alone { 1 } else { threads });
        Self { pool, threads, is_alone, _off_retired_cores: Confinement::to_usable() }
    }

    /// The most threads that work at once. Scratch is planned for this many.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `task(index, slot)` once for each index, on this thread and on idle workers. Calls
    /// that overlap in time have different slots, all below both `count` and the team's threads.
    pub fn for_each(&self, count: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        let _mode = FlushSubnormals::enable();
        match self.threads.min(count) {
            threads @ 2.. if !self.is_alone => self.pool.run(threads, count, task),
            _ => (0..count).for_each(|index| task(index, 0)),
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.pool.leave();
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

    use super::*;

    fn pool(capacity: usize) -> &'static Pool {
        Box::leak(Box::new(Pool::new(capacity)))
    }

    #[test]
    fn concurrent_callers_run_each_task_once_in_a_slot_of_its_own() {
        let pool = pool(6);
        let caller = |threads: usize| {
            let team = Team::in_pool(pool, threads);
            for count in (0..400).map(|round| round % 41) {
                let runs = Vec::from_iter((0..count).map(|_| AtomicU8::new(0)));
                let in_use =
                    Vec::from_iter((0..threads.min(count)).map(|_| AtomicBool::new(false)));
                team.for_each(count, &|index, slot| {
                    assert!(!in_use[slot].swap(true, Relaxed));
                    runs[index].fetch_add(1, Relaxed);
                    in_use[slot].store(false, Relaxed);
                });
                assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
            }
        };
        std::thread::scope(|scope| {
            for threads in [2, 3, 9] {
                scope.spawn(move || caller(threads));
            }
        });
    }

    #[test]
    fn a_workers_panic_reaches_the_caller_and_the_worker_lives_on() {
        let (team, both) = (Team::in_pool(pool(2), 2), Barrier::new(2));
        for _ in 0..2 {
            let run = AssertUnwindSafe(|| {
                team.for_each(2, &|_, slot| {
                    both.wait();
                    assert!(slot == 0, "from the worker");
                })
            });
            assert_eq!(catch_unwind(run).unwrap_err().downcast_ref(), Some(&"from the worker"));
        }
    }

    #[test]
    fn every_thread_flushes_subnormals_and_the_callers_mode_is_restored() {
        let subnormal = || black_box(black_box(f32::MIN_POSITIVE) / 4.0).to_bits();
        let both = Barrier::new(2);
        Team::in_pool(pool(2), 2).for_each(2, &|_, _| {
            both.wait();
            assert_eq!(subnormal(), 0);
        });
        assert_ne!(subnormal(), 0);
    }
}

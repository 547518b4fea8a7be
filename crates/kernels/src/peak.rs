//! The most arithmetic that this machine can do, as a yardstick for profiles.

use std::hint::black_box;
use std::time::Instant;

use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::{Isa, Team, available_threads};

/// Independent sums: enough to hide the latency of every multiplier, and few enough for registers.
const CHAINS: usize = if cfg!(target_arch = "aarch64") { 24 } else { 12 };
/// Of each chain in one task, which takes some 50 microseconds.
const STEPS: usize = 1 << 15;
const TASKS_PER_THREAD: usize = 24;
/// The best of several short bursts is one that nothing interrupted.
const BURSTS: usize = 10;

/// Measures the `f32` operations per second of multiply-adds that touch no memory.
pub fn measure_peak(isa: Isa, threads: usize) -> f64 {
    let team = Team::new(threads.min(available_threads()));
    let tasks = team.threads() * TASKS_PER_THREAD;
    let burst = |_| {
        let start = Instant::now();
        team.for_each(tasks, &|_, _| {
            black_box(dispatch!(isa, simd => count_up(simd)));
        });
        (2 * tasks * multiply_adds(isa)) as f64 / start.elapsed().as_secs_f64()
    };
    (0..BURSTS).map(burst).fold(0.0, f64::max)
}

/// In one task.
fn multiply_adds(isa: Isa) -> usize {
    STEPS * CHAINS * isa.lanes()
}

/// Each multiply-add adds one to the result.
#[inline(always)]
fn count_up<S: Simd>(simd: S) -> f32 {
    // The compiler must not see that the chains are equal, or that the factor does nothing.
    let one = simd.splat(black_box(1.0));
    let mut chains = [one; CHAINS];
    for chain in &mut chains {
        *chain = simd.splat(black_box(0.0));
    }
    for _ in 0..STEPS {
        for chain in &mut chains {
            *chain = chain.mul_add(one, one);
        }
    }
    let mut total = simd.splat(0.0);
    for chain in chains {
        total = total + chain;
    }
    total.sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_does_the_work_that_is_counted() {
        for isa in Isa::available() {
            let done = dispatch!(isa, simd => count_up(simd));
            assert_eq!(done as usize, multiply_adds(isa), "{isa:?}");
        }
    }
}

//! Models that are not neural networks: decision trees and support vector machines.

mod forest;
mod scores;
mod svm;
mod trees;

pub use forest::Forest;
pub use scores::{Decision, Norm, Opposite, PairwiseVote, PostTransform, Transform};
pub use svm::{Similarity, SupportVectors, Term};
pub use trees::{Aggregate, Branch, Link, Test, Trees, Vote};

use crate::Cpu;
use crate::threads::Disjoint;

/// The multiplications or comparisons that make a task worth handing to another thread.
const GRAIN: usize = 16384;

/// Calls `body` in parallel with the offset of each part of `output`, the part, and `room` elements
/// of `scratch`, which has that many for each thread.
fn for_each_part_with<T: Send, S: Send>(
    cpu: &Cpu,
    (output, part): (&mut [T], usize),
    (scratch, room): (&mut [S], usize),
    body: impl Fn(usize, &mut [T], &mut [S]) + Sync,
) {
    let len = output.len();
    let (output, scratch) = (Disjoint::new(output), Disjoint::new(scratch));
    cpu.team.for_each(len.div_ceil(part), &|task, slot| {
        let start = task * part;
        // SAFETY: each task runs once and has its own part; tasks that overlap have other slots.
        let (output, scratch) = unsafe {
            (output.slice(start, part.min(len - start)), scratch.slice(slot * room, room))
        };
        body(start, output, scratch);
    });
}

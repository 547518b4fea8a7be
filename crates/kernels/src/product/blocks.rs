//! Shares out a product whose left operand must first be staged.
//!
//! Each thread stages the tiles that it needs for itself. Where cores share no cache, handing staged
//! tiles from one to another takes far longer than making them twice.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::tiling::share;
use crate::threads::Disjoint;
use crate::{Cpu, MAX_THREADS};

/// With fewer tiles in a block, too much of the time goes to its first reading of the weights.
const FEWEST_TILES: usize = 4;

/// A task is one of the `parts` of the columns, for a block of tiles.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub tiles: usize,
    pub parts: usize,
    pub threads: usize,
    /// The most tiles in a block.
    pub limit: usize,
    /// The threads that may stage one block, before that costs more than cutting it would.
    pub sharers: usize,
}

pub(super) struct Task<'a> {
    pub tiles: Range<usize>,
    pub part: usize,
    /// This thread's scratch.
    pub own: &'a mut [f32],
    /// Whether the last task that had this scratch had these tiles too.
    pub is_staged: bool,
}

impl Blocks {
    fn count(&self) -> usize {
        let Self { tiles, parts, threads, limit, sharers } = *self;
        let for_balance = if threads == 1 { 1 } else { (2 * threads).div_ceil(parts) };
        tiles
            .div_ceil(limit)
            .max(threads.div_ceil(sharers).min(tiles / FEWEST_TILES))
            .max(for_balance)
            .min(tiles)
    }

    /// No block has more tiles. It never falls as the tiles or the limit grow.
    pub fn most_tiles(&self) -> usize {
        let Self { tiles, threads, limit, sharers, .. } = *self;
        tiles.div_ceil(threads.div_ceil(sharers)).max(2 * FEWEST_TILES - 1).min(limit).min(tiles)
    }

    /// The threads that can have a task at once.
    pub fn slots(&self) -> usize {
        self.threads.min(self.tiles.saturating_mul(self.parts))
    }

    /// `scratch` has `own_len` elements for each of the [`slots`](Self::slots).
    pub fn for_each(
        &self,
        cpu: &Cpu,
        scratch: &mut [f32],
        own_len: usize,
        body: &(dyn Fn(Task) + Sync),
    ) {
        let (count, scratch) = (self.count(), Disjoint::new(scratch));
        let staged = [const { AtomicUsize::new(usize::MAX) }; MAX_THREADS];
        cpu.team.for_each(count * self.parts, &|task, slot| {
            let (block, part) = (task / self.parts, task % self.parts);
            // SAFETY: no other running task has this slot.
            let own = unsafe { scratch.slice(slot * own_len, own_len) };
            let is_staged = staged[slot].load(Relaxed) == block;
            if !is_staged {
                staged[slot].store(block, Relaxed);
            }
            body(Task { tiles: share(&(0..self.tiles), block, count), part, own, is_staged });
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_block_outgrows_its_scratch_and_many_threads_all_get_work() {
        for (tiles, threads) in (1..200).flat_map(|tiles| [1, 2, 3, 7, 64].map(|n| (tiles, n))) {
            for (parts, limit) in [(1, 3), (3, 9), (12, 24), (500, 24)] {
                let blocks = Blocks { tiles, parts, threads, limit, sharers: 1 + parts / 4 };
                assert!(tiles.div_ceil(blocks.count()) <= blocks.most_tiles());
                assert!(blocks.count() * parts >= blocks.slots());
                assert!(blocks.most_tiles() <= Blocks { tiles: tiles + 1, ..blocks }.most_tiles());
            }
        }
    }
}

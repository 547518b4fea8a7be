//! The largest or smallest few of each lane, in order.

use bytemuck::{cast_slice, cast_slice_mut};
use despina_tensor::DType;

use super::Lanes;
use super::lanes::for_each_item;
use super::number::{Number, with_number};
use crate::Cpu;
use crate::threads::Disjoint;

/// An element's key above its position, so that the best is the least and ties go to the first.
type Candidate = u128;

/// The elements that are dismissed together.
const CHUNK: usize = 16;

/// Up to this many are kept in order all along.
const FEW: usize = 16;

/// A NaN counts as larger than any number. `count` is from 1 to the length of a lane.
#[derive(Clone, Copy, Debug)]
pub struct Top {
    pub lanes: Lanes,
    pub count: usize,
    pub largest: bool,
}

impl Top {
    /// In bytes.
    pub fn scratch(self, threads: usize) -> usize {
        self.capacity().saturating_mul(threads * size_of::<Candidate>())
    }

    /// The candidates that are gathered before the worse are dropped.
    fn capacity(self) -> usize {
        (2 * self.count).min(self.lanes.len) + 2 * CHUNK
    }

    pub fn run(
        self,
        cpu: &Cpu,
        (dtype, input): (DType, &[u8]),
        scratch: &mut [u8],
        (values, positions): (&mut [u8], &mut [i64]),
    ) {
        let scratch = cast_slice_mut(scratch);
        with_number!(dtype, T => {
            self.select::<T>(cpu, cast_slice(input), scratch, cast_slice_mut(values), positions)
        })
    }

    fn select<T: Number>(
        self,
        cpu: &Cpu,
        input: &[T],
        scratch: &mut [Candidate],
        values: &mut [T],
        positions: &mut [i64],
    ) {
        let (Lanes { len, stride }, capacity) = (self.lanes, self.capacity());
        let (scratch, values, positions) =
            (Disjoint::new(scratch), Disjoint::new(values), Disjoint::new(positions));
        for_each_item(cpu, input.len() / len, len, &|lane, thread| {
            // SAFETY: a thread runs one item at a time, in scratch of its own.
            let candidates = unsafe { scratch.slice(thread * capacity, capacity) };
            let input = &input[self.lanes.start(lane)..];
            let start = Lanes { len: self.count, stride }.start(lane);
            for (place, &candidate) in self.best(input, candidates).iter().enumerate() {
                let (at, position) = (start + place * stride, candidate as u64 as usize);
                // SAFETY: each lane is one item, and no two lanes share an element.
                let (value, index) = unsafe { (values.slice(at, 1), positions.slice(at, 1)) };
                (value[0], index[0]) = (input[position * stride], position as i64);
            }
        });
    }

    fn best<'a, T: Number>(self, input: &[T], candidates: &'a mut [Candidate]) -> &'a [Candidate] {
        let (Lanes { len, stride }, count) = (self.lanes, self.count);
        let flip = if self.largest { u64::MAX } else { 0 };
        let candidate =
            |at: usize| Candidate::from(input[at * stride].key() ^ flip) << 64 | at as Candidate;
        let value = |candidate: Candidate| input[candidate as u64 as usize * stride];
        (0..count).for_each(|at| candidates[at] = candidate(at));
        let mut held = count;
        // The worst of the best so far, which later elements must beat.
        let mut bar = keep_best(&mut candidates[..held], count);
        for first in (count..len).step_by(CHUNK) {
            let mut hopeful = self.hopeful(input, first, value(bar));
            while hopeful != 0 {
                let new = candidate(first + hopeful.trailing_zeros() as usize);
                hopeful &= hopeful - 1;
                if count <= FEW {
                    insert(&mut candidates[..count], new);
                    bar = candidates[count - 1];
                } else {
                    (candidates[held], held) = (new, held + 1);
                }
            }
            if held + CHUNK > candidates.len() {
                (held, bar) = (count, keep_best(&mut candidates[..held], count));
            }
        }
        if count > FEW {
            keep_best(&mut candidates[..held], count);
            candidates[..count].sort_unstable();
        }
        &candidates[..count]
    }

    /// A bit for each element of the chunk from `first` on that may beat `bar`.
    #[inline(always)]
    fn hopeful<T: Number>(self, input: &[T], first: usize, bar: T) -> u32 {
        let Lanes { len, stride } = self.lanes;
        let bit = |at: usize, loses: bool| u32::from(!loses) << at;
        let chunk = (stride == 1).then(|| input[first..len].first_chunk::<CHUNK>()).flatten();
        match (chunk, self.largest) {
            (Some(chunk), true) => (0..CHUNK).fold(0, |bits, at| bits | bit(at, chunk[at] <= bar)),
            (Some(chunk), false) => (0..CHUNK).fold(0, |bits, at| bits | bit(at, chunk[at] >= bar)),
            (None, largest) => (0..CHUNK.min(len - first)).fold(0, |bits, at| {
                let x = input[(first + at) * stride];
                bits | bit(at, if largest { x <= bar } else { x >= bar })
            }),
        }
    }
}

/// Puts `new` among sorted candidates, and drops the worst. It has no branch to mispredict.
#[inline(always)]
fn insert(sorted: &mut [Candidate], mut new: Candidate) {
    for held in sorted {
        (*held, new) = (new.min(*held), new.max(*held));
    }
}

/// Moves the best `count` to the front, in order if they are few, and gives the worst of them.
fn keep_best(candidates: &mut [Candidate], count: usize) -> Candidate {
    if count <= FEW {
        candidates.sort_unstable();
        return candidates[count - 1];
    }
    *candidates.select_nth_unstable(count - 1).1
}

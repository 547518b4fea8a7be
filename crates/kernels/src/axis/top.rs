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
        let Lanes { len, stride } = self.lanes;
        let flip = if self.largest { u64::MAX } else { 0 };
        // The worst of the best so far: later elements must beat it.
        let (mut held, mut bar, mut bar_value) = (0, Candidate::MAX, None);
        for first in (0..len).step_by(CHUNK) {
            if let (1, Some(bar), Some(chunk)) =
                (stride, bar_value, input[first..len].first_chunk())
                && self.dismisses(chunk, bar)
            {
                continue;
            }
            for at in first..len.min(first + CHUNK) {
                let key = input[at * stride].key() ^ flip;
                let candidate = Candidate::from(key) << 64 | at as Candidate;
                candidates[held] = candidate;
                held += usize::from(candidate < bar);
            }
            if held + CHUNK > candidates.len() {
                (held, bar) = (self.count, keep_best(&mut candidates[..held], self.count));
                bar_value = Some(input[bar as u64 as usize * stride]);
            }
        }
        keep_best(&mut candidates[..held], self.count);
        candidates[..self.count].sort_unstable();
        &candidates[..self.count]
    }

    /// It has no early exit, so that it is vectorised.
    #[inline(always)]
    fn dismisses<T: Number>(self, chunk: &[T; CHUNK], bar: T) -> bool {
        match self.largest {
            true => chunk.iter().fold(true, |all, &x| all & (x <= bar)),
            false => chunk.iter().fold(true, |all, &x| all & (x >= bar)),
        }
    }
}

/// Moves the best `count` to the front, and gives the worst of them.
fn keep_best(candidates: &mut [Candidate], count: usize) -> Candidate {
    *candidates.select_nth_unstable(count - 1).1
}

//! Greedy suppression of boxes that overlap better ones.

use crate::Isa;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};

/// The lowest coordinate on each of two axes, and then the highest.
pub type Corners = [f32; 4];

#[derive(Clone, Copy, Debug)]
pub struct Suppression {
    /// The most boxes that are kept.
    pub limit: usize,
    /// A box is dropped if its intersection over union with a kept one is above this.
    pub overlap: f32,
    /// Only boxes that score above this count.
    pub score: Option<f32>,
}

/// What is stored of each kept box: its corners and its area.
const FIELDS: usize = 5;

impl Suppression {
    /// The floats that [`select`](Self::select) needs.
    pub fn scratch(&self, boxes: usize) -> usize {
        FIELDS * self.limit.min(boxes)
    }

    /// Gives the indices of the kept boxes, best first and equals in their order, at the start of
    /// `order`. That has a place for each box, and there are fewer than 2³² of them.
    pub fn select<'a>(
        &self,
        isa: Isa,
        boxes: &[Corners],
        scores: &[f32],
        order: &'a mut [u64],
        scratch: &mut [f32],
    ) -> &'a [u64] {
        let mut count = 0;
        for (index, &score) in scores.iter().enumerate() {
            if self.score.is_none_or(|least| score > least) {
                order[count] = u64::from(descending(score)) << 32 | index as u64;
                count += 1;
            }
        }
        let (order, limit) = (&mut order[..count], self.limit.min(count));
        let (mut kept, mut sorted) = (0, 0);
        for at in 0..count {
            if kept == limit {
                break;
            }
            // The limit is mostly reached early, so the candidates are sorted only as needed.
            if at == sorted {
                sorted = count.min(4 * (sorted + limit));
                if sorted < count {
                    order[at..].select_nth_unstable(sorted - at);
                }
                order[at..sorted].sort_unstable();
            }
            let index = order[at] as u32;
            let [a, b, c, d] = boxes[index as usize];
            let own = [a, b, c, d, (c - a) * (d - b)];
            let others = std::array::from_fn(|field| &scratch[field * limit..][..kept]);
            if !dispatch!(isa, simd => overlaps(simd, own, others, self.overlap)) {
                (0..FIELDS).for_each(|field| scratch[field * limit + kept] = own[field]);
                order[kept] = index.into();
                kept += 1;
            }
        }
        &order[..kept]
    }
}

/// An integer that falls as the score rises.
fn descending(score: f32) -> u32 {
    // The addition makes the two zeros equal.
    let bits = (score + 0.0).to_bits();
    if bits >> 31 == 0 { bits ^ (u32::MAX >> 1) } else { bits }
}

#[inline(always)]
fn overlaps<S: Simd>(simd: S, own: [f32; FIELDS], others: [&[f32]; FIELDS], most: f32) -> bool {
    let (zero, one, most) = (simd.splat(0.0), simd.splat(1.0), simd.splat(most));
    for at in (0..others[0].len()).step_by(S::LANES) {
        // A lane past the end is a box of no size, which overlaps nothing.
        let mut common = one;
        for axis in 0..2 {
            let low = simd.load(&others[axis][at..]).max(simd.splat(own[axis]));
            let high = simd.load(&others[axis + 2][at..]).min(simd.splat(own[axis + 2]));
            common = common * (high - low).max(zero);
        }
        let union = simd.load(&others[4][at..]) + simd.splat(own[4]) - common;
        if most.if_below(common / union, one, zero).largest() > 0.0 {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{each_cpu, random};

    #[test]
    fn the_same_boxes_are_kept_as_by_a_plain_loop() {
        let corners = |x: &[f32]| [x[0], x[1], x[0] + x[2].abs() / 2.0, x[1] + x[3].abs() / 2.0];
        let boxes = Vec::from_iter(random(4 * 700).chunks(4).map(corners));
        let scores = Vec::from_iter(random(700).iter().map(|score| (score * 50.0).round()));
        let ratio = |a: Corners, b: Corners| {
            let side = |i: usize| (a[i + 2].min(b[i + 2]) - a[i].max(b[i])).max(0.0);
            let area = |x: Corners| (x[2] - x[0]) * (x[3] - x[1]);
            side(0) * side(1) / (area(a) + area(b) - side(0) * side(1))
        };
        for (limit, overlap, score) in [(1000, 0.3, None), (37, 0.0, None), (90, 0.1, Some(-9.0))] {
            let mut order = Vec::from_iter((0..700).filter(|&at| Some(scores[at]) > score));
            order.sort_by(|&a, &b| scores[b].partial_cmp(&scores[a]).unwrap());
            let mut want = Vec::<u64>::new();
            for at in order {
                let apart = |&other: &u64| ratio(boxes[at], boxes[other as usize]) <= overlap;
                if want.len() < limit && want.iter().all(apart) {
                    want.push(at as u64);
                }
            }
            let rule = Suppression { limit, overlap, score };
            each_cpu(|cpu| {
                let (mut order, mut scratch) = ([0; 700], vec![0.0; rule.scratch(700)]);
                let got = rule.select(cpu.isa, &boxes, &scores, &mut order, &mut scratch);
                assert_eq!(got, want, "{cpu:?} {rule:?}");
            });
        }
    }
}

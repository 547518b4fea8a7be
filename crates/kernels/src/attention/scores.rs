//! From the scaled scores of some queries to the weights of their values.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::blocks::{Head, QUERY_BLOCK};
use super::{BlindRows, Fill, Heads, ScoreStage, each_or_all};
use crate::Isa;
use crate::isa::dispatch;
use crate::math::{exp2_of_product, tanh};
use crate::simd::{Interleaved, Simd, Vector};

const NOTHING: f32 = f32::NEG_INFINITY;
/// Two levels of sums keep the rounding error of a long row small.
const SUM_BLOCK: usize = 1024;

impl Head<'_> {
    /// Whether the product can add the mask, because nothing comes between the two.
    pub fn masks_in_epilogue(&self) -> bool {
        let rules = &self.kernel.rules;
        self.inputs.mask.is_some_and(|(_, Heads(strides))| strides[3] == 1)
            && !rules.fill.is_some_and(|fill| fill.before_mask)
            && rules.cap.is_none()
            && rules.shown.is_none()
            // A mask's values would drown the checksum.
            && self.cpu.audit.is_none()
    }

    /// Turns each row of `scores`, which starts at the key `first`, into weights. Gives the factors
    /// that make them probabilities, since the output has far fewer elements to multiply.
    ///
    /// Each stage goes through all the rows, so that the ends of their sums overlap.
    ///
    /// # Safety
    /// Nothing else may be using these queries' shown scores.
    pub unsafe fn weigh(
        &self,
        queries: &Range<usize>,
        scored: &Range<usize>,
        (scores, stride): (&mut [f32], usize),
    ) -> [f32; QUERY_BLOCK] {
        let (isa, rules) = (self.cpu.isa, &self.kernel.rules);
        let is_ready = rules.cap.is_none()
            && rules.shown.is_none()
            && rules.fill.is_none()
            && (self.inputs.mask.is_none() || self.masks_in_epilogue());
        let (mut rows, mut rest) = (ArrayVec::<_, QUERY_BLOCK>::new(), &mut *scores);
        for query in queries.clone() {
            let row;
            (row, rest) = rest.split_at_mut(stride);
            let (row, visible) = (&mut row[..scored.len()], self.visible(query));
            let inside = visible.start - scored.start..visible.end - scored.start;
            if !is_ready {
                // SAFETY: the caller has this query.
                self.adjust(query, (scored.start, &inside), row, unsafe { self.shown_row(query) });
            }
            if inside.len() < row.len() {
                fill_outside(row, &inside, 0.0);
            }
            rows.push(&mut row[inside]);
        }
        let sink = self.inputs.sinks.map(|sinks| each_or_all(sinks, self.head));
        let factors = dispatch!(isa, simd => {
            exponentiate(Interleaved(simd), &mut rows, sink, rules.blind_rows)
        });
        drop(rows);
        if rules.shown == Some(ScoreStage::Probabilities) {
            for (row, query) in queries.clone().enumerate() {
                // SAFETY: the caller has this query.
                let shown = unsafe { self.shown_row(query) };
                shown.fill(0.0);
                self.visible(query)
                    .for_each(|key| shown[key] = scores[row * stride + key] * factors[row]);
            }
        }
        factors
    }

    /// Caps and masks a row that starts at the key `first`, of which the query sees `inside`.
    fn adjust(
        &self,
        query: usize,
        (first, inside): (usize, &Range<usize>),
        row: &mut [f32],
        shown: &mut [f32],
    ) {
        let rules = &self.kernel.rules;
        let mut show = |stage: ScoreStage, row: &[f32]| {
            if rules.shown == Some(stage) {
                shown.copy_from_slice(row);
            }
        };
        show(ScoreStage::Scaled, row);
        if let Some(cap) = rules.cap {
            apply_cap(self.cpu.isa, cap, row);
        }
        show(ScoreStage::Capped, row);
        if !inside.is_empty() {
            self.mask(query, first + inside.start, &mut row[inside.clone()]);
        }
        if rules.shown == Some(ScoreStage::Masked) {
            fill_outside(row, inside, NOTHING);
            show(ScoreStage::Masked, row);
        }
    }

    fn mask(&self, query: usize, first: usize, row: &mut [f32]) {
        let start = |heads: Heads| heads.at(self.batch, self.head, query) + first * heads.0[3];
        let fill = |row: &mut [f32], early: bool| {
            let fill = self.kernel.rules.fill.filter(|fill| fill.before_mask == early);
            if let (Some(fill), Some((condition, heads))) = (fill, self.inputs.condition) {
                apply_fill(self.cpu.isa, fill, &condition[start(heads)..], heads.0[3], row);
            }
        };
        fill(row, true);
        match self.inputs.mask {
            Some((mask, heads @ Heads([.., 0]))) => {
                let term = mask[start(heads)];
                row.iter_mut().for_each(|score| *score += term)
            }
            Some((mask, heads)) if !self.masks_in_epilogue() => {
                row.iter_mut().zip(&mask[start(heads)..]).for_each(|(score, term)| *score += term)
            }
            _ => {}
        }
        fill(row, false);
    }
}

fn fill_outside(row: &mut [f32], inside: &Range<usize>, value: f32) {
    row[..inside.start].fill(value);
    row[inside.end..].fill(value);
}

fn apply_fill(isa: Isa, fill: Fill, condition: &[u8], stride: usize, row: &mut [f32]) {
    let Fill { when, value, .. } = fill;
    match stride {
        0 if (condition[0] != 0) == when => row.fill(value),
        0 => {}
        _ => dispatch!(isa, _simd => for (score, &condition) in row.iter_mut().zip(condition) {
            // On bits, so that it is a blend and not a branch.
            let filled = u32::from((condition != 0) == when).wrapping_neg();
            *score = f32::from_bits(value.to_bits() & filled | score.to_bits() & !filled);
        }),
    }
}

fn apply_cap(isa: Isa, cap: f32, row: &mut [f32]) {
    dispatch!(isa, simd => simd.each(row.len(), #[inline(always)] |at| {
        let capped = tanh(simd, simd.load(&row[at.clone()]) / simd.splat(cap)) * simd.splat(cap);
        simd.store(&mut row[at], capped);
    }))
}

/// Leaves `e^(score - peak)` in each row, and gives the inverses of their sums.
#[inline(always)]
fn exponentiate<S: Simd>(
    simd: S,
    rows: &mut [&mut [f32]],
    sink: Option<f32>,
    blind: BlindRows,
) -> [f32; QUERY_BLOCK] {
    let (mut peaks, mut factors) = ([0.0; QUERY_BLOCK], [0.0; QUERY_BLOCK]);
    for (row, largest) in rows.iter().zip(&mut peaks) {
        let mut peak = simd.splat(sink.unwrap_or(NOTHING));
        simd.each(
            row.len(),
            #[inline(always)]
            |at| peak = peak.max(simd.load_or(&row[at], NOTHING)),
        );
        *largest = peak.largest();
    }
    for ((row, &peak), factor) in rows.iter_mut().zip(&peaks).zip(&mut factors) {
        // The maximum may have lost a NaN.
        let is_blind = peak == NOTHING
            && blind == BlindRows::Zero
            && row.iter().all(|&score| score == NOTHING);
        let mut total = sink.map_or(0.0, |sink| (sink - peak).exp());
        for block in row.chunks_mut(SUM_BLOCK) {
            let mut sum = simd.splat(0.0);
            simd.each(
                block.len(),
                #[inline(always)]
                |at| {
                    let below = simd.load_or(&block[at.clone()], NOTHING) - simd.splat(peak);
                    let weight =
                        exp2_of_product(simd, simd.splat(-88.0).max(below), simd.splat(LOG2_E));
                    simd.store(&mut block[at], weight);
                    sum = sum + weight;
                },
            );
            total += sum.sum();
        }
        if is_blind || row.is_empty() || total.is_nan() && blind == BlindRows::ZeroForNan {
            row.fill(0.0);
            total = 1.0;
        }
        *factor = total.recip();
    }
    factors
}

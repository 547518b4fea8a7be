//! From one query's scaled scores to its probabilities.

use super::blocks::Head;
use super::{BlindRows, Fill, Heads, ScoreStage, each_or_all};
use crate::Isa;
use crate::isa::dispatch;
use crate::math::{exp_of_negative, tanh};
use crate::simd::{Simd, Vector};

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
    }

    /// `row` starts at the key `first`, and covers all that the query sees.
    pub fn finish(&self, query: usize, first: usize, row: &mut [f32], shown: &mut [f32]) {
        let (isa, rules, visible) = (self.cpu.isa, &self.kernel.rules, self.visible(query));
        let mut show = |stage: ScoreStage, row: &[f32]| {
            if rules.shown == Some(stage) {
                shown.copy_from_slice(row);
            }
        };
        let inside = visible.start - first..visible.end - first;
        let outside = |row: &mut [f32], value: f32| {
            row[..inside.start].fill(value);
            row[inside.end..].fill(value);
        };
        show(ScoreStage::Scaled, row);
        if let Some(cap) = rules.cap {
            apply_cap(isa, cap, row);
        }
        show(ScoreStage::Capped, row);
        if !inside.is_empty() {
            self.mask(query, visible.start, &mut row[inside.clone()]);
        }
        if rules.shown == Some(ScoreStage::Masked) {
            outside(row, NOTHING);
            show(ScoreStage::Masked, row);
        }
        let sink = self.inputs.sinks.map(|sinks| each_or_all(sinks, self.head));
        dispatch!(isa, simd => softmax(simd, &mut row[inside.clone()], sink, rules.blind_rows));
        outside(row, 0.0);
        show(ScoreStage::Probabilities, row);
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

#[inline(always)]
fn softmax<S: Simd>(simd: S, row: &mut [f32], sink: Option<f32>, blind: BlindRows) {
    let mut peak = simd.splat(sink.unwrap_or(NOTHING));
    simd.each(
        row.len(),
        #[inline(always)]
        |at| peak = peak.max(simd.load_or(&row[at], NOTHING)),
    );
    let peak = peak.largest();
    // The maximum may have lost a NaN.
    if peak == NOTHING && blind == BlindRows::Zero && row.iter().all(|&score| score == NOTHING) {
        return row.fill(0.0);
    }
    let (mut total, peak) = (sink.map_or(0.0, |sink| (sink - peak).exp()), simd.splat(peak));
    for block in row.chunks_mut(SUM_BLOCK) {
        let mut sum = simd.splat(0.0);
        simd.each(
            block.len(),
            #[inline(always)]
            |at| {
                let weight =
                    exp_of_negative(simd, simd.load_or(&block[at.clone()], NOTHING) - peak);
                simd.store(&mut block[at], weight);
                sum = sum + weight;
            },
        );
        total += sum.sum();
    }
    if total.is_nan() && blind == BlindRows::ZeroForNan {
        return row.fill(0.0);
    }
    let scale = simd.splat(total.recip());
    simd.each(
        row.len(),
        #[inline(always)]
        |at| {
            let probability = simd.load(&row[at.clone()]) * scale;
            simd.store(&mut row[at], probability);
        },
    );
}

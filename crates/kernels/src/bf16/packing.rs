//! Weights as words of two bfloat16, for neighbouring steps of depth. The first is the low half.
//!
//! No pair spans two runs of the left operand, so a run of odd length ends with a zero.

use super::rounded_bits;
use crate::Isa;
use crate::elementwise::vectorized;

/// Where the elements of one panel lie before packing.
pub(crate) struct PairedPanel<'a> {
    /// From the panel's first column on.
    pub source: &'a [f32],
    /// Two nested axes, each a size and a stride.
    pub depth: [(usize, usize); 2],
    /// The number of columns, and their stride.
    pub columns: (usize, usize),
    pub run: usize,
}

impl PairedPanel<'_> {
    /// The words that a column takes.
    pub fn words(depth: usize, run: usize) -> usize {
        depth / run * run.div_ceil(2)
    }

    /// Fills `panel`, which has rows of `width` words.
    pub fn pack(&self, isa: Isa, width: usize, panel: &mut [f32]) {
        let ([(_, outer_stride), (inner, inner_stride)], run) = (self.depth, self.run);
        let (columns, stride) = self.columns;
        let row = |step: usize| {
            let start = step / inner * outer_stride + step % inner * inner_stride;
            &self.source[start..=start + (columns - 1) * stride]
        };
        let steps = (0..).step_by(run).flat_map(|at| (0..run).step_by(2).map(move |to| (at, to)));
        for ((start, step), words) in steps.zip(panel.chunks_exact_mut(width)) {
            let (words, padding) = words.split_at_mut(columns);
            padding.fill(0.0);
            let (lone, step) = (step + 1 == run, start + step);
            let (first, second) = (row(step), row(step + usize::from(!lone)));
            let word = |first: f32, second: f32| {
                let second = if lone { 0 } else { rounded_bits(second) };
                f32::from_bits(rounded_bits(first) >> 16 | second)
            };
            vectorized(
                isa,
                #[inline(always)]
                || {
                    if stride == 1 {
                        let pairs = first.iter().zip(second);
                        words.iter_mut().zip(pairs).for_each(|(to, (&a, &b))| *to = word(a, b));
                    } else {
                        for (column, to) in words.iter_mut().enumerate() {
                            *to = word(first[column * stride], second[column * stride]);
                        }
                    }
                },
            );
        }
    }
}

//! The checks of attention's two products, under an audit.

use super::blocks::Head;
use crate::audit::{ColumnCheck, add_rows, reach};
use crate::{Judgement, Matrix};

/// Deeper heads go unchecked.
const MAX_DEPTH: usize = 512;

/// A packed right operand, with its largest magnitude.
pub(super) type Packed<'a> = (&'a [f32], f32);

impl Head<'_> {
    /// `scores` have been scaled, and not yet masked.
    pub fn judge_scores(
        &self,
        (queries, count): (Matrix, usize),
        (keys, largest_key): Packed,
        (scores, columns): (Matrix, usize),
    ) -> Judgement {
        let (isa, size, mut left) = (self.cpu.isa, &self.kernel.size, [0.0; MAX_DEPTH]);
        let Some(left) = left.get_mut(..size.depth) else { return Judgement::Unknown };
        let query = |row: usize| &queries.data[row * queries.stride..][..size.depth];
        add_rows(isa, count, query, left);
        // Most of a sum's terms are far below the largest key, so rows add up at random.
        let magnitudes = (0..count).map(|row| reach(isa, query(row))).sum::<f32>();
        let mass = magnitudes * largest_key * (size.depth as f32).sqrt();
        let check =
            ColumnCheck { left, packed: keys, scale: size.scale, size: [count, columns], mass };
        check.judge(self.cpu, |row| &scores.data[row * scores.stride..])
    }

    /// It spoils the first row of `weights`, which are not negative.
    pub fn judge_context<'a>(
        &self,
        (weights, stride): (&mut [f32], usize),
        [count, keys]: [usize; 2],
        (values, largest_value): Packed,
        context: impl Fn(usize) -> &'a [f32],
    ) -> Judgement {
        let (left, others) = weights.split_at_mut(keys);
        add_rows(self.cpu.isa, count - 1, |row| &others[(row + 1) * stride - keys..], left);
        let mass = left.iter().sum::<f32>() * largest_value;
        let size = [count, self.kernel.size.value_depth];
        ColumnCheck { left, packed: values, scale: 1.0, size, mass }.judge(self.cpu, context)
    }
}

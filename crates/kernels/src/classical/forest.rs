//! Scoring rows with decision trees.
//!
//! Several walks go down together, so that each hides the others' waits for memory. Threads divide
//! the rows, and a row's votes are combined in the order of the trees.

use std::array;

use bytemuck::{cast_slice, cast_slice_mut};
use despina_tensor::{DType, Result};

use super::trees::{Aggregate, Compact, Real, Trees};
use super::{GRAIN, for_each_part_with};
use crate::Cpu;

const WALKS: usize = 8;
/// The rows that go through one tree before the next is read, if their keys fit in `BLOCK_KEYS`.
const BLOCK_ROWS: usize = 512;
const BLOCK_KEYS: usize = 16384;

#[derive(Debug)]
pub struct Forest(Precision);

#[derive(Debug)]
enum Precision {
    Single(Compact<f32>),
    Double(Compact<f64>),
}

macro_rules! either {
    ($forest:expr, $compact:ident => $body:expr) => {
        match &$forest.0 {
            Precision::Single($compact) => $body,
            Precision::Double($compact) => $body,
        }
    };
}

impl Forest {
    /// For features and scores of `dtype`, which is `float32` or `float64`.
    pub fn new(trees: &Trees, dtype: DType) -> Result<Self> {
        Ok(Self(match dtype {
            DType::F64 => Precision::Double(Compact::new(trees)?),
            _ => Precision::Single(Compact::new(trees)?),
        }))
    }

    /// The columns that an input must have.
    pub fn columns(&self) -> usize {
        either!(self, forest => forest.features.last().map_or(0, |last| last + 1))
    }

    pub fn targets(&self) -> usize {
        either!(self, forest => forest.targets)
    }

    /// In bytes.
    pub fn scratch(&self, rows: usize, threads: usize) -> usize {
        either!(self, forest => forest.scratch(rows, threads))
    }

    /// Writes the targets of each row of `columns` features.
    pub fn run(
        &self,
        cpu: &Cpu,
        input: &[u8],
        columns: usize,
        output: &mut [u8],
        scratch: &mut [u8],
    ) {
        either!(self, forest => {
            let input = if input.is_empty() { &[] } else { cast_slice(input) };
            forest.run(cpu, input, columns, cast_slice_mut(output), scratch);
        });
    }
}

impl<T: Real> Compact<T> {
    /// The keys of a row. A leaf reads the first, so there is always one.
    fn width(&self) -> usize {
        self.features.len().max(1)
    }

    fn block(&self, rows: usize, threads: usize) -> usize {
        let worth_a_thread = GRAIN / (self.roots.len() * 4).max(1);
        let share = rows.div_ceil(threads).max(worth_a_thread);
        let block = share.min(BLOCK_ROWS).min(BLOCK_KEYS / self.width());
        block.max(1).next_multiple_of(WALKS).min(rows.max(1))
    }

    fn scratch(&self, rows: usize, threads: usize) -> usize {
        let block = self.block(rows, threads);
        threads.min(rows.div_ceil(block)) * block * self.width() * size_of::<T::Key>()
    }

    fn run(&self, cpu: &Cpu, input: &[T], columns: usize, output: &mut [T], scratch: &mut [u8]) {
        let (rows, threads, width) =
            (output.len() / self.targets, cpu.team.threads(), self.width());
        let block = self.block(rows, threads);
        let scratch = cast_slice_mut(&mut scratch[..self.scratch(rows, threads)]);
        let (output, scratch) = ((output, block * self.targets), (scratch, block * width));
        for_each_part_with(cpu, output, scratch, |start, scores, keys: &mut [T::Key]| {
            let keys = &mut keys[..scores.len() / self.targets * width];
            for (row, keys) in (start / self.targets..).zip(keys.chunks_exact_mut(width)) {
                let row = &input[row * columns..][..columns];
                if self.features.len() == columns {
                    keys.iter_mut().zip(row).for_each(|(key, x)| *key = x.key());
                } else {
                    keys.iter_mut().zip(&self.features).for_each(|(key, &at)| *key = row[at].key());
                }
            }
            self.score(keys, scores);
        });
    }

    fn score(&self, keys: &[T::Key], scores: &mut [T]) {
        if let Aggregate::Sum | Aggregate::Average = self.aggregate {
            scores.fill(T::zeroed());
            self.combine(keys, scores, |sum, weight| sum + weight);
        } else {
            // NaN stands for no vote yet, since `max` passes over it.
            let sign = if self.aggregate == Aggregate::Max { 1.0 } else { -1.0 };
            scores.fill(T::nearest(f64::NAN));
            self.combine(keys, scores, |a, b| {
                T::nearest((sign * a.wide()).max(sign * b.wide()) * sign)
            });
            scores.iter_mut().filter(|x| x.wide().is_nan()).for_each(|x| *x = T::zeroed());
        }
        if self.aggregate == Aggregate::Average {
            let trees = T::nearest(self.roots.len().max(1) as f64);
            scores.iter_mut().for_each(|score| *score = *score / trees);
        }
        for row in scores.chunks_exact_mut(self.targets) {
            row.iter_mut().zip(&self.base).for_each(|(score, &base)| *score = *score + base);
        }
    }

    fn combine(&self, keys: &[T::Key], scores: &mut [T], with: impl Fn(T, T) -> T) {
        let (width, targets) = (self.width(), self.targets);
        let count = |leaf: u32, scores: &mut [T]| {
            let mut at = self.nodes[leaf as usize].low.into() as usize;
            while let Some(share) = self.shares.get(at) {
                let score = &mut scores[share.target as usize];
                *score = with(*score, share.weight);
                if !share.more {
                    break;
                }
                at += 1;
            }
        };
        // Whole groups of rows go down one tree together.
        let grouped = keys.len() / width / WALKS * WALKS;
        let (keys, last_keys) = keys.split_at(grouped * width);
        let (scores, last_scores) = scores.split_at_mut(grouped * targets);
        for root in self.roots.iter().filter(|_| grouped > 0) {
            for group in 0..grouped / WALKS {
                let keys = &keys[group * WALKS * width..];
                let leaves = self.descend([root.node; WALKS], root.depth, keys, width);
                for (row, leaf) in (group * WALKS..).zip(leaves) {
                    count(leaf, &mut scores[row * targets..]);
                }
            }
        }
        // Each of the others goes down several trees at once.
        for (keys, scores) in last_keys.chunks(width).zip(last_scores.chunks_mut(targets)) {
            for roots in self.roots.chunks(WALKS) {
                let nodes = array::from_fn(|walk| roots[walk.min(roots.len() - 1)].node);
                let depth = roots.iter().fold(0, |depth, root| root.depth.max(depth));
                let leaves = self.descend(nodes, depth, keys, 0);
                leaves[..roots.len()].iter().for_each(|&leaf| count(leaf, scores));
            }
        }
    }

    /// The leaves below the roots `at`, for rows of keys that are `stride` apart.
    #[inline(always)]
    fn descend(
        &self,
        mut at: [u32; WALKS],
        depth: u32,
        keys: &[T::Key],
        stride: usize,
    ) -> [u32; WALKS] {
        assert!(keys.len() >= (WALKS - 1) * stride + self.width());
        for _ in 0..depth {
            let mut moved = 0;
            for (walk, at) in at.iter_mut().enumerate() {
                // SAFETY: `Compact::new` makes roots and links that are all indices of nodes.
                let node = unsafe { self.nodes.get_unchecked(*at as usize) };
                // SAFETY: a node's feature is below the width, and each row has that many keys.
                let key = unsafe { *keys.get_unchecked(walk * stride + node.feature as usize) };
                let next = node.next + u32::from(T::is_outside(key, node.low, node.span));
                moved |= next ^ *at;
                *at = next;
            }
            if moved == 0 {
                break;
            }
        }
        at
    }
}

#[cfg(test)]
mod tests {
    use super::super::trees::{Branch, Link, Test, Vote};
    use super::*;
    use crate::testing::{guarded, same_at_any_thread_count};

    const NUMBERS: [f64; 12] = {
        let (inf, nan) = (f64::INFINITY, f64::NAN);
        [-inf, -1.0, -1e-45, -0.0, 0.0, 1e-45, 0.1, 0.5, 3.0, 1e300, inf, nan]
    };
    const COLUMNS: usize = 5;

    fn random_trees(rng: &mut fastrand::Rng, aggregate: Aggregate) -> Trees {
        let (count, leaves, targets) = (60, 20, 3);
        let number = |rng: &mut fastrand::Rng| NUMBERS[rng.usize(..NUMBERS.len())];
        let link = |rng: &mut fastrand::Rng, first: usize| match rng.usize(first..count + leaves) {
            index if index < count => Link::Branch(index),
            index => Link::Leaf(index - count),
        };
        let branches = Vec::from_iter((0..count).map(|index| {
            use Test::*;
            let test = match [AtMost, Below, AtLeast, Above, Equal, Unequal].get(rng.usize(..7)) {
                Some(test) => test(number(rng)),
                None => Among((0..rng.usize(..6)).map(|_| number(rng)).collect()),
            };
            let links = [link(rng, index + 1), link(rng, index + 1)];
            Branch { feature: rng.usize(1..COLUMNS), test, nan_passes: rng.bool(), links }
        }));
        let votes = Vec::from_iter((0..30).map(|_| Vote {
            leaf: rng.usize(..leaves),
            target: rng.usize(..targets),
            weight: rng.i8(..).into(),
        }));
        let roots = (0..rng.usize(1..20)).map(|_| link(rng, 0)).collect();
        Trees { roots, branches, leaves, votes, targets, aggregate, base: vec![0.5, 2.0] }
    }

    fn leaf(trees: &Trees, link: Link, row: &[f32]) -> usize {
        let branch = match link {
            Link::Leaf(leaf) => return leaf,
            Link::Branch(index) => &trees.branches[index],
        };
        let x = f64::from(row[branch.feature]);
        let passes = match branch.test {
            Test::AtMost(bound) => x <= bound,
            Test::Below(bound) => x < bound,
            Test::AtLeast(bound) => x >= bound,
            Test::Above(bound) => x > bound,
            Test::Equal(value) => x == value,
            Test::Unequal(value) => x != value,
            Test::Among(ref values) => values.contains(&x),
        };
        leaf(trees, branch.links[usize::from(!(passes || x.is_nan() && branch.nan_passes))], row)
    }

    fn reference(trees: &Trees, row: &[f32], target: usize) -> f32 {
        let weights = trees.roots.iter().flat_map(|&root| {
            let wanted = (leaf(trees, root, row), target);
            let votes = trees.votes.iter().filter(move |vote| (vote.leaf, vote.target) == wanted);
            votes.map(|vote| vote.weight as f32)
        });
        let score = match trees.aggregate {
            Aggregate::Sum => weights.sum(),
            Aggregate::Average => weights.sum::<f32>() / trees.roots.len() as f32,
            Aggregate::Min => weights.reduce(f32::min).unwrap_or(0.0),
            Aggregate::Max => weights.reduce(f32::max).unwrap_or(0.0),
        };
        score + trees.base.get(target).map_or(0.0, |&base| base as f32)
    }

    #[test]
    fn every_test_and_aggregate_agrees_with_a_plain_walk() {
        use Aggregate::*;
        let mut rng = fastrand::Rng::with_seed(1);
        for aggregate in [Sum, Average, Min, Max] {
            for rows in [1, 7, 8, 29, 1100] {
                let trees = random_trees(&mut rng, aggregate);
                let input = (0..rows * COLUMNS).map(|_| NUMBERS[rng.usize(..NUMBERS.len())] as f32);
                let input = Vec::from_iter(input);
                let want = Vec::from_iter(
                    input
                        .chunks(COLUMNS)
                        .flat_map(|row| [0, 1, 2].map(|target| reference(&trees, row, target))),
                );
                let forest = Forest::new(&trees, DType::F32).unwrap();
                same_at_any_thread_count(|cpu| {
                    let mut scratch = vec![0u32; forest.scratch(rows, cpu.team.threads()) / 4];
                    let (input, scratch) = (cast_slice(&input), cast_slice_mut(&mut scratch));
                    let got = guarded(want.len(), |output| {
                        forest.run(cpu, input, COLUMNS, cast_slice_mut(output), scratch);
                    });
                    assert_eq!(got, want, "{aggregate:?} of {rows} rows");
                    got
                });
            }
        }
    }
}

//! Reductions over any set of axes, as a few passes that each shorten one axis.

mod pass;

use despina_tensor::DType;

use super::Lanes;
use super::number::{Number, elements_mut, with_number};
use crate::Cpu;
use pass::{Fold, Pass};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Product,
    Max,
    Min,
    L1,
    L2,
    SumSquare,
    LogSum,
    LogSumExp,
}

impl Reduction {
    /// The fold of the elements, and that of partial results.
    fn folds(self) -> [Fold; 2] {
        match self {
            Self::Sum | Self::Mean | Self::LogSum => [Fold::Sum; 2],
            Self::L1 => [Fold::Magnitudes, Fold::Sum],
            Self::L2 | Self::SumSquare => [Fold::Squares, Fold::Sum],
            Self::Product => [Fold::Product; 2],
            Self::Max => [Fold::Max; 2],
            Self::Min => [Fold::Min; 2],
            Self::LogSumExp => [Fold::LogSumExp; 2],
        }
    }
}

/// A reduction of one shape, which is not empty.
#[derive(Clone, Debug)]
pub struct Reducer {
    reduction: Reduction,
    /// The elements behind each result.
    count: usize,
    passes: Vec<Pass>,
}

impl Reducer {
    /// `axes` are in stored order: the size of each, and whether it is reduced.
    pub fn new(reduction: Reduction, axes: &[(usize, bool)]) -> Self {
        let axes = Vec::from_iter(axes.iter().copied().filter(|&(size, _)| size != 1));
        let total: usize = axes.iter().map(|(size, _)| size).product();
        let [mut fold, later] = reduction.folds();
        let (mut passes, mut left, mut stride) = (Vec::new(), total, 1);
        for run in axes.chunk_by(|a, b| a.1 == b.1).rev() {
            let mut len = run.iter().map(|(size, _)| size).product();
            if !run[0].1 {
                stride *= len;
                continue;
            }
            while len > 1 {
                let pass = Pass::new(fold, Lanes { len, stride }, left);
                (fold, len, left) = (later, pass.blocks(), pass.results);
                passes.push(pass);
            }
        }
        if passes.is_empty() {
            passes.push(Pass::new(fold, Lanes { len: 1, stride: total }, total));
        }
        Self { reduction, count: total / left, passes }
    }

    /// In elements.
    pub fn scratch(&self) -> usize {
        self.passes.iter().rev().skip(1).map(|pass| pass.results).sum()
    }

    /// The results are in the stored order of the axes that are left.
    pub fn run(&self, cpu: &Cpu, dtype: DType, input: &[u8], scratch: &mut [u8], out: &mut [u8]) {
        let (last, earlier) = self.passes.split_last().expect("at least one");
        let (mut input, mut scratch) = (input, scratch);
        for pass in earlier {
            let partial = scratch.split_off_mut(..pass.results * dtype.size()).expect("scratch");
            pass.run(cpu, dtype, input, partial);
            input = partial;
        }
        last.run(cpu, dtype, input, out);
        with_number!(dtype, T => self.finish::<T>(cpu, elements_mut(out)));
    }

    fn finish<T: Number>(&self, cpu: &Cpu, totals: &mut [T]) {
        let function = match self.reduction {
            Reduction::Mean => None,
            Reduction::L2 => Some(f64::sqrt as fn(f64) -> f64),
            Reduction::LogSum => Some(f64::ln as _),
            _ => return,
        };
        cpu.for_each_part(totals, 1, |_, totals| match function {
            None => totals.iter_mut().for_each(|x| *x = x.over(self.count)),
            Some(function) => {
                totals.iter_mut().for_each(|x| *x = T::from_f64(function(x.to_f64())))
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::{cast_slice, cast_slice_mut};
    use despina_tensor::shape::{broadcast_strides, offset};

    use super::Reduction::*;
    use super::*;
    use crate::testing::{each_cpu, guarded, random, same_at_any_thread_count};

    fn reduce(cpu: &Cpu, reduction: Reduction, axes: &[(usize, bool)], input: &[f32]) -> Vec<f32> {
        let reducer = Reducer::new(reduction, axes);
        let mut scratch = vec![f32::NAN; reducer.scratch()];
        guarded(input.len() / reducer.count, |out| {
            let scratch = cast_slice_mut(&mut scratch);
            reducer.run(cpu, DType::F32, cast_slice(input), scratch, cast_slice_mut(out));
        })
    }

    fn reference(reduction: Reduction, set: &[f64]) -> f64 {
        let sum = |term: fn(f64) -> f64| set.iter().copied().map(term).sum::<f64>();
        match reduction {
            Sum => sum(|x| x),
            Mean => sum(|x| x) / set.len() as f64,
            Product => set.iter().product(),
            Max => set.iter().copied().fold(f64::MIN, f64::max),
            Min => set.iter().copied().fold(f64::MAX, f64::min),
            L1 => sum(f64::abs),
            L2 => sum(|x| x * x).sqrt(),
            SumSquare => sum(|x| x * x),
            LogSum => sum(|x| x).ln(),
            LogSumExp => sum(f64::exp).ln(),
        }
    }

    #[test]
    fn reductions_match_the_reference() {
        let cases: [&[(usize, bool)]; 9] = [
            &[],
            &[(3000, false), (3, true)],
            &[(70, false), (85, true)],
            &[(2, false), (9001, true)],
            &[(3, false), (49, true), (300, false)],
            &[(20_000, true), (2, false)],
            &[(3, true), (5, false), (1, true), (4, false), (19, true)],
            &[(2, false), (3, true), (5, false), (140, true), (17, false)],
            &[(33, false), (1, true)],
        ];
        for axes in cases {
            let shape = Vec::from_iter(axes.iter().map(|axis| axis.0));
            let kept = Vec::from_iter(axes.iter().map(|&(size, gone)| if gone { 1 } else { size }));
            let input = random(shape.iter().product());
            let input = Vec::from_iter(input.iter().map(|x| 1.0 + x / 16.0));
            let (mut sets, strides) =
                (vec![Vec::new(); kept.iter().product()], broadcast_strides(&kept, kept.len()));
            (0..)
                .zip(&input)
                .for_each(|(at, &x)| sets[offset(at, &shape, &strides)].push(x.into()));
            for reduction in [Sum, Mean, Product, Max, Min, L1, L2, SumSquare, LogSum, LogSumExp] {
                // Every factor of a product adds a rounding, where sums are taken in levels.
                let allowed = if reduction == Product { 3e-5 } else { 2e-6 };
                let want = Vec::from_iter(sets.iter().map(|set| reference(reduction, set)));
                same_at_any_thread_count(|cpu| {
                    let got = reduce(cpu, reduction, axes, &input);
                    for (&got, want) in got.iter().zip(&want) {
                        let error = (f64::from(got) / want - 1.0).abs();
                        assert!(
                            error < allowed,
                            "{got} for {want}: {cpu:?} {reduction:?} {axes:?}"
                        );
                    }
                    got
                });
            }
        }
    }

    #[test]
    fn nan_and_infinities_survive_from_any_position() {
        const INF: f32 = f32::INFINITY;
        let cases = [
            (Max, INF, f32::NAN, f32::NAN),
            (Min, -INF, f32::NAN, f32::NAN),
            (Max, -INF, -3.0, -3.0),
            (Min, INF, 3.0, 3.0),
            (LogSumExp, 1.0, f32::NAN, f32::NAN),
            (LogSumExp, 1.0, INF, INF),
            (LogSumExp, -INF, -INF, -INF),
            (LogSumExp, -INF, 500.0, 500.0),
        ];
        each_cpu(|cpu| {
            for (reduction, rest, odd, want) in cases {
                let input =
                    Vec::from_iter((0..90 * 90).map(|i| if i % 91 == 0 { odd } else { rest }));
                for rows in [false, true] {
                    let got = reduce(cpu, reduction, &[(90, !rows), (90, rows)], &input);
                    let right = |got: &f32| *got == want || got.is_nan() && want.is_nan();
                    assert!(got.iter().all(right), "{cpu:?} {reduction:?} {got:?}");
                }
            }
        });
    }
}

//! Resizing by tables that say where each position of an axis comes from.

use bytemuck::Pod;

use crate::Cpu;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};

/// In a table, a position that has no source and is filled with a constant.
pub const OUTSIDE: usize = usize::MAX;

/// Copies the nearest element.
#[derive(Clone, Debug)]
pub struct Nearest {
    /// The size of each axis in the input and in the output, outermost first. At least one.
    pub axes: Vec<[usize; 2]>,
    /// The adjacent elements that move together, inside the last axis.
    pub block: usize,
}

impl Nearest {
    /// `sources` has the table of each axis, one after the other. `fill` is one element, of 1, 2,
    /// 4 or 8 bytes.
    pub fn run(&self, cpu: &Cpu, sources: &[usize], fill: &[u8], input: &[u8], output: &mut [u8]) {
        match fill.len() {
            1 => self.copy::<u8>(cpu, sources, fill, input, output),
            2 => self.copy::<u16>(cpu, sources, fill, input, output),
            4 => self.copy::<u32>(cpu, sources, fill, input, output),
            _ => self.copy::<u64>(cpu, sources, fill, input, output),
        }
    }

    fn copy<T: Pod + Send + Sync>(
        &self,
        cpu: &Cpu,
        sources: &[usize],
        fill: &[u8],
        input: &[u8],
        output: &mut [u8],
    ) {
        let (fill, block) = (bytemuck::pod_read_unaligned::<T>(fill), self.block);
        let input = bytemuck::cast_slice::<u8, T>(input);
        let [width, columns] = self.axes[self.axes.len() - 1];
        let (outer, inner) = sources.split_at(sources.len() - columns);
        let doubles = block == 1 && inner.iter().enumerate().all(|(at, &source)| source == at / 2);
        cpu.for_each_part(bytemuck::cast_slice_mut::<u8, T>(output), block, |first, mut output| {
            let (mut row, mut column) = (first / columns, first % columns);
            while !output.is_empty() {
                let line = match self.source_row(outer, row) {
                    Some(row) => &input[row * width * block..][..width * block],
                    None => &[],
                };
                let stretch;
                (stretch, output) =
                    output.split_at_mut(output.len().min((columns - column) * block));
                if doubles && (column | stretch.len()) % 2 == 0 && !line.is_empty() {
                    for (pair, &value) in
                        stretch.as_chunks_mut().0.iter_mut().zip(&line[column / 2..])
                    {
                        *pair = [value; 2];
                    }
                } else if block == 1 {
                    for (target, &source) in stretch.iter_mut().zip(&inner[column..]) {
                        *target = line.get(source).copied().unwrap_or(fill);
                    }
                } else {
                    for (target, &source) in stretch.chunks_exact_mut(block).zip(&inner[column..]) {
                        match source == OUTSIDE || line.is_empty() {
                            true => target.fill(fill),
                            false => target.copy_from_slice(&line[source * block..][..block]),
                        }
                    }
                }
                (row, column) = (row + 1, 0);
            }
        });
    }

    fn source_row(&self, mut tables: &[usize], mut row: usize) -> Option<usize> {
        let (mut source, mut stride) = (0, 1);
        for &[input, output] in self.axes.iter().rev().skip(1) {
            let table;
            (tables, table) = tables.split_at(tables.len() - output);
            source += Some(table[row % output]).filter(|&at| at != OUTSIDE)? * stride;
            (row, stride) = (row / output, stride * input);
        }
        Some(source)
    }
}

/// Resizes the middle axis of `[outer, input, inner]` by weighted sums of adjacent positions.
#[derive(Clone, Copy)]
pub struct Interpolation<'a, T> {
    pub input: usize,
    pub inner: usize,
    /// For each position of the output, the first that it reads.
    pub sources: &'a [usize],
    /// As many for each position.
    pub weights: &'a [T],
    pub fill: T,
}

impl<T: Copy + Send + Sync> Interpolation<'_, T> {
    fn taps(&self) -> usize {
        self.weights.len() / self.sources.len()
    }

    /// Calls `body` with the input at one outer position, the sources and weights of some of the
    /// positions that are made from it, and their output.
    fn for_each_stretch(
        &self,
        cpu: &Cpu,
        input: &[T],
        output: &mut [T],
        body: impl Fn(&[T], &[usize], &[T], &mut [T]) + Sync,
    ) {
        let (len, positions, taps) = (self.input * self.inner, self.sources.len(), self.taps());
        let cost = self.inner * taps.div_ceil(2);
        cpu.for_each_costly_part(output, self.inner, cost, |first, mut output| {
            let (mut outer, mut at) = (first / positions, first % positions);
            while !output.is_empty() {
                let stretch;
                (stretch, output) =
                    output.split_at_mut(output.len().min((positions - at) * self.inner));
                let input = &input[outer * len..][..len];
                body(input, &self.sources[at..], &self.weights[at * taps..], stretch);
                (outer, at) = (outer + 1, 0);
            }
        });
    }
}

impl Interpolation<'_, f32> {
    pub fn run(&self, cpu: &Cpu, input: &[f32], output: &mut [f32]) {
        let taps = self.taps();
        self.for_each_stretch(cpu, input, output, |input, sources, weights, output| {
            // Linear interpolation gets loops of a constant length.
            dispatch!(cpu.isa, simd => match taps {
                2 => self.stretch(simd, 2, input, (sources, weights), output),
                _ => self.stretch(simd, taps, input, (sources, weights), output),
            })
        });
    }

    #[inline(always)]
    fn stretch<S: Simd>(
        &self,
        simd: S,
        taps: usize,
        input: &[f32],
        (sources, weights): (&[usize], &[f32]),
        output: &mut [f32],
    ) {
        let (inner, tables) = (self.inner, sources.iter().zip(weights.chunks_exact(taps)));
        if inner == 1 {
            for (output, (&source, weights)) in output.iter_mut().zip(tables) {
                *output = match input.get(source..source.wrapping_add(taps)) {
                    Some(values) => values.iter().zip(weights).map(|(x, weight)| x * weight).sum(),
                    None => self.fill,
                };
            }
            return;
        }
        for (output, (&source, weights)) in output.chunks_exact_mut(inner).zip(tables) {
            if source == OUTSIDE {
                output.fill(self.fill);
                continue;
            }
            let input = &input[source * inner..][..taps * inner];
            simd.each(
                inner,
                #[inline(always)]
                |at| {
                    let mut sum = simd.splat(-0.0);
                    for (tap, &weight) in weights.iter().enumerate() {
                        let values = &input[tap * inner..][..inner];
                        sum = simd.load(&values[at.clone()]).mul_add(simd.splat(weight), sum);
                    }
                    simd.store(&mut output[at], sum);
                },
            );
        }
    }
}

impl Interpolation<'_, f64> {
    pub fn run(&self, cpu: &Cpu, input: &[f64], output: &mut [f64]) {
        self.for_each_stretch(cpu, input, output, |input, sources, weights, output| {
            let tables = sources.iter().zip(weights.chunks_exact(self.taps()));
            for (output, (&source, weights)) in output.chunks_exact_mut(self.inner).zip(tables) {
                if source == OUTSIDE {
                    output.fill(self.fill);
                    continue;
                }
                for (at, output) in output.iter_mut().enumerate() {
                    let values = input[source * self.inner + at..].iter().step_by(self.inner);
                    *output = values.zip(weights).map(|(x, weight)| x * weight).sum();
                }
            }
        });
    }
}

/// The weight of an element at `distance` in Keys' cubic convolution, whose slope at 1 is `a`.
#[inline(always)]
pub fn cubic_weight(distance: f64, a: f64) -> f64 {
    match distance.abs() {
        x if x >= 2.0 => 0.0,
        x if x > 1.0 => a * (x - 1.0) * (x - 2.0) * (x - 2.0),
        x => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, guarded, random, same_at_any_thread_count};

    #[test]
    fn interpolation_matches_the_reference() {
        let mut rng = fastrand::Rng::with_seed(4);
        for (inner, taps) in
            [1, 3, 16, 37].into_iter().flat_map(|n| [1, 2, 5].map(|taps| (n, taps)))
        {
            let (outer, size, positions) = (9, 11, 1000 / inner);
            let mut sources = Vec::from_iter((0..positions).map(|_| rng.usize(..=size - taps)));
            sources[5] = OUTSIDE;
            let [input, weights] = [outer * size * inner, positions * taps].map(random);
            let want = Vec::from_iter((0..outer * positions * inner).map(|at| {
                let (outer, position) = (at / inner / positions, at / inner % positions);
                let term = |tap: usize| {
                    let value =
                        input[(outer * size + sources[position] + tap) * inner + at % inner];
                    f64::from(value) * f64::from(weights[position * taps + tap])
                };
                if position == 5 { 7.0 } else { (0..taps).map(term).sum() }
            }));
            let (sources, weights) = (&sources, &weights[..]);
            let pass = Interpolation::<f32> { input: size, inner, sources, weights, fill: 7.0 };
            same_at_any_thread_count(|cpu| {
                let got = guarded(want.len(), |out| pass.run(cpu, &input, out));
                assert_close(&got, &want, taps, &(cpu, inner, taps));
                got
            });
        }
    }
}

//! Holds each row of a product with constant weights to its checksum.
//!
//! The product runs without its activation, by whichever method it would use anyway. One pass then
//! checks a few rows, activates them and takes their digests, while they are in the nearest cache.
//! A quick test passes nearly every sound row, and a careful one looks at the rest.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::digest::sum_of_words;
use super::{Audit, Checksums, HUGE, Judgement, NEGLIGIBLE, ROUNDOFF};
use crate::activation::activate_in_place;
use crate::bf16::rounded_bits;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::{Activation, Cpu, Epilogue, Window};

/// The left operand of a product.
#[derive(Clone, Copy)]
pub enum Factor<'a> {
    Rows(&'a [f32]),
    /// The windows on a channels-last image, with all its channels.
    Windows(&'a [f32], &'a Window),
}

/// A method that rounds more than the plain sums do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shortcut {
    None,
    Strassen,
    Winograd,
}

impl Shortcut {
    /// How many roundings of its own size a row may be off by, for each root of its depth: in the
    /// quick test, and in the careful one. A plain sum's deviation is about half of one.
    fn allowances(self) -> [f32; 2] {
        match self {
            Self::None => [3.0, 4.0],
            Self::Strassen => [6.0, 24.0],
            Self::Winograd => [12.0, 12.0],
        }
    }
}

/// A check that passes errors of this share of the product is blinded, as by a mask in the bias.
const COARSEST: f32 = 4e-3;

/// How far from a pixel Winograd's method can carry an error.
const WINOGRAD_REACH: usize = 4;

impl Cpu<'_> {
    /// Calls `compute` for `output = epilogue(left * weights)`. Under an audit it checks the result.
    pub fn checked(
        &self,
        (left, shortcut): (Factor, Shortcut),
        epilogue: &Epilogue,
        output: &mut [f32],
        compute: impl FnOnce(&Epilogue, &mut [f32]),
    ) {
        // Two convolutions can share their weights, and not their groups.
        let fits = |checksums: &&Checksums| match left {
            Factor::Windows(_, window) => checksums.depth() == window.taps() * window.channels,
            Factor::Rows(data) => {
                data.len() * checksums.columns >= output.len() * checksums.depth()
            }
        };
        let checksums = self.audit.and_then(|audit| audit.checksums.filter(fits));
        let Some((audit, checksums)) = self.audit.zip(checksums) else {
            return compute(epilogue, output);
        };
        compute(&Epilogue { activation: Activation::Identity, ..*epilogue }, output);
        let left = match left {
            Factor::Windows(image, window) if window.is_pointwise() => Factor::Rows(image),
            left => left,
        };
        let bias = epilogue.bias.unwrap_or_default().iter().zip(checksums.signs());
        let (bias, bias_squares) = bias.fold((0.0, 0.0), |(sum, squares), (&b, &sign)| {
            (sum + f64::from(b) * f64::from(sign), squares + f64::from(b).powi(2))
        });
        RowCheck { audit, checksums, left, shortcut, epilogue, bias, bias_squares }
            .run(self, output);
    }
}

struct RowCheck<'a> {
    audit: &'a Audit<'a>,
    checksums: &'a Checksums,
    left: Factor<'a>,
    shortcut: Shortcut,
    epilogue: &'a Epilogue<'a>,
    /// The checksum of the bias.
    bias: f64,
    bias_squares: f64,
}

impl RowCheck<'_> {
    fn run(&self, cpu: &Cpu, output: &mut [f32]) {
        let (depth, columns) = (self.checksums.depth(), self.checksums.columns);
        let count = output.len() / columns;
        let digests = [const { AtomicU64::new(0) }; 3];
        cpu.for_each_costly_part(output, columns, (depth + columns) / 4, |first, output| {
            let rows = first..first + output.len() / columns;
            dispatch!(cpu.isa, simd => self.check_rows(simd, rows.clone(), output));
            activate_in_place(cpu.isa, self.epilogue.activation, output);
            for (total, part) in digests.iter().zip(self.passed_over(rows, output)) {
                let digest = dispatch!(cpu.isa, _simd => sum_of_words(bytemuck::cast_slice(part)));
                total.fetch_add(digest, Relaxed);
            }
        });
        for (digest, whole) in digests.into_iter().zip(self.passed_over(0..count, output)) {
            self.audit.note_digest(whole, digest.into_inner());
        }
        self.audit.note(Judgement::Sound);
    }

    /// These rows of the output, the left operand and the residual, as far as they are dense.
    fn passed_over<'b>(&'b self, rows: Range<usize>, output: &'b [f32]) -> [&'b [f32]; 3] {
        let of = |data: &'b [f32], width: usize| &data[rows.start * width..rows.end * width];
        let left = match self.left {
            Factor::Rows(data) => of(data, self.checksums.depth()),
            Factor::Windows(..) => &[],
        };
        [
            output,
            left,
            self.epilogue.residual.map_or(&[], |residual| of(residual.data, residual.stride)),
        ]
    }

    /// Calls `visit` with each stretch of a row that is not padding, and its first step of depth.
    #[inline(always)]
    fn for_each_run(&self, row: usize, mut visit: impl FnMut(&[f32], usize)) {
        let (image, window @ Window { z, y, x, channels, .. }) = match self.left {
            Factor::Windows(image, window) => (image, window),
            Factor::Rows(data) => {
                let depth = self.checksums.depth();
                return visit(&data[row * depth..][..depth], 0);
            }
        };
        let [batch, plane, line, column] = window.locate(row);
        let across = x.live_taps(column);
        let together = if x.dilation == 1 { across.len().max(1) } else { 1 };
        for (tap_z, at_z) in z.live_taps(plane).zip(z.covered(plane)) {
            for (tap_y, at_y) in y.live_taps(line).zip(y.covered(line)) {
                let mut tap_x = across.start;
                while tap_x < across.end {
                    let at_x = x.origin(column).wrapping_add(tap_x * x.dilation);
                    let run =
                        &image[window.offset(batch, at_z, at_y, at_x)..][..together * channels];
                    visit(run, ((tap_z * y.taps + tap_y) * x.taps + tap_x) * channels);
                    tap_x += together;
                }
            }
        }
    }

    fn residual(&self, row: usize) -> Option<&[f32]> {
        self.epilogue
            .residual
            .map(|residual| &residual.data[row * residual.stride..][..self.checksums.columns])
    }

    #[inline(always)]
    fn check_rows<S: Simd>(&self, simd: S, rows: Range<usize>, output: &[f32]) {
        let (checksums, zero) = (self.checksums, simd.splat(0.0));
        let (sums, signs) = (checksums.sums(), checksums.signs());
        let allowed = (self.shortcut.allowances()[0] * ROUNDOFF).powi(2) * self.terms();
        let (mut bounds, mut products) = (0.0, zero);
        for (row, values) in rows.zip(output.chunks_exact(checksums.columns)) {
            let mut expected = [zero; 4];
            self.for_each_run(
                row,
                #[inline(always)]
                |run, step| match checksums.rounds {
                    false => add_products(simd, run, &sums[step..], &mut expected),
                    true => add_rounded_products(simd, run, &sums[step..], &mut expected),
                },
            );
            let (mut found, mut squares) = ([zero; 4], [zero; 4]);
            add_products(simd, values, signs, &mut found);
            add_products(simd, values, values, &mut squares);
            let mut residual = [zero; 4];
            if let Some(terms) = self.residual(row) {
                add_products(simd, terms, signs, &mut residual);
            }
            let expected = total(expected) * simd.splat(self.epilogue.scale);
            let gap = (total(found) - (expected + total(residual))).sum() - self.bias as f32;
            let bound = allowed * (total(squares).sum() + self.bias_squares as f32);
            if !(gap * gap <= bound && (NEGLIGIBLE..HUGE).contains(&bound)) {
                self.audit.note(self.judge_carefully(row, values));
            }
            (bounds, products) = (bounds + bound, expected.mul_add(expected, products));
        }
        if bounds > COARSEST * COARSEST * products.sum() && bounds > NEGLIGIBLE {
            self.audit.note(Judgement::Unknown);
        }
    }

    /// How many roundings reach a row's checksum, of which the root counts.
    fn terms(&self) -> f32 {
        (self.checksums.depth() + self.checksums.columns / 16 + 16) as f32
    }

    /// In `f64`, and allowing for sums that are far smaller than their terms.
    #[inline(never)]
    fn judge_carefully(&self, row: usize, values: &[f32]) -> Judgement {
        let Checksums { rounds, .. } = *self.checksums;
        let (sums, norms) = (self.checksums.sums(), self.checksums.norms());
        let (mut expected, mut size) = (0.0, 0.0);
        self.for_each_run(row, |run, step| {
            for ((&a, &sum), &norm) in run.iter().zip(&sums[step..]).zip(&norms[step..]) {
                let a = f64::from(if rounds { f32::from_bits(rounded_bits(a)) } else { a });
                (expected, size) =
                    (expected + a * f64::from(sum), size + a.abs() * f64::from(norm));
            }
        });
        if let (Shortcut::Winograd, Factor::Windows(image, window)) = (self.shortcut, self.left) {
            size += self.size_nearby(image, window, row);
        }
        let weigh = |values: &[f32]| {
            let pairs = values
                .iter()
                .zip(self.checksums.signs())
                .map(|(&x, &w)| (f64::from(x), f64::from(w)));
            pairs.fold((0.0, 0.0), |(sum, squares), (x, sign)| (sum + x * sign, squares + x * x))
        };
        let ((found, squares), (residual, residual_squares)) =
            (weigh(values), weigh(self.residual(row).unwrap_or_default()));
        let (scale, given) =
            (f64::from(self.epilogue.scale), (residual_squares + self.bias_squares).sqrt());
        if !(size.max(size * scale.abs()) + given < f64::from(HUGE) && expected.is_finite()) {
            return Judgement::Unknown;
        }
        let roundings =
            size * scale.abs() + f64::from(self.terms()).sqrt() * (squares.sqrt() + given);
        let allowed =
            f64::from(self.shortcut.allowances()[1] * ROUNDOFF) * roundings + f64::from(NEGLIGIBLE);
        let gap = (found - residual - self.bias - expected * scale).abs();
        if gap <= allowed && gap.is_finite() { Judgement::Sound } else { Judgement::Wrong }
    }

    /// As the size of a row's terms, for the largest of the pixels around it. A NaN is kept.
    fn size_nearby(&self, image: &[f32], window: &Window, row: usize) -> f64 {
        let (Window { y, x, channels, .. }, norms) = (window, self.checksums.norms());
        let [batch, _, line, column] = window.locate(row);
        let around = |output: usize, padding: usize, len: usize| {
            let centre = output + 1;
            centre.saturating_sub(padding + WINOGRAD_REACH)
                ..len.min((centre + WINOGRAD_REACH + 1).saturating_sub(padding))
        };
        let middle = &norms[window.taps() / 2 * channels..][..*channels];
        let mut largest = 0.0;
        for at_y in around(line, y.padding, y.input) {
            for at_x in around(column, x.padding, x.input) {
                let pixel = image[window.offset(batch, 0, at_y, at_x)..].iter().zip(middle);
                let size =
                    pixel.map(|(&a, &norm)| f64::from(a.abs()) * f64::from(norm)).sum::<f64>();
                if size.is_nan() || size > largest {
                    largest = size;
                }
            }
        }
        largest * window.taps() as f64
    }
}

#[inline(always)]
fn total<V: Vector>([a, b, c, d]: [V; 4]) -> V {
    (a + b) + (c + d)
}

/// Adds the products of `a` with as many of `b`. Several sums keep the multipliers busy.
#[inline(always)]
fn add_products<S: Simd>(simd: S, a: &[f32], b: &[f32], sums: &mut [S::V; 4]) {
    let b = &b[..a.len()];
    let (mut a, mut b) = (a.chunks_exact(4 * S::LANES), b.chunks_exact(4 * S::LANES));
    for (a, b) in a.by_ref().zip(b.by_ref()) {
        for (index, sum) in sums.iter_mut().enumerate() {
            let at = index * S::LANES;
            *sum = simd.load(&a[at..]).mul_add(simd.load(&b[at..]), *sum);
        }
    }
    let (a, b) = (a.remainder(), b.remainder());
    for (index, sum) in sums.iter_mut().enumerate() {
        let at = index * S::LANES;
        if at < a.len() {
            *sum = simd.load(&a[at..]).mul_add(simd.load(&b[at..]), *sum);
        }
    }
}

#[inline(always)]
fn add_rounded_products<S: Simd>(simd: S, a: &[f32], b: &[f32], sums: &mut [S::V; 4]) {
    const PIECE: usize = 128;
    let mut rounded = [0.0; PIECE];
    for (a, b) in a.chunks(PIECE).zip(b.chunks(PIECE)) {
        for (rounded, &a) in rounded.iter_mut().zip(a) {
            *rounded = f32::from_bits(rounded_bits(a));
        }
        add_products(simd, &rounded[..a.len()], b, sums);
    }
}

//! The fast Fourier transform of any length, on a few signals at once.

use std::array::from_fn;
use std::f64::consts::{PI, TAU};
use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};

/// The signals that go through the same steps together, so that the steps vectorise.
pub(super) const BATCH: usize = 4;

/// A length with other factors becomes a convolution, by Bluestein's method.
const RADICES: [usize; 9] = [4, 2, 3, 5, 7, 11, 13, 17, 19];

/// The real and the imaginary part.
pub(super) type Complex = [f64; 2];

/// A complex number of each signal.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Batch {
    pub re: [f64; BATCH],
    pub im: [f64; BATCH],
}

impl Batch {
    #[inline(always)]
    fn new(re: impl Fn(usize) -> f64, im: impl Fn(usize) -> f64) -> Self {
        Self { re: from_fn(re), im: from_fn(im) }
    }

    #[inline(always)]
    fn conjugate(self) -> Self {
        Self::new(|i| self.re[i], |i| -self.im[i])
    }

    #[inline(always)]
    fn times_minus_i(self) -> Self {
        Self::new(|i| self.im[i], |i| -self.re[i])
    }
}

impl Add for Batch {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::new(|i| self.re[i] + other.re[i], |i| self.im[i] + other.im[i])
    }
}

impl Sub for Batch {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self::new(|i| self.re[i] - other.re[i], |i| self.im[i] - other.im[i])
    }
}

impl Mul<Complex> for Batch {
    type Output = Self;

    #[inline(always)]
    fn mul(self, [re, im]: Complex) -> Self {
        Self::new(|i| self.re[i] * re - self.im[i] * im, |i| self.re[i] * im + self.im[i] * re)
    }
}

fn radix(len: usize) -> Option<usize> {
    RADICES.into_iter().find(|&radix| len.is_multiple_of(radix))
}

fn turn(angle: f64) -> Complex {
    let (sin, cos) = angle.sin_cos();
    [cos, -sin]
}

/// The forward transform of one length, with tables in the caller's memory.
pub(super) struct Fft<'a> {
    roots: &'a [Complex],
    /// Both are empty unless it is a convolution.
    chirp: &'a [Complex],
    filter: &'a [Complex],
}

impl<'a> Fft<'a> {
    /// The length at which a transform of `len`, which is positive, is computed.
    fn size(len: usize) -> usize {
        let mut rest = len;
        while let Some(radix) = radix(rest) {
            rest /= radix;
        }
        if rest == 1 { len } else { (2 * len - 1).next_power_of_two() }
    }

    /// The elements of the tables, and of the memory that one transform works in.
    pub fn needs(len: usize) -> (usize, usize) {
        let size = Self::size(len);
        (if size == len { len } else { size.saturating_mul(3) }, size.saturating_mul(2))
    }

    pub fn new(len: usize, tables: &'a mut [Complex], work: &mut [Batch]) -> Self {
        let size = Self::size(len);
        let (roots, rest) = tables.split_at_mut(size);
        (0..).zip(&mut *roots).for_each(|(k, root)| *root = turn(TAU * k as f64 / size as f64));
        let direct = Self { roots, chirp: &[], filter: &[] };
        if size == len {
            return direct;
        }
        let (chirp, filter) = rest.split_at_mut(len);
        let (taps, spare) = work.split_at_mut(size);
        taps.fill(Batch::zeroed());
        for (k, slot) in chirp.iter_mut().enumerate() {
            let square = (k as u128).pow(2) % (2 * len as u128);
            *slot = turn(PI * square as f64 / len as f64);
            taps[k] = Batch::new(|_| slot[0] / size as f64, |_| -slot[1] / size as f64);
            taps[(size - k) % size] = taps[k];
        }
        let (spectrum, _) = direct.passes(taps, spare);
        filter.iter_mut().zip(spectrum).for_each(|(tap, bin)| *tap = [bin.re[0], bin.im[0]]);
        Self { chirp, filter, ..direct }
    }

    /// `work` begins with the signals, and is zero in the rest of its first half.
    pub fn transform<'w>(&self, work: &'w mut [Batch]) -> &'w [Batch] {
        let (signals, spare) = work.split_at_mut(self.roots.len());
        signals.iter_mut().zip(self.chirp).for_each(|(x, &chirp)| *x = *x * chirp);
        let (spectrum, spare) = self.passes(signals, spare);
        if self.chirp.is_empty() {
            return spectrum;
        }
        // The inverse transform is the forward one between two conjugations.
        spectrum.iter_mut().zip(self.filter).for_each(|(x, &tap)| *x = (*x * tap).conjugate());
        let (result, _) = self.passes(spectrum, spare);
        result.iter_mut().zip(self.chirp).for_each(|(x, &chirp)| *x = x.conjugate() * chirp);
        result
    }

    /// Stockham's passes go back and forth, and need no reordering. Gives the result and the other.
    fn passes<'w>(
        &self,
        mut from: &'w mut [Batch],
        mut to: &'w mut [Batch],
    ) -> (&'w mut [Batch], &'w mut [Batch]) {
        let (size, roots, mut done) = (self.roots.len(), self.roots, 1);
        while let Some(radix) = radix(size / done) {
            let span = size / radix;
            for (first, to) in (0..span).step_by(done).zip(to.chunks_exact_mut(radix * done)) {
                for at in 0..done {
                    let x = |j: usize| from[first + at + j * span];
                    let mut put = |k: usize, y: Batch| to[at + k * done] = y * roots[k * first];
                    match radix {
                        2 => {
                            put(0, x(0) + x(1));
                            put(1, x(0) - x(1));
                        }
                        4 => {
                            let (even, odd) = (x(0) + x(2), x(1) + x(3));
                            let (across, turned) = (x(0) - x(2), (x(1) - x(3)).times_minus_i());
                            put(0, even + odd);
                            put(1, across + turned);
                            put(2, even - odd);
                            put(3, across - turned);
                        }
                        _ => (0..radix).for_each(|k| {
                            let (mut sum, mut power) = (x(0), 0);
                            for j in 1..radix {
                                power =
                                    if power + k < radix { power + k } else { power + k - radix };
                                sum = sum + x(j) * roots[power * span];
                            }
                            put(k, sum);
                        }),
                    }
                }
            }
            (from, to, done) = (to, from, done * radix);
        }
        (from, to)
    }
}

//! The extremes, sums and counts of many numbers, in one pass.

use crate::Isa;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};

/// Few enough that sums in `f32` stay within about 1e-6, and a multiple of every vector's length.
const BLOCK: usize = 2048;
/// Squares of smaller numbers lose digits in `f32`.
const TINY: f32 = 1e-15;

/// Extremes and sums are those of the finite numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub count: u64,
    pub least: f64,
    pub greatest: f64,
    pub sum: f64,
    pub squares: f64,
    /// Finite numbers below and above zero.
    pub negative: u64,
    pub positive: u64,
    pub nan: u64,
    pub negative_infinite: u64,
    pub positive_infinite: u64,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            count: 0,
            least: f64::INFINITY,
            greatest: f64::NEG_INFINITY,
            sum: 0.0,
            squares: 0.0,
            negative: 0,
            positive: 0,
            nan: 0,
            negative_infinite: 0,
            positive_infinite: 0,
        }
    }
}

impl Summary {
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        if value.is_finite() {
            (self.least, self.greatest) = (self.least.min(value), self.greatest.max(value));
            self.sum += value;
            self.squares += value * value;
            self.negative += u64::from(value < 0.0);
            self.positive += u64::from(value > 0.0);
        } else {
            self.nan += u64::from(value.is_nan());
            self.negative_infinite += u64::from(value < 0.0);
            self.positive_infinite += u64::from(value > 0.0);
        }
    }

    pub fn add_all(&mut self, isa: Isa, values: &[f32]) {
        dispatch!(isa, simd => {
            for block in values.chunks(BLOCK) {
                for &value in self.add_ordinary(simd, block) {
                    self.add(value.into());
                }
            }
        });
    }

    /// Returns what it leaves: the tail, or all of a block that `f32` cannot sum.
    #[inline(always)]
    fn add_ordinary<'a, S: Simd>(&mut self, simd: S, block: &'a [f32]) -> &'a [f32] {
        let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
        let (mut least, mut greatest) = (simd.splat(f32::MAX), simd.splat(f32::MIN));
        let [mut sum, mut squares, mut negative, mut positive] = [zero; 4];
        let vectors = block.chunks_exact(S::LANES);
        let tail = vectors.remainder();
        for vector in vectors {
            let x = simd.load(vector);
            (least, greatest) = (least.min(x), greatest.max(x));
            (sum, squares) = (sum + x, x.mul_add(x, squares));
            negative = negative + x.if_below(zero, one, zero);
            positive = positive + zero.if_below(x, one, zero);
        }
        let (least, greatest) = (0.0 - (zero - least).largest(), greatest.largest());
        let (squares, reach) = (squares.sum(), greatest.max(-least));
        if !squares.is_finite() || (reach != 0.0 && reach < TINY) {
            return block;
        }
        self.count += (block.len() - tail.len()) as u64;
        self.least = self.least.min(least.into());
        self.greatest = self.greatest.max(greatest.into());
        self.sum += f64::from(sum.sum());
        self.squares += f64::from(squares);
        self.negative += negative.sum() as u64;
        self.positive += positive.sum() as u64;
        tail
    }

    pub fn finite(&self) -> u64 {
        self.count - self.nan - self.negative_infinite - self.positive_infinite
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_agree_with_one_number_at_a_time() {
        let mut random = fastrand::Rng::with_seed(0);
        let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 0.0, 1e-42];
        for (len, scale) in
            [(0, 1.0), (5, 1.0), (4099, 1.0), (4099, 1e-25), (9000, 1e25), (64, 0.0)]
        {
            for extra in odd.map(Some).into_iter().chain([None]) {
                let mut values = Vec::from_iter((0..len).map(|_| (random.f32() - 0.3) * scale));
                values.splice(len / 2..len / 2, extra);
                let mut plain = Summary::default();
                values.iter().for_each(|&value| plain.add(value.into()));
                for isa in Isa::available() {
                    let mut fast = Summary::default();
                    fast.add_all(isa, &values);
                    // A lane adds up to 512 terms in f32, and most have one sign.
                    assert!((fast.sum - plain.sum).abs() <= plain.sum.abs() * 1e-5);
                    assert!((fast.squares - plain.squares).abs() <= plain.squares * 1e-5);
                    assert_eq!(Summary { sum: plain.sum, squares: plain.squares, ..fast }, plain);
                }
            }
        }
    }
}

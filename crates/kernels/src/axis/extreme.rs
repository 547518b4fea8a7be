//! The position of the largest or smallest element of each lane.

use bytemuck::cast_slice;
use despina_tensor::DType;

use super::fold::{Combine, Largest, fold_columns, fold_row};
use super::number::{Number, with_number};
use super::{BAND, Lanes};
use crate::Cpu;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};

/// A NaN is more extreme than any number, either way.
#[derive(Clone, Copy, Debug)]
pub struct Extreme {
    pub largest: bool,
    /// Whether the last of equals is taken, and not the first.
    pub last: bool,
}

impl Extreme {
    /// The input is not empty.
    pub fn find(self, cpu: &Cpu, dtype: DType, lanes: Lanes, input: &[u8], output: &mut [i64]) {
        let Lanes { len, stride } = lanes;
        // Vectors count rows in `f32`.
        let vectors = dtype == DType::F32 && (stride == 1 || len <= 1 << f32::MANTISSA_DIGITS);
        let unit = stride.min(BAND);
        cpu.for_each_costly_part(output, unit, unit * len, |first, output| {
            let first = first * unit;
            if !vectors {
                for (lane, position) in (first..).zip(output) {
                    *position = with_number!(dtype, T => {
                        self.in_lane::<T>(&cast_slice(input)[lanes.start(lane)..], lanes)
                    });
                }
                return;
            }
            let input: &[f32] = cast_slice(input);
            dispatch!(cpu.isa, simd => if stride == 1 {
                for (row, position) in input[first * len..].chunks_exact(len).zip(output) {
                    *position = self.in_row(simd, row) as i64;
                }
            } else {
                for (start, positions) in lanes.bands_of(first, output) {
                    self.in_columns(simd, (&input[start..], lanes), positions);
                }
            })
        });
    }

    fn in_lane<T: Number>(self, input: &[T], Lanes { len, stride }: Lanes) -> i64 {
        let (mut best, mut position) = (0, 0);
        for (at, x) in input.iter().step_by(stride).take(len).enumerate() {
            let key = if self.largest || x.is_nan() { x.key() } else { !x.key() };
            if key > best || self.last && key == best {
                (best, position) = (key, at);
            }
        }
        position as i64
    }

    fn sign(self) -> f32 {
        if self.largest { 1.0 } else { -1.0 }
    }

    /// Finds the best block with vectors, and then looks through that one.
    #[inline(always)]
    fn in_row<S: Simd>(self, simd: S, row: &[f32]) -> usize {
        const BLOCK: usize = 256;
        let (sign, mut best, mut start) = (self.sign(), f32::NEG_INFINITY, 0);
        for (index, block) in row.chunks(BLOCK).enumerate() {
            let peak = fold_row(
                simd,
                Largest,
                (block, Largest::IDENTITY * sign),
                #[inline(always)]
                |x| x * simd.splat(sign),
            );
            if peak.is_nan() {
                return self.in_lane(row, Lanes { len: row.len(), stride: 1 }) as usize;
            }
            if peak > best || self.last && peak == best {
                (best, start) = (peak, index * BLOCK);
            }
        }
        let mut block = row[start..row.len().min(start + BLOCK)].iter();
        let is_best = |&x: &f32| x == best * sign;
        let found = if self.last { block.rposition(is_best) } else { block.position(is_best) };
        start + found.expect("the peak is an element")
    }

    #[inline(always)]
    fn in_columns<S: Simd>(self, simd: S, columns: (&[f32], Lanes), positions: &mut [i64]) {
        let (input, lanes @ Lanes { len, stride }) = columns;
        let (sign, width) = (simd.splat(self.sign()), positions.len());
        let [mut peaks, mut found] = [[0.0; BAND]; 2];
        fold_columns(
            simd,
            Largest,
            columns,
            &mut peaks[..width],
            #[inline(always)]
            |x, _| x * sign,
        );
        // The row that is to win a tie comes last.
        for row in (0..len).map(|step| if self.last { step } else { len - 1 - step }) {
            let (input, row) = (&input[row * stride..][..width], simd.splat(row as f32));
            simd.each(
                width,
                #[inline(always)]
                |at| {
                    let x = simd.load(&input[at.clone()]) * sign;
                    let (peak, old) =
                        (simd.load(&peaks[at.clone()]), simd.load(&found[at.start..]));
                    simd.store(&mut found[at.start..], x.if_below(peak, old, row));
                },
            );
        }
        for (at, position) in positions.iter_mut().enumerate() {
            let has_nan = peaks[at].is_nan();
            *position = if has_nan { self.in_lane(&input[at..], lanes) } else { found[at] as i64 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{each_cpu, random};

    #[test]
    fn vectors_agree_with_the_plain_loop_on_ties_and_nan() {
        for [outer, len, stride] in [[3, 1, 1], [40, 21, 1], [9, 1000, 1], [2, 21, 700], [5, 90, 3]]
        {
            let odd = |x: &f32| if *x > 0.998 { f32::NAN } else { (x * 20.0).round() };
            let input = Vec::from_iter(random(outer * len * stride).iter().map(odd));
            let wide = Vec::from_iter(input.iter().copied().map(f64::from));
            each_cpu(|cpu| {
                for (largest, last) in [(false, false), (false, true), (true, false), (true, true)]
                {
                    let find = |dtype, input| {
                        let (lanes, mut got) = (Lanes { len, stride }, vec![-1; outer * stride]);
                        Extreme { largest, last }.find(cpu, dtype, lanes, input, &mut got);
                        got
                    };
                    let want = find(DType::F64, cast_slice(&wide));
                    assert_eq!(
                        find(DType::F32, cast_slice(&input)),
                        want,
                        "{cpu:?} {len} {stride}"
                    );
                }
            });
        }
    }
}

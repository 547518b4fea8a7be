//! The position of the largest or smallest element of each lane.

use bytemuck::cast_slice;
use despina_tensor::DType;

use super::fold::{Combine, Largest, fold_columns, fold_row};
use super::lanes::{SHORT_ROW, as_columns};
use super::number::{Number, with_number};
use super::{BAND, Lanes};
use crate::Cpu;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};

/// The elements of a row whose extreme is found together.
const BLOCK: usize = 256;

static POSITIONS: [f32; BLOCK] = {
    let (mut positions, mut at) = ([0.0; BLOCK], 0);
    while at < BLOCK {
        (positions[at], at) = (at as f32, at + 1);
    }
    positions
};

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
            let in_columns = |columns: (&[f32], Lanes), positions: &mut [i64]| {
                dispatch!(cpu.isa, simd => self.in_columns(simd, columns, positions))
            };
            if stride != 1 {
                for (start, positions) in lanes.bands_of(first, output) {
                    in_columns((&input[start..], lanes), positions);
                }
            } else if len <= SHORT_ROW {
                as_columns(&input[first * len..], len, output, in_columns);
            } else {
                let rows = input[first * len..].chunks_exact(len).zip(output);
                dispatch!(cpu.isa, simd => for (row, position) in rows {
                    *position = self.in_row(simd, row) as i64;
                })
            }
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

    /// Finds the best block, and then the place in it.
    #[inline(always)]
    fn in_row<S: Simd>(self, simd: S, row: &[f32]) -> usize {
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
        let block = &row[start..row.len().min(start + BLOCK)];
        let (order, none) = (if self.last { 1.0 } else { -1.0 }, simd.splat(f32::NEG_INFINITY));
        let mut found = none;
        simd.each(
            block.len(),
            #[inline(always)]
            |at| {
                let x =
                    simd.load_or(&block[at.clone()], Largest::IDENTITY * sign) * simd.splat(sign);
                let position = simd.load_or(&POSITIONS[at], f32::NEG_INFINITY * order);
                found = found.max(x.if_below(simd.splat(best), none, position * simd.splat(order)));
            },
        );
        start + found.largest().abs() as usize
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
        for [outer, len, stride] in
            [[3, 1, 1], [3000, 5, 1], [40, 21, 1], [9, 1000, 1], [2, 21, 700], [5, 90, 3]]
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

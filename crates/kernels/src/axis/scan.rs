//! Running totals.

use bytemuck::{cast_slice, cast_slice_mut};
use despina_tensor::DType;

use super::number::{Number, log_add_exp, with_number};
use super::{BAND, Lanes};
use crate::Cpu;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accumulation {
    Sum,
    Product,
    LogSumExp,
}

#[derive(Clone, Copy, Debug)]
pub struct Scan {
    pub accumulation: Accumulation,
    /// Whether each total leaves out its own element.
    pub exclusive: bool,
    pub reverse: bool,
}

impl Scan {
    /// The input is not empty.
    pub fn run(self, cpu: &Cpu, dtype: DType, lanes: Lanes, input: &[u8], output: &mut [u8]) {
        with_number!(dtype, T => {
            let data: (&[T], &mut [T]) = (cast_slice(input), cast_slice_mut(output));
            match self.accumulation {
                Accumulation::Sum => self.accumulate(cpu, lanes, data, T::ZERO, T::plus),
                Accumulation::Product => self.accumulate(cpu, lanes, data, T::ONE, T::times),
                Accumulation::LogSumExp => {
                    self.accumulate(cpu, lanes, data, T::from_f64(f64::NEG_INFINITY), log_add_exp)
                }
            }
        })
    }

    fn accumulate<T: Number>(
        self,
        cpu: &Cpu,
        lanes @ Lanes { len, stride }: Lanes,
        (input, output): (&[T], &mut [T]),
        identity: T,
        combine: impl Fn(T, T) -> T + Sync,
    ) {
        let order = || (0..len).map(move |step| if self.reverse { len - 1 - step } else { step });
        let advance = |total: &mut T, x: T| {
            let before = std::mem::replace(total, combine(*total, x));
            if self.exclusive { before } else { *total }
        };
        if stride == 1 {
            return cpu.for_each_part(output, len, |first, output| {
                for (row, output) in input[first * len..].chunks(len).zip(output.chunks_mut(len)) {
                    let mut total = identity;
                    order().for_each(|at| output[at] = advance(&mut total, row[at]));
                }
            });
        }
        lanes.for_each_band(cpu, output, |mut band| {
            let mut totals = [identity; BAND];
            for row in order() {
                let pairs = totals.iter_mut().zip(&input[band.start + row * stride..]);
                band.row(row).iter_mut().zip(pairs).for_each(|(y, (t, &x))| *y = advance(t, x));
            }
        });
    }
}

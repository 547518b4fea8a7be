//! Linear quantisation, for every type and granularity.

use bytemuck::{cast_slice, cast_slice_mut};
use despina_tensor::DType::{self, *};

use super::Grid;
use crate::isa::dispatch;
use crate::{Conversion, Cpu, Isa};

const BLOCK: usize = 512;

/// Which elements share a scale. An axis has `size` positions, `inner` elements apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Granularity {
    Tensor,
    Axis { size: usize, inner: usize },
    Blocks { size: usize, inner: usize, block: usize },
}

impl Granularity {
    /// For the elements from `at` on: the first one's scale, how many of them the answer is for,
    /// and whether each has the next scale, or all the same.
    fn stretch(self, at: usize) -> (usize, usize, bool) {
        match self {
            Self::Tensor => (0, usize::MAX, false),
            Self::Axis { size, inner: 1 } => (at % size, size - at % size, true),
            Self::Axis { size, inner } => (at / inner % size, inner - at % inner, false),
            Self::Blocks { size, inner, block } => {
                let (outer, position) = (at / inner / size, at / inner % size);
                let first = (outer * size.div_ceil(block) + position / block) * inner + at % inner;
                match inner {
                    1 => (first, (block - position % block).min(size - position), false),
                    _ => (first, inner - at % inner, true),
                }
            }
        }
    }
}

/// `real = (quantized - zero) * scale`. The zero points have the quantised type.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub granularity: Granularity,
    pub real: DType,
    pub scale: DType,
    pub quantized: DType,
}

impl Linear {
    /// Divides in `precision`, a float of at most 32 bits. `saturate` is for floats of 8 bits.
    pub fn quantize(
        self,
        cpu: &Cpu,
        (precision, saturate): (DType, bool),
        [input, scales]: [&[u8]; 2],
        zeros: Option<&[u8]>,
        output: &mut [u8],
    ) {
        let (isa, size) = (cpu.isa, self.quantized.size());
        if let Some(grid) = self.grid(scales, zeros).filter(|_| precision == F32) {
            return cpu.for_each_part(output, 1, |first, output| {
                grid.quantize(isa, &cast_slice(input)[first..], output);
            });
        }
        self.each_block(
            cpu,
            [input, scales],
            zeros,
            (self.real, size, output),
            &|block, output| {
                let [values, scales, zeros] = block;
                round_to(isa, precision, values);
                round_to(isa, precision, scales);
                dispatch!(isa, _simd => values.iter_mut().zip(&*scales).for_each(|(x, s)| *x /= s));
                round_to(isa, precision, values);
                match integer_range(self.quantized) {
                    Some((least, most)) => dispatch!(isa, _simd => {
                        for (x, zero) in values.iter_mut().zip(&*zeros) {
                            *x = (x.round_ties_even() + zero).max(least).min(most);
                        }
                    }),
                    // Adding a zero would lose the sign of another.
                    None => (values.iter_mut().zip(&*zeros))
                        .for_each(|(x, &zero)| *x = if zero == 0.0 { *x } else { *x + zero }),
                }
                let conversion = Conversion { saturate, ..Conversion::new(F32, self.quantized) };
                conversion.convert(isa, cast_slice(values), output);
            },
        );
    }

    pub fn dequantize(
        self,
        cpu: &Cpu,
        [input, scales]: [&[u8]; 2],
        zeros: Option<&[u8]>,
        output: &mut [u8],
    ) {
        let (isa, size) = (cpu.isa, self.real.size());
        if let Some(grid) = self.grid(scales, zeros) {
            return cpu.for_each_part(cast_slice_mut(output), 1, |first, output| {
                grid.dequantize(isa, &input[first..], output);
            });
        }
        let target = (self.quantized, size, output);
        self.each_block(cpu, [input, scales], zeros, target, &|[values, scales, zeros], output| {
            dispatch!(isa, _simd => for ((x, scale), zero) in values.iter_mut().zip(&*scales).zip(&*zeros) {
                *x = (*x - zero) * scale;
            });
            Conversion::new(F32, self.real).convert(isa, cast_slice(values), output);
        });
    }

    /// The case of a model's activations, which needs only one pass.
    fn grid(&self, scales: &[u8], zeros: Option<&[u8]>) -> Option<Grid> {
        let plain = (self.granularity, self.real, self.scale) == (Granularity::Tensor, F32, F32);
        (plain && matches!(self.quantized, U8 | I8)).then(|| Grid {
            scale: cast_slice(scales)[0],
            zero: zeros.map_or(0, |zeros| zeros[0]),
            signed: self.quantized == I8,
        })
    }

    /// Calls `finish` with each block of the output, whose elements have `size` bytes, and with
    /// the input, the scale and the zero point of each element as floats.
    fn each_block(
        &self,
        cpu: &Cpu,
        [input, scales]: [&[u8]; 2],
        zeros: Option<&[u8]>,
        (from, size, output): (DType, usize, &mut [u8]),
        finish: &(impl Fn([&mut [f32]; 3], &mut [u8]) + Sync),
    ) {
        cpu.for_each_costly_part(output, size, 1, |first, output| {
            let mut buffers = [[0.0; BLOCK]; 3];
            for (first, output) in (first..).step_by(BLOCK).zip(output.chunks_mut(BLOCK * size)) {
                let block = buffers.each_mut().map(|buffer| &mut buffer[..output.len() / size]);
                widen(cpu.isa, (from, input), first, block[0]);
                self.spread(cpu.isa, (self.scale, scales), first, block[1]);
                if let Some(zeros) = zeros {
                    self.spread(cpu.isa, (self.quantized, zeros), first, block[2]);
                }
                finish(block, output);
            }
        });
    }

    fn spread(&self, isa: Isa, parameters: (DType, &[u8]), first: usize, target: &mut [f32]) {
        let mut done = 0;
        while done < target.len() {
            let (index, len, advances) = self.granularity.stretch(first + done);
            let len = len.min(target.len() - done);
            let stretch = &mut target[done..][..len];
            widen(isa, parameters, index, &mut stretch[..if advances { len } else { 1 }]);
            if !advances {
                stretch.fill(stretch[0]);
            }
            done += len;
        }
    }
}

fn widen(isa: Isa, (dtype, bytes): (DType, &[u8]), first: usize, target: &mut [f32]) {
    let bytes = &bytes[first * dtype.size()..][..target.len() * dtype.size()];
    Conversion::new(dtype, F32).convert(isa, bytes, cast_slice_mut(target));
}

fn round_to(isa: Isa, precision: DType, values: &mut [f32]) {
    if precision != F32 {
        let halves = &mut [0u16; BLOCK][..values.len()];
        Conversion::new(F32, precision).convert(isa, cast_slice(values), cast_slice_mut(halves));
        widen(isa, (precision, cast_slice(halves)), 0, values);
    }
}

fn integer_range(dtype: DType) -> Option<(f32, f32)> {
    let count = (1u64 << dtype.bits()) as f32;
    let least = if matches!(dtype, I2 | I4 | I8 | I16) { -count / 2.0 } else { 0.0 };
    dtype.is_integer().then_some((least, least + count - 1.0))
}

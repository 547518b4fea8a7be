use bytemuck::{cast_slice, cast_slice_mut};
use fastrand::Rng;

use super::*;
use crate::testing::{
    assert_close, guarded, random, random_volume, same_at_any_thread_count, taps,
};
use crate::{Activation, Convolution, Cpu, MatrixProduct, Packing};

const SUMS: IntegerEpilogue = IntegerEpilogue {
    bias: Bias::None,
    residual: None,
    activation: Activation::Identity,
    outcome: Outcome::Sums,
};

struct Operand {
    bytes: Vec<u8>,
    zeros: Vec<u8>,
    signed: bool,
}

impl Operand {
    /// Most bytes are at the ends of one range or the other.
    fn new(rng: &mut Rng, len: usize, zeros: usize) -> Self {
        let mut bytes =
            |len| Vec::from_iter((0..len).map(|_| [0, 127, 128, 255, rng.u8(..)][rng.usize(..5)]));
        Self { bytes: bytes(len), zeros: bytes(zeros), signed: rng.bool() }
    }

    /// Half of the time they are as trained weights are: small, with a few large neighbours.
    fn weights(rng: &mut Rng, len: usize, zeros: usize) -> Self {
        let mut weights = Self::new(rng, len, zeros);
        if rng.bool() {
            let flip = if weights.signed { 0 } else { 0x80 };
            for byte in &mut weights.bytes {
                let large = rng.usize(..400) == 0;
                let value = if large { [-128, 127][rng.usize(..2)] } else { rng.i8(-64..=64) };
                *byte = value as u8 ^ flip;
            }
        }
        weights
    }

    fn centred(&self, at: usize, zero: usize) -> i32 {
        let value = |byte: u8| if self.signed { i32::from(byte as i8) } else { byte.into() };
        value(self.bytes[at]) - value(self.zeros[zero % self.zeros.len()])
    }

    fn with<'a>(&'a self, bytes: &'a [u8]) -> Quantized<'a> {
        Quantized { bytes, signed: self.signed, scales: &[1.0], zeros: &self.zeros }
    }
}

fn packed(cpu: &Cpu, packing: Packing, source: &[u8]) -> Vec<f32> {
    let words = packing.packed_size(cpu.isa) / 4;
    guarded(words, |packed| packing.pack_bytes(cpu, source, cast_slice_mut(packed)))
}

fn check_sums(product: &IntegerProduct, packing: Packing, [a, b]: [&Operand; 2], want: &[i32]) {
    same_at_any_thread_count(|cpu| {
        let weights = packed(cpu, packing, &b.bytes);
        let operands = [a.with(&a.bytes), b.with(cast_slice(&weights))];
        let scratch = &mut vec![0xa5; product.scratch(a.signed)];
        let got = guarded(want.len(), |output| {
            product.run(cpu, operands, &|at| [at; 2], &SUMS, scratch, cast_slice_mut(output));
        });
        assert!(cast_slice::<_, i32>(&got) == want, "{cpu:?} {product:?}");
        got
    });
}

#[test]
fn matrix_products_are_exact_at_every_edge() {
    let rng = &mut Rng::with_seed(1);
    let edges = (1..=13).flat_map(|rows| [1, 16, 23, 33, 64, 81].map(|n| [1, rows, rows + 2, n]));
    let large = [[3, 7, 20, 70], [1, 401, 40, 65], [2, 9, 2100, 17], [1, 8, 0, 5], [1, 0, 4, 5]];
    for [matrices, rows, depth, columns] in edges.chain(large.repeat(4)) {
        let zeros = [rows.max(1), columns].map(|len| [1, len, matrices * len][rng.usize(..3)]);
        let a = Operand::new(rng, matrices * rows * depth, zeros[0]);
        let (b, turned) = (Operand::weights(rng, matrices * depth * columns, zeros[1]), rng.bool());
        let want = Vec::from_iter((0..matrices * rows * columns).map(|at| {
            let (row, column, matrix) = (at / columns, at % columns, at / columns / rows);
            let term = |k| {
                let within = if turned { column * depth + k } else { k * columns + column };
                a.centred(row * depth + k, row)
                    * b.centred(matrix * depth * columns + within, matrix * columns + column)
            };
            (0..depth).map(term).sum()
        }));
        let size = MatrixProduct { matrices, rows, depth, columns };
        let packing = Packing::matrices(matrices, depth, columns, turned).of_bytes(depth, b.signed);
        check_sums(&IntegerProduct::matrices(size, matrices * rows), packing, [&a, &b], &want);
    }
}

/// microsoft/onnxruntime#6004: two such products do not fit the 16 bits of `pmaddubsw`.
#[test]
fn extreme_bytes_do_not_saturate() {
    let size = MatrixProduct { matrices: 1, rows: 7, depth: 1024, columns: 70 };
    for weight in [i8::MIN, i8::MAX] {
        let a = Operand { bytes: vec![255; 7 * 1024], zeros: vec![0], signed: false };
        let b = Operand { bytes: vec![weight as u8; 1024 * 70], zeros: vec![0], signed: true };
        let packing = Packing::matrices(1, 1024, 70, false).of_bytes(1024, true);
        let want = [1024 * 255 * i32::from(weight); 7 * 70];
        check_sums(&IntegerProduct::matrices(size, 7), packing, [&a, &b], &want);
    }
}

#[test]
fn convolutions_are_exact() {
    let rng = &mut Rng::with_seed(2);
    let shapes = [[1, 3, 20], [1, 8, 67], [1, 1, 1], [2, 5, 9], [3, 1, 2], [16, 1, 1], [70, 1, 1]];
    for [groups, channels, each] in shapes.into_iter().cycle().take(100) {
        let (window, filters) = (random_volume(rng, groups * channels), groups * each);
        let a = Operand::new(rng, window.input_pixels() * window.channels, 1);
        let zeros = [1, filters][rng.usize(..2)];
        let b = Operand::weights(rng, filters * channels * window.taps(), zeros);
        let mut want = vec![0; window.output_pixels() * filters];
        for (pixel, sums) in want.chunks_exact_mut(filters).enumerate() {
            for (tap, input) in taps(&window, pixel) {
                for (filter, channel) in
                    (0..filters * channels).map(|at| (at / channels, at % channels))
                {
                    let value = input * window.channels + filter / each * channels + channel;
                    let weight = (filter * channels + channel) * window.taps() + tap;
                    sums[filter] += a.centred(value, 0) * b.centred(weight, filter);
                }
            }
        }
        let shape = [filters, channels, window.z.taps, window.y.taps, window.x.taps];
        let packing = IntegerProduct::filter_packing(&shape, groups, window.x.dilation, b.signed);
        let product = IntegerProduct::convolution(&Convolution { window, groups, filters });
        check_sums(&product, packing, [&a, &b], &want);
    }
}

#[test]
fn quantisation_rounds_ties_to_even_and_saturates() {
    let reals =
        Vec::from_iter((-700..703).map(|x| x as f32 / 4.0).chain([1e30, f32::NEG_INFINITY]));
    crate::testing::each_cpu(|cpu| {
        for (signed, zero, least) in [(false, 7i16, 0.0), (true, -5, -128.0)] {
            let grid = Grid { scale: 0.5, zero: zero as u8, signed };
            let mut bytes = vec![0; reals.len()];
            grid.quantize(cpu.isa, &reals, &mut bytes);
            let got = guarded(reals.len(), |output| grid.dequantize(cpu.isa, &bytes, output));
            for (real, got) in reals.iter().zip(got) {
                let level =
                    ((real / 0.5).round_ties_even() + f32::from(zero)).clamp(least, least + 255.0);
                assert_eq!(got, (level - f32::from(zero)) * 0.5, "{cpu:?} {real}");
            }
        }
    });
}

#[test]
fn block_products_match_the_reference() {
    let rng = &mut Rng::with_seed(3);
    for case in 0..72 {
        let (bits, coarse, has_zeros) = ([2, 4, 8][case % 3], case / 3 % 2 == 0, case / 6 % 2 == 0);
        let [rows, depth, block, columns] =
            [&[1, 2, 5, 7, 99][..], &[5, 64, 150], &[16, 32, 128], &[1, 23, 64, 81]]
                .map(|sizes| sizes[rng.usize(..sizes.len())]);
        let weights = BlockWeights { depth, columns, bits, block, has_zeros };
        let (blocks, levels) = (weights.blocks(), (1 << bits) as f32);
        let bytes = Operand::new(rng, columns * blocks * block * bits / 8, 0).bytes;
        let [scales, zeros, bias] = [columns * blocks, columns * blocks, columns].map(random);
        let scales = Vec::from_iter(scales.iter().map(|scale| scale / levels));
        let zeros = Vec::from_iter(
            zeros.iter().map(|zero| if has_zeros { zero.abs() } else { 0.5 } * levels),
        );
        // Each block is on the grid that it would be rounded to, so that both kernels are exact.
        let step =
            |at: usize| if (at % depth).is_multiple_of(block) { 127 } else { rng.i8(-127..) };
        let left = Vec::from_iter((0..rows * depth).map(step).map(|step| f32::from(step) / 128.0));
        let want = Vec::from_iter((0..rows * columns).map(|at| {
            let term = |k: usize| {
                let (bit, of) =
                    ((at % columns * blocks * block + k) * bits, at % columns * blocks + k / block);
                let level = (u32::from(bytes[bit / 8]) >> (bit % 8)) % (1 << bits);
                (f64::from(level) - f64::from(zeros[of]))
                    * f64::from(scales[of])
                    * f64::from(left[at / columns * depth + k])
            };
            (0..depth).map(term).sum::<f64>() + f64::from(bias[at % columns])
        }));
        let records = guarded(columns * weights.column_size() / 4, |records| {
            let zeros = if has_zeros { Zeros::Reals(&zeros) } else { Zeros::Middle };
            weights.interleave(&bytes, &scales, zeros, cast_slice_mut(records));
        });
        let product = BlockProduct { weights, rows, coarse };
        same_at_any_thread_count(|cpu| {
            let right = packed(cpu, weights.packing(), cast_slice(&records));
            let scratch = &mut vec![f32::NAN; product.scratch()];
            let got = guarded(want.len(), |output| {
                product.run(cpu, (&left, cast_slice(&right)), Some(&bias), scratch, output);
            });
            assert_close(&got, &want, depth, &(cpu, product));
            got
        });
    }
}

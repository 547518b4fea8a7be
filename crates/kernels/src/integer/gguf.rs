//! The block formats of GGUF files that need no codebook, as ONNX's `DequantizePacked` has them.

use despina_tensor::DType;

use crate::{Conversion, Cpu, narrow};

const MAX_ELEMENTS: usize = 256;

#[derive(Debug)]
pub struct GgufFormat {
    name: &'static str,
    /// Of one block.
    pub elements: usize,
    pub bytes: usize,
    /// One element of a block.
    element: fn(&[u8], usize) -> f32,
}

const fn format(
    name: &'static str,
    [elements, bytes]: [usize; 2],
    element: fn(&[u8], usize) -> f32,
) -> GgufFormat {
    GgufFormat { name, elements, bytes, element }
}

const FORMATS: &[GgufFormat] = &[
    format("q1_0", [128, 18], |b, i| half(b) * f32::from(2 * field(&b[2..], 1, 1, i) - 1)),
    format("q2_0", [64, 18], |b, i| half(b) * f32::from(field(&b[2..], 2, 1, i) - 1)),
    format("q4_0", [32, 18], |b, i| half(b) * f32::from(field(&b[2..], 4, 16, i) - 8)),
    format("q4_1", [32, 20], |b, i| half(b) * f32::from(field(&b[4..], 4, 16, i)) + half(&b[2..])),
    format("q5_0", [32, 22], |b, i| half(b) * f32::from(five_bits(&b[2..], i) - 16)),
    format("q5_1", [32, 24], |b, i| half(b) * f32::from(five_bits(&b[4..], i)) + half(&b[2..])),
    format("q8_0", [32, 34], |b, i| half(b) * signed(b[2 + i])),
    format("q8_1", [32, 36], |b, i| half(b) * signed(b[4 + i])),
    format("q2_k", [256, 84], |b, i| {
        let [scale, least] = [b[i / 16] & 15, b[i / 16] >> 4].map(f32::from);
        half(&b[80..]) * scale * f32::from(field(&b[16..], 2, 32, i)) - half(&b[82..]) * least
    }),
    format("q3_k", [256, 110], |b, i| {
        let scale = field(&b[96..], 4, 8, i / 16) + 16 * field(&b[104..], 2, 4, i / 16) - 32;
        let value = field(&b[32..], 2, 32, i) + 4 * field(b, 1, 32, i) - 4;
        half(&b[108..]) * f32::from(scale) * f32::from(value)
    }),
    format("q4_k", [256, 144], |b, i| in_eighths(b, i, field(&b[16..], 4, 32, i))),
    format("q5_k", [256, 176], |b, i| {
        in_eighths(b, i, field(&b[48..], 4, 32, i) + 16 * field(&b[16..], 1, 32, i))
    }),
    format("q6_k", [256, 210], |b, i| {
        let value = field(b, 4, 64, i) + 16 * field(&b[128..], 2, 32, i) - 32;
        half(&b[208..]) * signed(b[192 + i / 16]) * f32::from(value)
    }),
    format("q8_k", [256, 292], |b, i| {
        f32::from_le_bytes([b[0], b[1], b[2], b[3]]) * signed(b[4 + i])
    }),
    format("iq4_nl", [32, 18], |b, i| half(b) * uneven(field(&b[2..], 4, 16, i))),
    format("iq4_xs", [256, 136], |b, i| {
        let scale = field(&b[4..], 4, 1, i / 32) + 16 * field(&b[2..], 2, 1, i / 32) - 32;
        half(b) * f32::from(scale) * uneven(field(&b[8..], 4, 16, i))
    }),
    format("tq1_0", [256, 54], |b, i| {
        // A byte is a fraction of 256, whose digits in base 3 are elements.
        let (start, width) =
            [(0, 32), (32, 16), (48, 4)][usize::from(i >= 160) + usize::from(i >= 240)];
        let at = i - 5 * start;
        let fraction = b[start + at % width].wrapping_mul(3u8.pow((at / width) as u32));
        half(&b[52..]) * f32::from(i16::from(fraction) * 3 / 256 - 1)
    }),
    format("tq2_0", [256, 66], |b, i| half(&b[64..]) * f32::from(field(b, 2, 32, i) - 1)),
    format("mxfp4", [32, 17], |b, i| {
        let scale = f64::from_bits((u64::from(b[0]) + 1023 - 127) << 52);
        (scale * f64::from(four_bit_float(field(&b[1..], 4, 16, i)))) as f32
    }),
    format("nvfp4", [64, 36], |b, i| {
        // The scale has no sign and no NaN: that code is zero, or with the top bit, one more step.
        let scale = match b[i / 16] {
            0x7f => 0.0,
            0xff => 480.0,
            code => narrow::decode(DType::F8E4M3FN, code & 0x7f),
        };
        scale * four_bit_float(field(&b[4..], 4, 8, i))
    }),
];

impl GgufFormat {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name == name)
    }

    /// `output` holds floats of the type `to`.
    pub fn decode(&self, cpu: &Cpu, input: &[u8], to: DType, output: &mut [u8]) {
        let unit = self.elements * to.size();
        cpu.for_each_part(output, unit, |first, output| {
            let reals = &mut [0.0; MAX_ELEMENTS][..self.elements];
            let blocks = input[first * self.bytes..].chunks_exact(self.bytes);
            for (block, output) in blocks.zip(output.chunks_exact_mut(unit)) {
                (0..).zip(&mut *reals).for_each(|(at, real)| *real = (self.element)(block, at));
                Conversion::new(DType::F32, to).convert(
                    cpu.isa,
                    bytemuck::cast_slice(reals),
                    output,
                );
            }
        });
    }
}

fn half(bytes: &[u8]) -> f32 {
    half::f16::from_le_bytes([bytes[0], bytes[1]]).to_f32()
}

fn signed(byte: u8) -> f32 {
    f32::from(byte as i8)
}

/// The `index`-th field of `bits` bits. In each group of `width` bytes, the lowest fields of all
/// the bytes come first.
fn field(bytes: &[u8], bits: usize, width: usize, index: usize) -> i16 {
    let (planes, plane) = (8 / bits, index / width);
    i16::from(bytes[plane / planes * width + index % width] >> (plane % planes * bits))
        & ((1 << bits) - 1)
}

/// The 32 high bits come first, and then the nibbles.
fn five_bits(bytes: &[u8], index: usize) -> i16 {
    16 * field(bytes, 1, 1, index) + field(&bytes[4..], 4, 16, index)
}

/// For blocks whose eighths each have a scale and a least value of 6 bits.
fn in_eighths(block: &[u8], index: usize, value: i16) -> f32 {
    let [scale, least] = [0, 1].map(|which| {
        let (own, shared) = (block[4 + 4 * which + index / 32 % 4], block[12 + index / 32 % 4]);
        f32::from(if index < 128 {
            own & 63
        } else {
            (own >> 6 << 4) | (shared >> (4 * which) & 15)
        })
    });
    half(block) * scale * f32::from(value) - half(&block[2..]) * least
}

fn uneven(code: i16) -> f32 {
    const LEVELS: [i8; 16] =
        [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
    LEVELS[code as usize].into()
}

/// These formats have no negative zero.
fn four_bit_float(code: i16) -> f32 {
    narrow::decode(DType::F4E2M1, code as u8) + 0.0
}

//! The elements of a tensor of any type, as `f64`.

use std::ops::Range;

use despina_kernels::narrow;
use despina_tensor::{DType, TensorView};
use half::{bf16, f16};

/// Elements at a time, so that no tensor is widened whole.
const BLOCK: usize = 4096;

/// Calls `visit` with the same stretch of each tensor. They have equally many elements.
pub fn for_each_block<const N: usize>(
    tensors: [TensorView; N],
    mut visit: impl FnMut([&[f64]; N]),
) {
    let count = tensors[0].bytes().len() / tensors[0].dtype().size();
    let mut blocks = [const { Vec::new() }; N];
    for start in (0..count).step_by(BLOCK) {
        for (block, &tensor) in blocks.iter_mut().zip(&tensors) {
            widen(tensor, start..count.min(start + BLOCK), block);
        }
        visit(blocks.each_ref().map(Vec::as_slice));
    }
}

fn widen(tensor: TensorView, range: Range<usize>, numbers: &mut Vec<f64>) {
    fn each<const N: usize>(bytes: &[u8], numbers: &mut Vec<f64>, read: impl Fn([u8; N]) -> f64) {
        numbers.extend(bytes.as_chunks().0.iter().map(|&element| read(element)));
    }
    let dtype = tensor.dtype();
    let bytes = &tensor.bytes()[range.start * dtype.size()..range.end * dtype.size()];
    let unused = 8usize.saturating_sub(dtype.bits());
    numbers.clear();
    match dtype {
        DType::Bool => each(bytes, numbers, |[b]| f64::from(b != 0)),
        DType::U8 | DType::U4 | DType::U2 => {
            each(bytes, numbers, |[b]| (b << unused >> unused).into());
        }
        DType::I8 | DType::I4 | DType::I2 => {
            each(bytes, numbers, |[b]| ((b << unused) as i8 >> unused).into());
        }
        DType::U16 => each(bytes, numbers, |b| u16::from_le_bytes(b).into()),
        DType::I16 => each(bytes, numbers, |b| i16::from_le_bytes(b).into()),
        DType::U32 => each(bytes, numbers, |b| u32::from_le_bytes(b).into()),
        DType::I32 => each(bytes, numbers, |b| i32::from_le_bytes(b).into()),
        DType::U64 | DType::String => each(bytes, numbers, |b| u64::from_le_bytes(b) as f64),
        DType::I64 => each(bytes, numbers, |b| i64::from_le_bytes(b) as f64),
        DType::F16 => each(bytes, numbers, |b| f16::from_le_bytes(b).into()),
        DType::BF16 => each(bytes, numbers, |b| bf16::from_le_bytes(b).into()),
        DType::F32 => each(bytes, numbers, |b| f32::from_le_bytes(b).into()),
        DType::F64 => each(bytes, numbers, f64::from_le_bytes),
        _ => each(bytes, numbers, |[b]| narrow::decode(dtype, b).into()),
    }
}

//! Showing the elements of tensors of any type.

use std::fmt::Debug;

use anyhow::Result;
use despina::{DType, Element, Tensor};
use half::{bf16, f16};

const PREVIEW: usize = 8;

/// The first few elements, such as `[0.5, 1.0, ...]`.
pub fn preview(tensor: &Tensor) -> Result<String> {
    fn show<T: Element + Debug>(tensor: &Tensor) -> Result<Vec<String>> {
        Ok(tensor.as_slice::<T>()?.iter().take(PREVIEW).map(|value| format!("{value:?}")).collect())
    }
    let mut shown = match tensor.dtype() {
        DType::Bool => tensor.bytes().iter().take(PREVIEW).map(|&b| (b != 0).to_string()).collect(),
        DType::U8 => show::<u8>(tensor)?,
        DType::I8 => show::<i8>(tensor)?,
        DType::U16 => show::<u16>(tensor)?,
        DType::I16 => show::<i16>(tensor)?,
        DType::U32 => show::<u32>(tensor)?,
        DType::I32 => show::<i32>(tensor)?,
        DType::U64 => show::<u64>(tensor)?,
        DType::I64 => show::<i64>(tensor)?,
        DType::F16 => show::<f16>(tensor)?,
        DType::BF16 => show::<bf16>(tensor)?,
        DType::F32 => show::<f32>(tensor)?,
        DType::F64 => show::<f64>(tensor)?,
        DType::String => tensor.strings()?.take(PREVIEW).map(|text| format!("{text:?}")).collect(),
        // Types of 8 bits or fewer, for which Rust has no numbers.
        _ => tensor.bytes().iter().take(PREVIEW).map(|bits| format!("{bits:#04x}")).collect(),
    };
    if tensor.bytes().len() > PREVIEW * tensor.dtype().size() {
        shown.push("...".into());
    }
    Ok(crate::terminal::list(&shown))
}

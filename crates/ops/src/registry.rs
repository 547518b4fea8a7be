//! ONNX's names for our operators and element types.

use std::ops::RangeInclusive;
use std::sync::Arc;

use despina_kernels::Activation;
use despina_tensor::{DType, Result, bail, ensure, error};

use crate::families::*;
use crate::{Attributes, Op};

/// The versions of the standard operator set whose meaning is known.
pub const OPSETS: RangeInclusive<i64> = 7..=29;
/// No operator has more outputs.
pub const MAX_OUTPUTS: usize = 8;

const ANY: usize = usize::MAX;

type Entry = (RangeInclusive<usize>, Arc<dyn Op>);

/// The operator, and its number of inputs, of which those up to the least are mandatory.
fn entry(name: &str, a: &mut Attributes) -> Result<Entry> {
    fn of(inputs: RangeInclusive<usize>, op: impl Op) -> Entry {
        (inputs, Arc::new(op))
    }
    let opset = a.opset;
    let since = |version, inputs| if opset >= version { inputs } else { 1..=1 };
    Ok(match name {
        "Add" => of(2..=2, Binary::Add),
        "BatchNormalization" => of(5..=5, BatchNorm::read(a)?),
        "Cast" => of(1..=1, Cast::read(a)?),
        "Concat" => of(1..=ANY, Concat::read(a)?),
        "Conv" => of(2..=3, Conv::read(a)?),
        "Div" => of(2..=2, Binary::Div),
        "Erf" => of(1..=1, Unary(Activation::Erf)),
        "Flatten" => of(1..=1, View::flatten(a)?),
        "Gather" => of(2..=2, Gather::read(a)?),
        "Gelu" => of(1..=1, Unary::gelu(a)?),
        "Gemm" => of(2..=3, MatMul::gemm(a)?),
        "GlobalAveragePool" => of(1..=1, Mean::Spatial),
        "Identity" => of(1..=1, View::Identity),
        "LayerNormalization" => of(2..=3, LayerNorm::read(a)?),
        "MatMul" => of(2..=2, MatMul::PLAIN),
        "MaxPool" => of(1..=1, MaxPool::read(a)?),
        "Mul" => of(2..=2, Binary::Mul),
        "Pow" => of(2..=2, Binary::Pow),
        "ReduceMean" => of(since(18, 1..=2), Mean::read(a)?),
        "Relu" => of(1..=1, Unary(Activation::Relu)),
        "Reshape" => of(2..=2, View::reshape(a)?),
        "Shape" => of(1..=1, Shape::read(a)?),
        "Sigmoid" => of(1..=1, Unary(Activation::Sigmoid)),
        "Slice" => of(since(10, 3..=5), Slice::read(a)?),
        "Softmax" => of(1..=1, Softmax::read(a)?),
        "Sqrt" => of(1..=1, Unary(Activation::Sqrt)),
        "Squeeze" => of(since(13, 1..=2), View::squeeze(a)?),
        "Sub" => of(2..=2, Binary::Sub),
        "Tanh" => of(1..=1, Unary(Activation::Tanh)),
        "Transpose" => of(1..=1, Transpose::read(a)?),
        "Unsqueeze" => of(since(13, 2..=2), View::unsqueeze(a)?),
        _ => bail!(Unsupported, "the operator is not supported"),
    })
}

/// Builds a standard operator. `inputs` says which of its inputs the node has.
pub fn build(name: &str, mut attributes: Attributes, inputs: &[bool]) -> Result<Arc<dyn Op>> {
    let (counts, op) = entry(name, &mut attributes)?;
    attributes.finish()?;
    let (least, most, found) = (*counts.start(), *counts.end(), inputs.len());
    ensure!(found <= most, InvalidModel, "it has {found} inputs, and takes at most {most}");
    let mandatory = if most == ANY { found.max(least) } else { least };
    match (0..mandatory).find(|&index| inputs.get(index) != Some(&true)) {
        Some(index) => bail!(InvalidModel, "input {index} is missing"),
        None => Ok(op),
    }
}

/// ONNX's element types in the order of their codes, which start at 1.
const TYPES: [Result<DType, &str>; 28] = {
    use DType::*;
    [
        Ok(F32),
        Ok(U8),
        Ok(I8),
        Ok(U16),
        Ok(I16),
        Ok(I32),
        Ok(I64),
        Err("string"),
        Ok(Bool),
        Ok(F16),
        Ok(F64),
        Ok(U32),
        Ok(U64),
        Err("complex64"),
        Err("complex128"),
        Ok(BF16),
        Err("float8e4m3fn"),
        Err("float8e4m3fnuz"),
        Err("float8e5m2"),
        Err("float8e5m2fnuz"),
        Err("uint4"),
        Err("int4"),
        Err("float4e2m1"),
        Err("float8e8m0"),
        Err("uint2"),
        Err("int2"),
        Err("float6e2m3"),
        Err("float6e3m2"),
    ]
};

pub fn onnx_dtype(code: i64) -> Result<DType> {
    ensure!(code > 0, InvalidModel, "{code} is no element type");
    let known = TYPES.get(code as usize - 1);
    let known = known.ok_or_else(|| error!(Unsupported, "element type {code} is not supported"))?;
    known.map_err(|name| error!(Unsupported, "type {name} is not supported"))
}

pub fn onnx_type_code(dtype: DType) -> i32 {
    TYPES.iter().position(|&known| known == Ok(dtype)).expect("every type is one of ONNX's") as i32
        + 1
}

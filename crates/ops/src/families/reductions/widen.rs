//! The kernels here compute in four types. Casts bring the others to them.

use despina_tensor::DType::{self, *};
use despina_tensor::{Result, bail, ensure};

use crate::builder::{Builder, Wire};
use crate::{Attributes, Op};

/// What the kernels along an axis take.
pub(super) const WIDE: &[DType] = &[F32, F64, I64, U64];

/// A type of [`WIDE`] that holds every value of `dtype`.
pub(super) fn holding(dtype: DType) -> Result<DType> {
    match dtype {
        Bool | U8 | I8 | U16 | I16 => Ok(F32),
        _ => for_arithmetic(dtype),
    }
}

/// A type of [`WIDE`] in which sums and products of `dtype` come out as they would in it.
pub(super) fn for_arithmetic(dtype: DType) -> Result<DType> {
    match dtype {
        U8 | I8 | U16 | I16 | U32 | I32 | I64 => Ok(I64),
        U64 => Ok(U64),
        _ => real(dtype),
    }
}

/// The type in which a float is computed.
pub(crate) fn real(dtype: DType) -> Result<DType> {
    match dtype {
        F16 | BF16 | F32 => Ok(F32),
        F64 => Ok(F64),
        _ => bail!(Unsupported, "type {dtype} is not supported"),
    }
}

/// Applies `op` with input 0 as `wide`, and casts output 0 back.
pub(crate) fn apply_as(
    g: &Builder,
    wide: DType,
    (label, op): (&str, impl Op),
    inputs: &[Option<Wire>],
) -> Result<Vec<Wire>> {
    let (x, mut inputs) = (inputs[0].expect("mandatory"), inputs.to_vec());
    inputs[0] = Some(g.cast(x, wide)?);
    let mut outputs = g.apply(label, op, &inputs)?;
    outputs[0] = g.cast(outputs[0], g.dtype(x))?;
    Ok(outputs)
}

/// The type in which a normalisation's statistics are to be taken, at the least.
pub(super) fn stash_type(attributes: &mut Attributes) -> Result<DType> {
    let stash = attributes.dtype("stash_type")?.unwrap_or(F32);
    ensure!(real(stash).is_ok(), InvalidModel, "stash_type must be a float type, not {stash}");
    Ok(stash)
}

/// The type in which to normalise `dtype`.
pub(super) fn stashed(dtype: DType, stash: DType) -> Result<DType> {
    real(dtype).map(|real| if stash == F64 { F64 } else { real })
}

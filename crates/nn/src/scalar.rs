//! Numbers that are arguments of an operator.

use std::fmt;

use despina_kernels::{Conversion, Isa};
use despina_tensor::{DType, Result, Tensor};

/// As in PyTorch, only the kind of a scalar takes part in promotion, and not its width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    /// Any `int64` or `uint64`.
    Int(i128),
    Float(f64),
}

impl Scalar {
    /// Reads one element of a numeric type.
    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Result<Self> {
        let element = Tensor::from_bytes(dtype, &[], bytes)?;
        Ok(match dtype {
            DType::Bool => Self::Bool(bytes != [0]),
            DType::U64 => Self::Int(element.as_slice::<u64>()?[0].into()),
            _ if dtype.is_float() => Self::Float(convert(&element, DType::F64)?.as_slice()?[0]),
            _ => convert(&element, DType::I64)?.as_slice::<i64>()?[0].into(),
        })
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Bool(flag) => flag.into(),
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The type that it gives a result, where no tensor is of its kind or a higher one.
    pub(crate) fn default_type(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            Self::Float(_) => DType::F32,
        }
    }

    /// Whether it is in the range of a type. Floats and booleans take anything.
    pub(crate) fn fits(self, dtype: DType) -> bool {
        let is_signed = matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
        let half = 1i128 << (dtype.bits() - 1);
        let range = if is_signed { -half..half } else { 0..2 * half };
        match self {
            _ if !dtype.is_integer() => true,
            Self::Bool(_) => true,
            Self::Int(value) => range.contains(&value),
            Self::Float(value) => !value.is_nan() && range.contains(&(value as i128)),
        }
    }

    /// A tensor of no axes. Integers wrap round.
    pub(crate) fn tensor(self, dtype: DType) -> Result<Tensor> {
        let own = match self {
            Self::Int(value) if dtype.is_integer() || value < 0 => {
                Tensor::from_slice(&[], &[value as i64])
            }
            other => Tensor::from_slice(&[], &[other.real()]),
        };
        convert(&own?, dtype)
    }
}

fn convert(element: &Tensor, to: DType) -> Result<Tensor> {
    let mut converted = Tensor::zeros(to, &[])?;
    Conversion::new(element.dtype(), to).convert(
        Isa::best(),
        element.bytes(),
        converted.bytes_mut(),
    );
    Ok(converted)
}

impl From<i64> for Scalar {
    fn from(value: i64) -> Self {
        Self::Int(value.into())
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

//! A few numbers that stand for a tensor.

use despina_kernels::{Isa, Summary};
use despina_tensor::{Result, StridedView, TensorView};
use md5::{Digest, Md5};

use crate::numbers::for_each_block;

/// A few numbers that stand for a tensor. All but the counts are of its finite elements, and a mean
/// or a norm has about six right digits.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// The greatest, unless none is finite.
    pub max: Option<f64>,
    /// The least, unless none is finite.
    pub min: Option<f64>,
    /// The mean, unless none is finite.
    pub mean: Option<f64>,
    /// The Euclidean norm.
    pub l2: f64,
    /// How many elements there are.
    pub count: u64,
    /// How many are finite and below zero.
    pub negative: u64,
    /// How many are finite and above zero.
    pub positive: u64,
    /// How many are zero.
    pub zero: u64,
    /// How many are NaN.
    pub nan: u64,
    /// How many are minus infinity.
    pub negative_infinite: u64,
    /// How many are plus infinity.
    pub positive_infinite: u64,
    /// That of the row-major bytes in hexadecimal, if it was asked for.
    pub md5: Option<String>,
}

impl Statistics {
    /// Those of a tensor of numbers, without its MD5.
    pub fn of(tensor: TensorView<'_>) -> Self {
        Self::with(Isa::best(), tensor)
    }

    pub(crate) fn with(isa: Isa, tensor: TensorView<'_>) -> Self {
        let mut all = Summary::default();
        match tensor.as_slice() {
            Ok(floats) => all.add_all(isa, floats),
            Err(_) => for_each_block([tensor], |[block]| block.iter().for_each(|&x| all.add(x))),
        }
        let if_any = |value| (all.finite() > 0).then_some(value);
        Self {
            max: if_any(all.greatest),
            min: if_any(all.least),
            mean: if_any(all.sum / all.finite() as f64),
            l2: all.squares.sqrt(),
            count: all.count,
            negative: all.negative,
            positive: all.positive,
            zero: all.finite() - all.negative - all.positive,
            nan: all.nan,
            negative_infinite: all.negative_infinite,
            positive_infinite: all.positive_infinite,
            md5: None,
        }
    }

    /// How many elements are NaN or infinite.
    pub fn non_finite(&self) -> u64 {
        self.nan + self.negative_infinite + self.positive_infinite
    }
}

pub(crate) fn md5(tensor: StridedView) -> Result<String> {
    Ok(Md5::digest(tensor.to_tensor()?.bytes()).iter().map(|byte| format!("{byte:02x}")).collect())
}

//! Operators that make, move or pick elements, and compute nothing with them.

mod blocks;
mod codes;
mod columns;
mod gather;
mod join;
mod pad;
mod patterns;
mod range;
mod repeat;
mod rows;
mod scatter;
mod search;
mod shape;
mod slice;
mod suppression;
mod transpose;
mod view;

use despina_tensor::shape::MAX_RANK;
use despina_tensor::{Result, ensure};

use crate::Fact;
use crate::fact::undecided;
use crate::registry::{ANY, Operator, eager, kernel};
use blocks::Blocks;
pub use gather::Gather;
use gather::{GatherElements, GatherNd, ReverseSequence};
pub use join::{Concat, Split};
pub use pad::Pad;
pub use repeat::Expand;
pub use rows::{PickRows, Selection};
use scatter::{Scatter, TensorScatter};
pub use shape::{Materialize, Shape};
pub use slice::Slice;
pub use transpose::{Relayout, Transpose};
pub use view::View;

const NO_STRINGS: &str = "No reduction of strings";

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("CenterCropPad", 2..=2, pad::center_crop_pad),
    Operator::new("Col2Im", 3..=3, |a| kernel(columns::Col2Im::read(a)?)).limits("No strings"),
    Operator::new("Compress", 2..=2, search::compress),
    Operator::new("Concat", 1..=ANY, |a| kernel(Concat::read(a)?)),
    Operator::new("ConstantOfShape", 1..=1, repeat::constant_of_shape),
    Operator::new("DepthToSpace", 1..=1, |a| kernel(Blocks::read(a, true)?)),
    Operator::new("Expand", 2..=2, repeat::expand),
    Operator::new("EyeLike", 1..=1, patterns::eye_like),
    Operator::new("Flatten", 1..=1, |a| kernel(View::flatten(a)?)),
    Operator::new("Gather", 2..=2, |a| kernel(Gather::read(a)?)),
    Operator::new("GatherElements", 2..=2, |a| kernel(GatherElements::read(a)?)),
    Operator::new("GatherND", 2..=2, |a| kernel(GatherNd::read(a)?)),
    Operator::new("Identity", 1..=1, |_| kernel(View::Identity)),
    Operator::new("NonMaxSuppression", 2..=5, |a| eager(suppression::NonMaxSuppression::read(a)?)),
    Operator::new("NonZero", 1..=1, |_| eager(search::NonZero)),
    Operator::new("OneHot", 3..=3, patterns::one_hot),
    Operator::new("Pack", 1..=1, |a| kernel(codes::Pack::read(a)?)),
    Operator::new("Pad", 2..=4, |a| kernel(Pad::read(a)?)),
    Operator::new("Range", 3..=3, range::range)
        .limits("No `float32` bound above 2²⁴ that is cast from the size of an axis"),
    Operator::new("Reshape", 2..=2, |a| kernel(View::reshape(a)?)),
    Operator::new("ReverseSequence", 2..=2, |a| kernel(ReverseSequence::read(a)?)),
    Operator::new("Scatter", 3..=3, |a| kernel(Scatter::elements(a)?)),
    Operator::new("ScatterElements", 3..=3, |a| kernel(Scatter::elements(a)?)).limits(NO_STRINGS),
    Operator::new("ScatterND", 3..=3, |a| kernel(Scatter::rows(a)?)).limits(NO_STRINGS),
    Operator::new("Shape", 1..=1, |a| kernel(Shape::read(a)?)),
    Operator::new("Size", 1..=1, |_| kernel(shape::Size)),
    Operator::new("Slice", 3..=5, |_| kernel(Slice)),
    Operator::new("SpaceToDepth", 1..=1, |a| kernel(Blocks::read(a, false)?)),
    Operator::new("Split", 1..=2, join::split),
    Operator::new("Squeeze", 1..=2, |_| kernel(View::Squeeze { axes: None })),
    Operator::new("TensorScatter", 2..=3, |a| kernel(TensorScatter::read(a)?)),
    Operator::new("Tile", 2..=2, |_| kernel(repeat::Tile)),
    Operator::new("Transpose", 1..=1, |a| kernel(Transpose::read(a)?)),
    Operator::new("Trilu", 1..=2, |a| kernel(patterns::Trilu::read(a)?)),
    Operator::new("Unique", 1..=1, search::unique),
    Operator::new("Unpack", 2..=2, |a| kernel(codes::Unpack::read(a)?)),
    Operator::new("Unsqueeze", 2..=2, |_| kernel(View::Unsqueeze)),
];

/// The length of a list with an entry for each axis, which tells a rank when its values cannot.
fn list_length(list: &Fact, role: &str) -> Result<usize> {
    let length = list.count().ok_or_else(|| undecided(role))?;
    ensure!(
        length <= MAX_RANK,
        InvalidModel,
        "the {role} lists {length} axes; the limit is {MAX_RANK}"
    );
    Ok(length)
}

/// Checks that `fact` can have one element. Exporters write scalars as lists too.
fn expect_single(role: &str, fact: &Fact) -> Result<()> {
    let single = fact.shape.iter().all(|size| !size.conflicts_with(&1.into()));
    ensure!(single, InvalidModel, "the {role} must be one value, not {fact}");
    Ok(())
}

/// The bytes of the part of a concrete tensor that begins at `axis`.
fn bytes_from(fact: &Fact, axis: usize) -> usize {
    fact.sizes()[axis..].iter().product::<usize>() * fact.dtype.size()
}

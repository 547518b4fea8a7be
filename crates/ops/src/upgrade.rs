//! The old forms of operators, brought up to date, so that each operator knows its newest alone.

use despina_tensor::{Result, Tensor, bail, ensure};

use crate::builder::{Builder, Wire};
use crate::{Attribute, Attributes};

/// Attributes that became inputs: the operator, the opset that changed it, and the new place.
/// A name that ends in `*` stands for all that begin so; the first row to match counts.
const MOVED: &[(&str, i64, &str, usize)] = &[
    ("Clip", 11, "min", 1),
    ("Clip", 11, "max", 2),
    ("DFT", 20, "axis", 2),
    ("Dropout", 12, "ratio", 1),
    ("Pad", 11, "pads", 1),
    ("Pad", 11, "value", 2),
    ("ReduceSum", 13, "axes", 1),
    ("Reduce*", 18, "axes", 1),
    ("Slice", 10, "starts", 1),
    ("Slice", 10, "ends", 2),
    ("Slice", 10, "axes", 3),
    ("Split", 13, "split", 1),
    ("Squeeze", 13, "axes", 1),
    ("TopK", 10, "k", 1),
    ("Unsqueeze", 13, "axes", 1),
    ("Upsample", 9, "scales", 1),
];

/// Defaults that changed: the operator, the opset that changed it, and the old default.
const DEFAULTS: &[(&str, i64, &str, i64)] = &[
    ("DFT", 20, "axis", 1),
    ("Hardmax", 13, "axis", 1),
    ("LogSoftmax", 13, "axis", 1),
    ("Softmax", 13, "axis", 1),
];

/// The inputs that an old node has as attributes.
#[derive(Default)]
pub(crate) struct Upgrade(Vec<(usize, Attribute)>);

impl Upgrade {
    /// Takes them out of `attributes`, and marks them as `present`.
    pub fn new(
        operator: &str,
        attributes: &mut Attributes,
        present: &mut Vec<bool>,
    ) -> Result<Self> {
        let opset = attributes.opset;
        for &(_, _, name, old) in DEFAULTS.iter().filter(|row| row.0 == operator && opset < row.1) {
            attributes.set_default(name, Attribute::Int(old));
        }
        let matches = |pattern: &str| {
            pattern
                .strip_suffix('*')
                .map_or(pattern == operator, |start| operator.starts_with(start))
        };
        let since = MOVED.iter().find(|row| matches(row.0)).map_or(0, |row| row.1);
        let mut moved = Vec::new();
        for &(_, _, name, index) in MOVED.iter().filter(|row| matches(row.0) && opset < since) {
            let Some(value) = attributes.any(name) else { continue };
            present.resize(present.len().max(index + 1), false);
            ensure!(!present[index], InvalidModel, "it has both input {index} and {name:?}");
            present[index] = true;
            moved.push((index, value));
        }
        Ok(Self(moved))
    }

    pub fn supply(self, g: &Builder, inputs: &mut Vec<Option<Wire>>) -> Result<()> {
        for (index, value) in self.0 {
            let wire = match value {
                Attribute::Int(value) => g.ints(&[value])?,
                Attribute::Ints(values) => g.ints(&values)?,
                Attribute::Float(value) => {
                    g.scalar(value.into(), g.dtype(inputs[0].expect("mandatory")))?
                }
                Attribute::Floats(values) => {
                    g.constant(Tensor::from_slice(&[values.len()], &values)?)?
                }
                _ => bail!(InvalidModel, "the attribute for input {index} must hold numbers"),
            };
            inputs.resize(inputs.len().max(index + 1), None);
            inputs[index] = Some(wire);
        }
        Ok(())
    }
}

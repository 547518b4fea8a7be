//! Changes to what a model takes and gives, made to its ONNX graph before that is checked.

mod aipp;
mod edit;
mod inputs;
mod outputs;

use despina_ops::onnx_type_code;
use despina_tensor::{DType, Result, ensure};

use crate::onnx::GraphProto;
use crate::{AxisRange, Contract, Format, GearKind};
pub use aipp::Aipp;
use edit::Editor;
use inputs::Inputs;

/// Changes to the inputs and outputs of an ONNX model, which an `.om` file then keeps. The default
/// changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Interface {
    /// Shapes for inputs, in the place of those that the model declares. Axes of the same names in
    /// other inputs follow the fixed sizes. A run outside a range is refused.
    pub input_shapes: Vec<(String, Vec<AxisRange>)>,
    /// The only sizes that the open axes may have. Each gear fills those of `input_shapes` in their
    /// order, and then those of the other inputs.
    pub gears: Option<(GearKind, Vec<Vec<usize>>)>,
    /// The format of every input that has as many axes as the format names.
    pub input_format: Format,
    /// Types in which floating-point inputs arrive. They are converted to the model's own.
    pub input_types: Vec<(String, DType)>,
    /// Image preprocessing in front of some inputs. `input_shapes` and `input_format` describe what
    /// comes out of it.
    pub aipp: Option<Aipp>,
    /// Outputs in the place of the model's. Each is a tensor's name, or `node:index`.
    pub outputs: Vec<String>,
    /// A type to which every output is converted.
    pub output_type: Option<DType>,
    /// Types for single outputs, which win over `output_type`. They are named as in `outputs`.
    pub output_types: Vec<(String, DType)>,
}

impl Interface {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `graph` must have one name space.
    pub(crate) fn apply(&self, graph: &mut GraphProto) -> Result<Contract> {
        if self.is_empty() {
            return Ok(Contract::default());
        }
        let mut inputs = Inputs::new(&graph.input, self)?;
        outputs::choose(graph, &self.outputs)?;
        let output_types = outputs::types(graph, self)?;
        for dim in outputs::declared_axes(graph) {
            // A declared size holds only for the declared inputs, and gears name their own axes.
            dim.dim_value.take_if(|_| inputs.overrides_the_model);
            dim.dim_param.take_if(|_| self.gears.is_some());
        }
        let mut editor = Editor::new(graph);
        for (name, dtype) in &self.input_types {
            let own = inputs.named(name)?.convert(*dtype)?;
            ensure!(
                own.is_float() && dtype.is_float(),
                InvalidInput,
                "input {name:?} is {own}, and cannot arrive as {dtype}: both must be floating-point types"
            );
            if own != *dtype {
                let converted = editor.divert_readers(name);
                editor.cast(name, &converted, onnx_type_code(own));
            }
        }
        if let Some(aipp) = &self.aipp {
            aipp.insert(&mut inputs, &mut editor)?;
        }
        for (index, dtype) in output_types {
            outputs::convert(&mut editor, index, dtype);
        }
        editor.finish();
        Ok(inputs.declare(&mut graph.input))
    }
}

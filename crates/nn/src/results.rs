//! Outputs that have rules of their own.

use despina_ops::Wire;
use despina_tensor::{DType, Result};

use crate::{Graph, Output};

impl Graph<'_> {
    /// The output holds `int64`, or else `int32`.
    pub fn write_indices(&self, output: Output, indices: Wire) -> Result<()> {
        if output.dtype != DType::I32 {
            self.expect_output_type(output, DType::I64)?;
        }
        self.write(output, indices)
    }

    /// For outputs whose shape callers disagree on: any will do that has the right size.
    pub fn write_elements(&self, output: impl Into<Option<Output>>, value: Wire) -> Result<()> {
        let Some(output) = output.into() else { return Ok(()) };
        let (wanted, own) = (self.output_shape(output), self.shape(value));
        let fits = wanted.iter().product::<usize>() == own.iter().product();
        self.write(output, if fits { self.reshape(value, &wanted)? } else { value })
    }
}

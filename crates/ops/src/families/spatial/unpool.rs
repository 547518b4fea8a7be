//! Putting maxima back where pooling found them.

use despina_tensor::{DType, Dim, Result, ensure, error};

use super::window::{Sliding, Spread};
use crate::attributes::required;
use crate::fact::{decided, expect_shape};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site};

#[derive(Debug)]
pub struct MaxUnpool {
    sliding: Sliding,
    kernel: Vec<i64>,
}

impl MaxUnpool {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        let mut sliding = Sliding::read(attributes)?;
        Ok(Self { kernel: required("kernel_shape", sliding.kernel.take())?, sliding })
    }
}

impl Op for MaxUnpool {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (input, indices) = (&inputs[0], &inputs[1]);
        input.expect_type(&[DType::F32, DType::F64, DType::F16, DType::BF16])?;
        indices.expect_type(&[DType::I64])?;
        expect_shape("indices", indices, &input.shape)?;
        let shape = match decided(inputs.dims(2, "output_shape"))? {
            None => vec![Dim::unknown(); input.rank()],
            Some(Some(shape)) => shape,
            Some(None) => {
                let axes = self.sliding.spread_axes(input, &self.kernel, &Spread::default())?;
                let sizes = axes.into_iter().map(|axis| axis.output);
                input.shape[..2].iter().cloned().chain(sizes).collect()
            }
        };
        let output = Fact::new(input.dtype, shape);
        let has_room = output.count() != Some(0) || input.count().is_none_or(|count| count == 0);
        ensure!(
            output.rank() == input.rank() && has_room,
            InvalidModel,
            "{input} does not fit in {output}"
        );
        Ok(vec![output])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (size, count) =
            (site.inputs[0].dtype.size(), site.outputs[0].count().expect("concrete"));
        Kernel::fallible(move |call| {
            call.outputs[0].fill(0);
            let values = call.inputs.get::<u8>(0).chunks_exact(size);
            for (value, &index) in values.zip(call.inputs.get::<i64>(1)) {
                let at = usize::try_from(index).ok().filter(|&at| at < count).ok_or_else(|| {
                    error!(InvalidInput, "index {index} is outside an output of {count} elements")
                })?;
                call.outputs[0][at * size..][..size].copy_from_slice(value);
            }
            Ok(())
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 2 { Operand::Planned } else { Operand::Data }
    }
}

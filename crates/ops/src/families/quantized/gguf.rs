//! DequantizePacked: the block formats of GGUF files.

use despina_kernels::GgufFormat;
use despina_tensor::shape::byte_size;
use despina_tensor::{DType, Dim, Result, ensure, error};

use crate::attributes::required;
use crate::fact::expect_shape;
use crate::{Attributes, Fact, Host, Kernel, Op, Operands, Site};

#[derive(Debug)]
pub struct DequantizePacked {
    format: &'static GgufFormat,
    shape: Vec<usize>,
    output: DType,
}

impl DequantizePacked {
    pub(super) fn read(attributes: &mut Attributes) -> Result<Self> {
        let name = required("format", attributes.text("format")?)?;
        let format = name.strip_prefix("gguf:").and_then(GgufFormat::named);
        let format =
            format.ok_or_else(|| error!(Unsupported, "format {name:?} is not supported"))?;
        let sizes = required("shape", attributes.ints("shape")?)?;
        let shape = Vec::from_iter(sizes.iter().map_while(|&size| usize::try_from(size).ok()));
        let whole = shape.last().is_some_and(|last| last.is_multiple_of(format.elements));
        ensure!(
            whole && shape.len() == sizes.len(),
            InvalidModel,
            "{sizes:?} is no shape whose rows are whole blocks of {} elements",
            format.elements
        );
        let output = attributes.dtype("output_dtype")?.unwrap_or(DType::F32);
        Fact::unranked(output).expect_type(&[DType::F32, DType::F16, DType::BF16, DType::F64])?;
        byte_size(output, &shape)?;
        Ok(Self { format, shape, output })
    }
}

impl Op for DequantizePacked {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let blocks = self.shape.iter().product::<usize>() / self.format.elements;
        inputs[0].expect_type(&[DType::U8])?;
        expect_shape("packed input", &inputs[0], &[Dim::of(blocks * self.format.bytes)])?;
        Ok(vec![Fact::sized(self.output, &self.shape)])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![self.output]
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let (format, output) = (self.format, self.output);
        Kernel::new(move |call| {
            format.decode(call.cpu, call.inputs.get(0), output, call.outputs[0])
        })
    }
}

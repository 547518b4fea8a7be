//! QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

use despina_kernels::{Granularity, Linear, quantize_dynamically};
use despina_tensor::DType::{self, *};
use despina_tensor::{Dim, Result, ensure};

use crate::fact::expect_shape;
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site, onnx_dtype};

const REALS: &[DType] = &[F32, F16, BF16];
const SCALES: &[DType] = &[F32, F16, BF16, F8E8M0, I32];
const QUANTIZED: &[DType] = &[
    U8, I8, U16, I16, U4, I4, U2, I2, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F6E2M3, F6E3M2,
    F4E2M1,
];

/// Which elements share a scale, unless there is only one.
#[derive(Clone, Copy, Debug)]
pub struct Sharing {
    pub axis: i64,
    /// With none, each position of the axis has one scale.
    pub block: Option<i64>,
}

impl Sharing {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        let block = attributes.int("block_size")?.filter(|&block| block != 0);
        ensure!(block.is_none_or(i64::is_positive), InvalidModel, "block_size is negative");
        Ok(Self { axis: attributes.int("axis")?.unwrap_or(1), block })
    }

    fn check(&self, inputs: Operands) -> Result<()> {
        let (x, scale) = (&inputs[0], &inputs[1]);
        scale.expect_type(SCALES)?;
        let single = |fact: &Fact| fact.count() == Some(1);
        if let Some(zero) = inputs.get(2).filter(|zero| !(single(zero) && single(scale))) {
            expect_shape("zero point", zero, &scale.shape)?;
        }
        // An open axis may yet be 1.
        if scale.shape.iter().all(|size| !size.conflicts_with(&1.into())) {
            return Ok(());
        }
        let axis = self.axis_of(x)?;
        let Some(block) = self.block else {
            return expect_shape("scale", scale, &x.shape[axis..=axis]);
        };
        let mut shape = x.shape.clone();
        shape[axis] = shape[axis].ceil_div(block);
        expect_shape("scale", scale, &shape)
    }

    fn axis_of(&self, x: &Fact) -> Result<usize> {
        if x.rank() == 1 { Ok(0) } else { x.axis(self.axis) }
    }

    fn granularity(&self, site: &Site) -> Granularity {
        let x = &site.inputs[0];
        if site.inputs[1].count() == Some(1) {
            return Granularity::Tensor;
        }
        let (axis, sizes) = (self.axis_of(x).expect("inferred"), x.sizes());
        let order = site.stored_order(&Vec::from_iter(0..x.rank()));
        let after = order.iter().skip_while(|&&other| other != axis).skip(1);
        let (size, inner) = (sizes[axis], after.map(|&axis| sizes[axis]).product());
        match self.block {
            None => Granularity::Axis { size, inner },
            Some(block) => Granularity::Blocks { size, inner, block: block as usize },
        }
    }

    fn layouts(&self) -> Layouts {
        if self.block.is_some() { Layouts::Plain } else { Layouts::Follow }
    }
}

/// An element type, where 0 leaves the choice to the inputs.
fn optional_type(attributes: &mut Attributes, name: &str) -> Result<Option<DType>> {
    attributes.int(name)?.filter(|&code| code != 0).map(onnx_dtype).transpose()
}

#[derive(Debug)]
pub struct Quantize {
    sharing: Sharing,
    output: Option<DType>,
    precision: Option<DType>,
    saturate: bool,
}

impl Quantize {
    pub(super) fn read(attributes: &mut Attributes) -> Result<Self> {
        let precision = optional_type(attributes, "precision")?;
        precision.map_or(Ok(()), |dtype| Fact::unranked(dtype).expect_type(REALS))?;
        Ok(Self {
            sharing: Sharing::read(attributes)?,
            output: optional_type(attributes, "output_dtype")?,
            saturate: attributes.flag("saturate", true)?,
            precision,
        })
    }

    /// With one scale, and to `output`.
    pub(super) fn to(output: DType) -> Self {
        let sharing = Sharing { axis: 1, block: None };
        Self { sharing, output: Some(output), precision: None, saturate: true }
    }

    /// The type in which it divides by a scale of this type.
    pub fn precision(&self, scale: DType) -> DType {
        self.precision.unwrap_or(if REALS.contains(&scale) { scale } else { F32 })
    }

    fn output(&self, zero: Option<DType>) -> DType {
        self.output.or(zero).unwrap_or(U8)
    }
}

impl Op for Quantize {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(&[F32, F16, BF16, I32])?;
        self.sharing.check(inputs)?;
        let zero = inputs.get(2);
        let output = Fact::new(self.output(zero.map(|zero| zero.dtype)), inputs[0].shape.clone());
        output.expect_type(QUANTIZED)?;
        zero.map_or(Ok(()), |zero| zero.expect_same_type(&output))?;
        Ok(vec![output])
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        vec![self.output(inputs.get(2).copied().flatten())]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let linear = Linear {
            granularity: self.sharing.granularity(site),
            real: site.inputs[0].dtype,
            scale: site.inputs[1].dtype,
            quantized: site.outputs[0].dtype,
        };
        let rounding = (self.precision(linear.scale), self.saturate);
        Kernel::new(move |call| {
            let (inputs, zeros) = ([0, 1].map(|at| call.inputs.get(at)), call.inputs.optional(2));
            linear.quantize(call.cpu, rounding, inputs, zeros, call.outputs[0]);
        })
    }

    fn layouts(&self) -> Layouts {
        self.sharing.layouts()
    }
}

#[derive(Debug)]
pub struct Dequantize {
    pub sharing: Sharing,
    output: Option<DType>,
}

impl Dequantize {
    pub(super) fn read(attributes: &mut Attributes) -> Result<Self> {
        let output = optional_type(attributes, "output_dtype")?;
        Ok(Self { sharing: Sharing::read(attributes)?, output })
    }

    pub(super) fn along(axis: i64, block: Option<i64>) -> Self {
        Self { sharing: Sharing { axis, block }, output: None }
    }
}

impl Op for Dequantize {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(&[QUANTIZED, &[I32]].concat())?;
        inputs.get(2).map_or(Ok(()), |zero| zero.expect_same_type(&inputs[0]))?;
        self.sharing.check(inputs)?;
        let output = Fact::new(self.output.unwrap_or(inputs[1].dtype), inputs[0].shape.clone());
        output.expect_type(REALS)?;
        Ok(vec![output])
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        Vec::from_iter(self.output.or(inputs[1]))
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let linear = Linear {
            granularity: self.sharing.granularity(site),
            real: site.outputs[0].dtype,
            scale: site.inputs[1].dtype,
            quantized: site.inputs[0].dtype,
        };
        Kernel::new(move |call| {
            let (inputs, zeros) = ([0, 1].map(|at| call.inputs.get(at)), call.inputs.optional(2));
            linear.dequantize(call.cpu, inputs, zeros, call.outputs[0]);
        })
    }

    fn layouts(&self) -> Layouts {
        self.sharing.layouts()
    }

    /// A fusion may still want the integers.
    fn is_foldable(&self) -> bool {
        false
    }
}

#[derive(Debug)]
pub(super) struct DynamicQuantize;

impl Op for DynamicQuantize {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let scalar = |dtype| Fact::new(dtype, Vec::<Dim>::new());
        Ok(vec![Fact::new(U8, inputs[0].shape.clone()), scalar(F32), scalar(U8)])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![U8, F32, U8]
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        Kernel::new(|call| {
            let grid = quantize_dynamically(call.cpu, call.inputs.get(0), call.outputs[0]);
            call.outputs[1].copy_from_slice(&grid.scale.to_ne_bytes());
            call.outputs[2][0] = grid.zero;
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

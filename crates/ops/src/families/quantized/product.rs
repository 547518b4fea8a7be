//! The one operator behind every matrix product and convolution of bytes.

use despina_kernels::{
    Activation, Arithmetic, Bias, IntegerEpilogue, IntegerProduct, Outcome, Packing, Quantized,
};
use despina_tensor::{DType, Dim, Result, ensure};

use super::BYTES;
use crate::fact::expect_shape;
use crate::{BIAS, Batch, Conv, MatMul, RESIDUAL, WEIGHTS};
use crate::{Fact, Host, Inputs, Kernel, Layouts, Op, Operand, Operands, Site};

/// The places of the scales, each followed by its zero points. An absent one is 1 or 0.
pub const LEFT_GRID: usize = 4;
pub const WEIGHT_GRID: usize = 6;
pub const OUTPUT_GRID: usize = 8;

#[derive(Clone, Debug)]
pub enum ProductForm {
    /// Whether the weights are transposed.
    MatMul(bool),
    Conv(Conv),
}

/// `activation(left * weights + bias + residual)`. An `int32` bias is on the scale of the sums.
#[derive(Clone, Debug)]
pub struct QuantizedProduct {
    pub form: ProductForm,
    pub activation: Activation,
    /// `int32` for the bare sums, `float32`, or bytes.
    pub output: DType,
}

impl QuantizedProduct {
    pub fn new(form: ProductForm, output: DType) -> Self {
        Self { form, activation: Activation::Identity, output }
    }

    /// The axis of the weights that the output's columns or channels run along.
    pub fn column_axis(&self, weights: &Fact) -> Option<usize> {
        match self.form {
            ProductForm::Conv(_) => Some(0),
            ProductForm::MatMul(turned) => {
                Some(weights.rank().checked_sub(2)? + usize::from(!turned))
            }
        }
    }

    fn shape(&self, inputs: Operands) -> Result<Vec<Dim>> {
        let reals = [0, WEIGHTS].map(|at| Fact::new(DType::F32, inputs[at].shape.clone()));
        let reals = Operands(&[Some(&reals[0]), Some(&reals[1])]);
        let mut outputs = match &self.form {
            ProductForm::MatMul(turned) => real_matmul(*turned).infer(reals)?,
            ProductForm::Conv(conv) => conv.infer(reals)?,
        };
        Ok(outputs.swap_remove(0).shape)
    }

    /// Checks the scales and zero points at `place`, which may vary along `axis` of `operand`.
    fn check_grid(
        &self,
        inputs: Operands,
        place: usize,
        operand: &Fact,
        axis: Option<usize>,
    ) -> Result<()> {
        operand.expect_type(BYTES)?;
        inputs.get(place).map_or(Ok(()), |scale| scale.expect_type(&[DType::F32]))?;
        inputs.get(place + 1).map_or(Ok(()), |zero| zero.expect_same_type(operand))?;
        // Each matrix of a batch may have its own.
        let batched = axis.filter(|_| matches!(self.form, ProductForm::MatMul(_))).map(|axis| {
            let mut shape = operand.shape.clone();
            shape[2 * operand.rank() - 3 - axis] = 1.into();
            shape
        });
        for (role, fact) in [("scale", inputs.get(place)), ("zero point", inputs.get(place + 1))] {
            let Some(fact) = fact else { continue };
            let fits = is_list(fact, axis.map(|axis| &operand.shape[axis]))
                || batched.as_ref().is_some_and(|shape| expect_shape(role, fact, shape).is_ok());
            ensure!(fits, InvalidModel, "the {role} {fact} does not fit {operand}");
        }
        Ok(())
    }

    fn geometry(&self, site: &Site) -> (IntegerProduct, Batch) {
        match &self.form {
            ProductForm::Conv(conv) => {
                (IntegerProduct::convolution(&conv.geometry(site)), Batch::default())
            }
            ProductForm::MatMul(turned) => {
                let operands = Site { inputs: Operands(&site.inputs.0[..BIAS]), ..*site };
                let geometry = real_matmul(*turned).geometry(&operands);
                let sizes = site.inputs[0].sizes();
                let rows = sizes[..sizes.len() - 1].iter().product();
                (IntegerProduct::matrices(geometry.size, rows), geometry.batch)
            }
        }
    }
}

fn real_matmul(turned: bool) -> MatMul {
    MatMul { transposed: [false, turned], ..MatMul::PLAIN }
}

/// Whether `fact` can have one element, or else one axis of the length `len`.
fn is_list(fact: &Fact, len: Option<&Dim>) -> bool {
    let long = Vec::from_iter(fact.shape.iter().filter(|size| size.conflicts_with(&1.into())));
    match long[..] {
        [] => true,
        [size] => len.is_some_and(|len| !len.conflicts_with(size)),
        _ => false,
    }
}

/// `bytes`, with the scales at `place` and the zero points after them.
pub(super) fn quantized<'a>(
    inputs: Inputs<'a>,
    place: usize,
    dtype: DType,
    bytes: &'a [u8],
) -> Quantized<'a> {
    let (scales, zeros) = (inputs.optional(place), inputs.optional(place + 1));
    let signed = dtype == DType::I8;
    Quantized { bytes, signed, scales: scales.unwrap_or(&[1.0]), zeros: zeros.unwrap_or(&[0]) }
}

impl Op for QuantizedProduct {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (left, weights) = (&inputs[0], &inputs[WEIGHTS]);
        let output = Fact::new(self.output, self.shape(inputs)?);
        let is_matmul = matches!(self.form, ProductForm::MatMul(_));
        let (rows, columns) = (left.rank().checked_sub(2), self.column_axis(weights));
        self.check_grid(inputs, LEFT_GRID, left, rows.filter(|_| is_matmul))?;
        self.check_grid(inputs, WEIGHT_GRID, weights, columns)?;
        if inputs.get(OUTPUT_GRID).is_some() {
            self.check_grid(inputs, OUTPUT_GRID, &output, None)?;
        }
        if let Some(bias) = inputs.get(BIAS) {
            bias.expect_type(&[DType::I32, DType::F32])?;
            let fits = is_list(bias, columns.map(|axis| &weights.shape[axis]));
            ensure!(fits, InvalidModel, "the bias {bias} does not fit the weights {weights}");
        }
        if let Some(residual) = inputs.get(RESIDUAL) {
            residual.expect_type(&[DType::F32])?;
            expect_shape("residual", residual, &output.shape)?;
        }
        Ok(vec![output])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![self.output]
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let (product, batch) = self.geometry(site);
        let pending =
            self.packing(WEIGHTS, site.inputs, host.arithmetic).filter(|_| site.packed.is_none());
        let packed_size = pending.map_or(0, |packing| packing.packed_size(host.isa));
        let [left, right] = [0, WEIGHTS].map(|index| site.inputs[index].dtype);
        let bias = site.inputs.get(BIAS).map(|bias| bias.dtype);
        let (staged, (sums, depth)) = (product.scratch(left == DType::I8), product.work());
        let Self { activation, output, .. } = *self;

        let kernel = Kernel::new(move |call| {
            let (inputs, (packed, staged)) = (call.inputs, call.scratch.split_at_mut(packed_size));
            let mut weights = inputs.get(WEIGHTS);
            if let Some(packing) = pending {
                packing.pack_bytes(call.cpu, weights, packed);
                weights = packed;
            }
            let operands = [
                quantized(inputs, LEFT_GRID, left, inputs.get(0)),
                quantized(inputs, WEIGHT_GRID, right, weights),
            ];
            let bias = match bias {
                None => Bias::None,
                Some(DType::I32) => Bias::Steps(inputs.get(BIAS)),
                Some(_) => Bias::Reals(inputs.get(BIAS)),
            };
            let outcome = match output {
                DType::I32 => Outcome::Sums,
                DType::F32 => Outcome::Reals,
                _ => Outcome::Bytes(quantized(inputs, OUTPUT_GRID, output, &[]).grid(0)),
            };
            let residual = inputs.optional(RESIDUAL);
            let epilogue = IntegerEpilogue { bias, residual, activation, outcome };
            let pair = |matrix| batch.pair(matrix);
            product.run(call.cpu, operands, &pair, &epilogue, staged, call.outputs[0]);
        });
        kernel.with_scratch_bytes(packed_size.saturating_add(staged)).with_products(sums, depth)
    }

    fn operand(&self, index: usize) -> Operand {
        if index == WEIGHTS { Operand::Weights } else { Operand::Data }
    }

    fn packing(&self, _: usize, inputs: Operands, _: Arithmetic) -> Option<Packing> {
        let (shape, signed) = (inputs[WEIGHTS].known_sizes()?, inputs[WEIGHTS].dtype == DType::I8);
        let (batch, depth, columns, turned) = match (&self.form, &shape[..]) {
            (ProductForm::Conv(conv), _) => {
                let (groups, dilation) = conv.interruptions();
                return Some(IntegerProduct::filter_packing(&shape, groups, dilation, signed));
            }
            (ProductForm::MatMul(true), [batch @ .., columns, depth]) => {
                (batch, depth, *columns, true)
            }
            (_, [batch @ .., depth, columns]) => (batch, depth, *columns, false),
            (_, vector) => (&[][..], &vector[0], 1, false),
        };
        Some(
            Packing::matrices(batch.iter().product(), *depth, columns, turned)
                .of_bytes(*depth, signed),
        )
    }

    fn layouts(&self) -> Layouts {
        match self.form {
            ProductForm::MatMul(_) => Layouts::Plain,
            ProductForm::Conv(_) => Layouts::ChannelsLast,
        }
    }
}

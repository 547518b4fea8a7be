//! Matrix products of `float32`, with whatever fusion has put in their epilogue.

use despina_kernels::{
    Activation, Arithmetic, Bf16Product, Epilogue, Factor, Matrix, MatrixProduct, Packing,
    Shortcut, Strassen, Walk,
};
use despina_tensor::shape::{broadcast_strides, offset, strides};
use despina_tensor::{DType, Dim, Result, ensure};

use super::weights::{BIAS, RESIDUAL, WEIGHTS, Weights, allows_strassen, without_shortcuts};
use crate::fact::{broadcast, expect_broadcast_to, expect_shape};
use crate::{Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

/// `activation(alpha * a * b + beta * bias + residual)`.
#[derive(Clone, Debug, PartialEq)]
pub struct MatMul {
    /// Whether the last two axes of each operand change places.
    pub transposed: [bool; 2],
    pub alpha: f32,
    pub beta: f32,
    pub activation: Activation,
}

/// An operand as a stack of matrices, after any transposition.
struct Stack<'a> {
    batch: &'a [Dim],
    /// The axis that is not summed over. A vector has none.
    free: Option<&'a Dim>,
    depth: &'a Dim,
}

impl<'a> Stack<'a> {
    fn new(shape: &'a [Dim], depth_last: bool) -> Self {
        match shape {
            [batch @ .., free, depth] if depth_last => Self { batch, free: Some(free), depth },
            [batch @ .., depth, free] => Self { batch, free: Some(free), depth },
            _ => Self { batch: &[], free: None, depth: &shape[0] },
        }
    }

    /// The matrices, the free axis and the depth.
    fn sizes(&self) -> Option<[usize; 3]> {
        Some([
            Dim::product(self.batch).size()?,
            self.free.map_or(Some(1), Dim::size)?,
            self.depth.size()?,
        ])
    }
}

impl MatMul {
    pub const PLAIN: Self =
        Self { transposed: [false; 2], alpha: 1.0, beta: 1.0, activation: Activation::Identity };

    pub fn with_unit_beta(&self) -> Self {
        Self { beta: 1.0, ..self.clone() }
    }

    pub fn with_activation(&self, activation: Activation) -> Self {
        Self { activation, ..self.clone() }
    }

    fn stacks<'a>(&self, inputs: &'a Operands) -> [Stack<'a>; 2] {
        let [a, b] = self.transposed;
        [Stack::new(&inputs[0].shape, !a), Stack::new(&inputs[WEIGHTS].shape, b)]
    }

    pub(crate) fn product_shape(&self, inputs: Operands) -> Result<Vec<Dim>> {
        let (a, b) = (&inputs[0], &inputs[WEIGHTS]);
        let ranked = a.rank() > 0 && b.rank() > 0;
        ensure!(ranked, InvalidModel, "{a} and {b} do not have the ranks of a product");
        let [left, right] = self.stacks(&inputs);
        ensure!(
            !left.depth.conflicts_with(right.depth),
            InvalidModel,
            "the inner sizes of {a} and {b} differ"
        );
        let mut shape = broadcast(left.batch, right.batch)?;
        shape.extend(left.free.into_iter().chain(right.free).cloned());
        Ok(shape)
    }

    pub fn geometry(&self, site: &Site) -> MatMulGeometry {
        let (size, batch) = product_size(self.stacks(&site.inputs));
        let transpose = self.transposed[0].then(|| {
            let [lefts, rows, depth] = self.stacks(&site.inputs)[0].sizes().expect("concrete");
            Walk::new(&[lefts, rows, depth], [&[rows * depth, 1, rows]])
        });
        MatMulGeometry {
            size,
            batch,
            transpose,
            spread: spread_bias(site, self.beta, size.columns),
        }
    }
}

impl Op for MatMul {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let shape = self.product_shape(inputs)?;
        inputs.get(BIAS).map_or(Ok(()), |bias| expect_broadcast_to(bias, &shape))?;
        inputs
            .get(RESIDUAL)
            .map_or(Ok(()), |residual| expect_shape("residual", residual, &shape))?;
        Ok(vec![Fact::new(DType::F32, shape)])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let MatMulGeometry { size, batch, transpose, spread } = self.geometry(site);
        let MatrixProduct { matrices, rows, depth, columns } = size;
        let packing =
            self.packing(WEIGHTS, site.inputs, without_shortcuts(host)).expect("concrete");
        let weights = Weights::new(site, host, packing);
        let left_count = site.inputs[0].count().expect("concrete");
        let bf16 = packing.is_bf16().then(|| Bf16Product::matrices(size, left_count));
        let strassen = Strassen::for_matrices(&size).filter(|_| allows_strassen(site));
        let own_len = match (&bf16, strassen) {
            (Some(bf16), _) => bf16.scratch_len(host.isa),
            (_, Some(strassen)) => strassen.scratch_len(host.isa, host.threads),
            _ => 0,
        };
        // One row uses each weight once, so packing them first would only add to the traffic.
        let in_place = rows == 1 && site.packed.is_none() && bf16.is_none();
        let weights_len = if in_place { 0 } else { weights.scratch };
        let left_len = if transpose.is_some() { left_count } else { 0 };
        let spread_len = if spread.is_some() { matrices * rows * columns } else { 0 };
        let Self { alpha: scale, beta, activation, transposed } = *self;

        let kernel = Kernel::new(move |call| {
            let (for_weights, rest) = elements_mut::<f32>(call.scratch).split_at_mut(weights_len);
            let (own, rest) = rest.split_at_mut(own_len);
            let (for_left, for_bias) = rest.split_at_mut(left_len);
            let mut left = call.inputs.get(0);
            if let Some(walk) = &transpose {
                walk.copy(
                    call.cpu,
                    size_of::<f32>(),
                    call.inputs.get(0),
                    bytemuck::cast_slice_mut(for_left),
                );
                left = for_left;
            }
            let (mut bias, mut residual) =
                (call.inputs.optional(BIAS), call.inputs.optional(RESIDUAL));
            if let Some(walk) = &spread {
                let terms = (call.inputs.get::<f32>(BIAS), residual.unwrap_or(&[0.0]));
                // With a beta of zero, not even a NaN in the bias counts.
                let add =
                    |bias, residual| if beta == 0.0 { residual } else { beta * bias + residual };
                walk.combine(call.cpu, terms, for_bias, add);
                (bias, residual) = (None, Some(&*for_bias));
            }
            let residual = residual.map(|data| Matrix { data, stride: columns });
            let epilogue = Epilogue { scale, bias, residual, activation };
            let (pairing, output) =
                (|matrix| batch.pair(matrix), elements_mut::<f32>(call.outputs[0]));
            // A `LiveProduct` runs this kernel on fewer rows, by giving it shorter slices.
            let size = MatrixProduct { rows: rows.min(output.len() / columns), ..size };
            if in_place {
                let operands = ([left, call.inputs.get(WEIGHTS)], transposed[1]);
                return size.run_unpacked(call.cpu, operands, &pairing, &epilogue, output);
            }
            let inputs = [left, weights.packed(call.cpu, call.inputs, for_weights)];
            let shortened = bf16.as_ref().filter(|_| size.rows < rows);
            let shortened = shortened.map(|bf16| bf16.first_rows(size.rows));
            let (cpu, bf16) = (call.cpu, shortened.as_ref().or(bf16.as_ref()));
            let strassen = strassen.and(Strassen::for_matrices(&size));
            let shortcut = if strassen.is_some() { Shortcut::Strassen } else { Shortcut::None };
            cpu.checked(
                (Factor::Rows(left), shortcut),
                &epilogue,
                output,
                |epilogue, output| match (bf16, strassen) {
                    (Some(bf16), _) => bf16.run(cpu, inputs, &pairing, epilogue, [own, output]),
                    (_, Some(strassen)) => strassen.multiply(cpu, inputs, epilogue, [own, output]),
                    _ => size.run(cpu, inputs, &pairing, epilogue, output),
                },
            );
        });
        kernel
            .with_scratch(weights_len.saturating_add(own_len + left_len + spread_len))
            .with_products(matrices * rows * columns, depth)
    }

    fn operand(&self, index: usize) -> Operand {
        if index == WEIGHTS { Operand::Weights } else { Operand::Data }
    }

    fn packing(&self, _: usize, inputs: Operands, arithmetic: Arithmetic) -> Option<Packing> {
        let [matrices, columns, depth] = self.stacks(&inputs)[1].sizes()?;
        let transposed = self.transposed[1];
        let bf16 = Bf16Product::matrix_packing(matrices, depth, columns, transposed);
        let plain = Packing::matrices(matrices, depth, columns, transposed);
        let surveyed = Strassen::packing(plain).filter(|_| arithmetic.strassen);
        bf16.filter(|_| arithmetic.bf16).or(surveyed).or(Some(plain))
    }
}

pub struct MatMulGeometry {
    pub size: MatrixProduct,
    pub batch: Batch,
    /// The copy that makes a transposed left operand row-major.
    pub transpose: Option<Walk<1>>,
    /// For a bias that is not simply one value per column: the walk that adds it to the residual.
    pub spread: Option<Walk<2>>,
}

/// Which matrix of each operand goes into each product.
#[derive(Default)]
pub struct Batch {
    pub shape: Vec<usize>,
    pub strides: [Vec<usize>; 2],
}

impl Batch {
    pub fn pair(&self, product: usize) -> [usize; 2] {
        self.strides.each_ref().map(|strides| offset(product, &self.shape, strides))
    }
}

fn product_size([left, right]: [Stack; 2]) -> (MatrixProduct, Batch) {
    let [lefts, rows, depth] = left.sizes().expect("concrete");
    let [rights, columns, _] = right.sizes().expect("concrete");
    if rights == 1 {
        return (
            MatrixProduct { matrices: 1, rows: lefts * rows, depth, columns },
            Batch::default(),
        );
    }
    let sizes = |dims: &[Dim]| Vec::from_iter(dims.iter().filter_map(Dim::size));
    let shape = sizes(&broadcast(left.batch, right.batch).expect("inferred"));
    let strides = [left, right].map(|stack| broadcast_strides(&sizes(stack.batch), shape.len()));
    (
        MatrixProduct { matrices: shape.iter().product(), rows, depth, columns },
        Batch { shape, strides },
    )
}

fn spread_bias(site: &Site, beta: f32, columns: usize) -> Option<Walk<2>> {
    let bias = site.inputs.get(BIAS)?;
    if beta == 1.0 && bias.count() == Some(columns) && bias.sizes().last() == Some(&columns) {
        return None;
    }
    let shape = site.outputs[0].sizes();
    let residual =
        site.inputs.get(RESIDUAL).map_or_else(|| vec![0; shape.len()], |_| strides(&shape));
    Some(Walk::new(&shape, [&site.broadcast_strides(BIAS), &residual]))
}

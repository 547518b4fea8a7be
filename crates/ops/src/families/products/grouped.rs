//! GroupedMatMul: each token times the matrices of the experts that were chosen for it.

use despina_kernels::{Arithmetic, Epilogue, MatrixProduct, Packing};
use despina_tensor::{DType, Result, bail, ensure};

use super::plain::run_plain;
use super::weights::{WEIGHTS, Weights};
use crate::fact::expect_shape;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

const GROUPS: usize = 2;

pub(super) fn read(attributes: &mut Attributes) -> Result<Form> {
    let transposed = attributes.flag("transB", false)?;
    expanded(move |g, inputs| {
        g.in_f32(inputs, |inputs| {
            let [tokens, mut weights, groups] = [0, 1, 2].map(|at| inputs[at].expect("mandatory"));
            let integers = matches!(g.dtype(groups), DType::I32 | DType::I64);
            ensure!(integers, InvalidModel, "group_indices cannot be {}", g.fact(groups));
            let (groups, packs) = (g.cast(groups, DType::I64)?, g.dtype(tokens) == DType::F32);
            if transposed && !packs {
                weights = g.transpose(weights, &[0, 2, 1])?;
            }
            let op = Grouped { transposed: transposed && packs };
            let operands = [Some(tokens), Some(weights), Some(groups), inputs[3]];
            let product = g.apply("GroupedMatMul", op, &operands)?[0];
            let Some(bias) = inputs[3] else { return Ok(vec![product]) };
            Ok(vec![g.op("Add", [product, g.op("Gather", [bias, groups])?])?])
        })
    })
}

/// It checks the shape of the bias, and does not add it.
#[derive(Debug)]
struct Grouped {
    transposed: bool,
}

impl Grouped {
    /// The groups, the depth and the columns.
    fn axes<T: Clone>(&self, weights: &[T]) -> [T; 3] {
        if self.transposed { [0, 2, 1] } else { [0, 1, 2] }.map(|axis| weights[axis].clone())
    }
}

impl Op for Grouped {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (tokens, weights, chosen) = (&inputs[0], &inputs[WEIGHTS], &inputs[GROUPS]);
        tokens.expect_type(&[DType::F32, DType::F64])?;
        tokens.expect_same_type(weights)?;
        let ranked = weights.rank() == 3 && chosen.rank() == 2;
        ensure!(ranked, InvalidModel, "{weights} and {chosen} must have three axes and two");
        let [groups, depth, columns] = self.axes(&weights.shape);
        expect_shape("input", tokens, &[chosen.shape[0].clone(), depth])?;
        if let Some(bias) = inputs.get(3) {
            expect_shape("bias", bias, &[groups, columns.clone()])?;
        }
        Ok(vec![Fact::new(tokens.dtype, [&chosen.shape[..], &[columns]].concat())])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let [groups, depth, columns] = self.axes(&site.inputs[WEIGHTS].sizes());
        let (dtype, chosen) = (site.inputs[0].dtype, site.inputs[GROUPS].sizes());
        let (count, each) = (chosen[0] * chosen[1], chosen[1]);
        let weights = self
            .packing(WEIGHTS, site.inputs, host.arithmetic)
            .map(|form| Weights::new(site, host, form));
        // The order of the choices, then their tokens and their products in that order.
        let floats = count.saturating_mul(2 + depth + columns);
        let scratch = weights.map_or(0, |weights| weights.scratch.saturating_add(floats));

        let kernel = Kernel::fallible(move |call| {
            let chosen = call.inputs.get::<i64>(GROUPS);
            if let Some(group) = chosen.iter().find(|group| !(0..groups as i64).contains(group)) {
                bail!(InvalidInput, "there is no group {group} among {groups}");
            }
            let Some(weights) = weights else {
                let size = MatrixProduct { matrices: count, rows: 1, depth, columns };
                run_plain(&size, dtype, call, &|at| [at / each, chosen[at] as usize]);
                return Ok(());
            };
            let (order, rest) = call.scratch.split_at_mut(count * size_of::<u64>());
            let (order, rest) = (elements_mut::<u64>(order), elements_mut::<f32>(rest));
            let (for_tokens, rest) = rest.split_at_mut(count * depth);
            let (for_products, for_weights) = rest.split_at_mut(count * columns);
            let packed = weights.packed(call.cpu, call.inputs, for_weights);
            let (tokens, output) = (call.inputs.get::<f32>(0), &mut *call.outputs[0]);
            (0..).zip(&mut *order).for_each(|(choice, place)| *place = choice);
            order.sort_unstable_by_key(|&choice| (chosen[choice as usize], choice));
            // Each group's weights are read once, for all its tokens.
            for choices in order.chunk_by(|&a, &b| chosen[a as usize] == chosen[b as usize]) {
                for (row, &choice) in choices.iter().enumerate() {
                    let token = &tokens[choice as usize / each * depth..][..depth];
                    for_tokens[row * depth..][..depth].copy_from_slice(token);
                }
                let size = MatrixProduct { matrices: 1, rows: choices.len(), depth, columns };
                let products = &mut for_products[..size.rows * columns];
                let pairing = |_| [0, chosen[choices[0] as usize] as usize];
                size.run(call.cpu, [for_tokens, packed], &pairing, &Epilogue::default(), products);
                for (&choice, row) in choices.iter().zip(products.chunks_exact(columns)) {
                    let output = &mut elements_mut::<f32>(output)[choice as usize * columns..];
                    output[..columns].copy_from_slice(row);
                }
            }
            Ok(())
        });
        kernel.with_scratch(scratch).with_products(count * columns, depth)
    }

    fn operand(&self, index: usize) -> Operand {
        [Operand::Data, Operand::Weights, Operand::Data, Operand::Measured][index]
    }

    fn packing(&self, _: usize, inputs: Operands, _: Arithmetic) -> Option<Packing> {
        let [groups, depth, columns] = self.axes(&inputs[WEIGHTS].known_sizes()?);
        let packing = Packing::matrices(groups, depth, columns, self.transposed);
        (inputs[WEIGHTS].dtype == DType::F32).then_some(packing)
    }
}

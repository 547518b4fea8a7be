//! The part of a recurrent operator that goes step by step.

use despina_kernels::{Arithmetic, Cell, GateFunction, Packing, Recurrence, RecurrenceInputs};
use despina_tensor::{DType, Dim, Result, bail, ensure};

use crate::fact::expect_shape;
use crate::families::products::weights::{BIAS, WEIGHTS, Weights};
use crate::{Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

const LENGTHS: usize = 3;
const HIDDEN: usize = 4;
const CELL: usize = 5;
const PEEPHOLES: usize = 6;

/// Its inputs are ONNX's, with the product of `X` and `W` in the place of those two.
#[derive(Debug)]
pub(super) struct Layer {
    pub cell: Cell,
    pub hidden: Option<i64>,
    /// Whether each direction runs backwards, and its functions.
    pub directions: Vec<(bool, [GateFunction; 3])>,
    pub clip: Option<f32>,
    pub batch_first: bool,
}

impl Layer {
    fn outputs(&self) -> usize {
        if matches!(self.cell, Cell::Lstm { .. }) { 3 } else { 2 }
    }

    fn steps_and_batch<'a>(&self, input: &'a Fact) -> [&'a Dim; 2] {
        [self.batch_first, !self.batch_first].map(|axis| &input.shape[usize::from(axis)])
    }
}

impl Op for Layer {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (input, weights) = (&inputs[0], &inputs[WEIGHTS]);
        input.expect_type(&[DType::F32])?;
        ensure!(input.rank() == 3, InvalidModel, "X must have three axes");
        ensure!(weights.rank() == 3, InvalidModel, "R must have three axes, and is {weights}");
        let [steps, batch] = self.steps_and_batch(input);
        let count = &Dim::of(self.directions.len());
        let hidden = &self.hidden.map_or_else(|| weights.shape[2].clone(), Dim::from);
        let gates = &(hidden * self.cell.gates() as i64);
        let (all, last) = match self.batch_first {
            false => ([steps, count, batch, hidden], [count, batch, hidden]),
            true => ([batch, steps, count, hidden], [batch, count, hidden]),
        };
        let expected: [(_, _, &[&Dim]); _] = [
            (WEIGHTS, "input R", &[count, gates, hidden]),
            (BIAS, "input B", &[count, &(gates * 2)]),
            (LENGTHS, "input sequence_lens", &[batch]),
            (HIDDEN, "input initial_h", &last),
            (CELL, "input initial_c", &last),
            (PEEPHOLES, "input P", &[count, &(hidden * 3)]),
        ];
        let owned = |shape: &[&Dim]| Vec::from_iter(shape.iter().copied().cloned());
        for (index, role, shape) in expected {
            let Some(fact) = inputs.get(index) else { continue };
            fact.expect_type(&[if index == LENGTHS { DType::I32 } else { DType::F32 }])?;
            expect_shape(role, fact, &owned(shape))?;
        }
        let fits = !input.shape[2].conflicts_with(&(count * gates));
        ensure!(fits, InvalidModel, "W must have {gates} rows for each of {count} directions");
        let shapes = [&all[..], &last, &last].into_iter().take(self.outputs());
        Ok(shapes.map(|shape| Fact::new(DType::F32, owned(shape))).collect())
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::F32; self.outputs()]
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let [steps, batch] =
            self.steps_and_batch(&site.inputs[0]).map(|dim| dim.size().expect("concrete"));
        let Self { cell, clip, batch_first, .. } = *self;
        let (hidden, directions) = (site.inputs[WEIGHTS].sizes()[2], self.directions.clone());
        let weights = Weights::new(site, host, cell.packing(directions.len(), hidden));
        let layer = Recurrence { cell, steps, batch, hidden, directions, clip, batch_first };
        let scratch = layer.scratch_len().saturating_add(weights.scratch);

        let kernel = Kernel::fallible(move |call| {
            let lengths = call.inputs.optional::<i32>(LENGTHS);
            let outside = |length: &&i32| !usize::try_from(**length).is_ok_and(|own| own <= steps);
            if let Some(length) = lengths.into_iter().flatten().find(outside) {
                bail!(InvalidInput, "a sequence's length is {length}, not from 0 to {steps}");
            }
            let (for_weights, scratch) = elements_mut(call.scratch).split_at_mut(weights.scratch);
            let inputs = RecurrenceInputs {
                projected: call.inputs.get(0),
                packed: weights.packed(call.cpu, call.inputs, for_weights),
                biases: call.inputs.optional(BIAS),
                lengths,
                initial: [HIDDEN, CELL].map(|index| call.inputs.optional(index)),
                peepholes: call.inputs.optional(PEEPHOLES),
            };
            let mut outputs = call.outputs.iter_mut().map(|bytes| elements_mut(bytes));
            let [all, hidden, cell] = [(); 3].map(|_| outputs.next().unwrap_or_default());
            layer.run(call.cpu, &inputs, scratch, all, [hidden, cell]);
            Ok(())
        });
        kernel.with_scratch(scratch).with_products(site.inputs[0].count().unwrap_or(0), hidden)
    }

    fn operand(&self, index: usize) -> Operand {
        if index == WEIGHTS { Operand::Weights } else { Operand::Data }
    }

    fn packing(&self, _: usize, inputs: Operands, _: Arithmetic) -> Option<Packing> {
        Some(self.cell.packing(self.directions.len(), inputs[WEIGHTS].shape[2].size()?))
    }
}

//! Elementwise operators from bytes to bytes, which only fusion makes.

use despina_kernels::{Activation, Combination, Walk, combine_quantized};
use despina_tensor::{DType, Result};

use super::product::quantized;
use crate::fact::broadcast;
use crate::{Fact, Host, Kernel, Layouts, Op, Operands, Site};

/// Its inputs are one scale and zero point for the output, and then each operand with its own.
#[derive(Debug)]
pub struct QuantizedElementwise {
    /// Of two operands.
    pub combination: Option<Combination>,
    pub activation: Activation,
    pub output: DType,
}

const OPERANDS: [usize; 2] = [2, 5];

impl Op for QuantizedElementwise {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let mut operands = OPERANDS.iter().filter_map(|&at| inputs.get(at));
        let shape = operands.try_fold(Vec::new(), |shape, fact| broadcast(&shape, &fact.shape))?;
        Ok(vec![Fact::new(self.output, shape)])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![self.output]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let shape = site.stored_order(&site.outputs[0].sizes());
        let len = shape.iter().product();
        // An operand that is not laid out like the output is first copied so that it is.
        let operands = OPERANDS.map(|at| {
            let fact = site.inputs.get(at)?;
            let dense = fact.count() == Some(len) && site.input_layouts[at] == site.output_layout;
            let walk = (!dense || fact.rank() != shape.len())
                .then(|| Walk::new(&shape, [&site.broadcast_strides(at)]));
            Some((at, fact.dtype, walk))
        });
        let copies = operands.iter().flatten().filter(|operand| operand.2.is_some()).count();
        let Self { combination, activation, output } = *self;
        let kernel = Kernel::new(move |call| {
            let mut copies = call.scratch.chunks_exact_mut(len);
            let [first, second] = operands.each_ref().map(|operand| {
                let (at, dtype, walk) = operand.as_ref()?;
                let mut bytes = call.inputs.get(*at);
                if let Some(walk) = walk {
                    let copy = copies.next().expect("scratch for each copy");
                    walk.copy(call.cpu, 1, bytes, copy);
                    bytes = copy;
                }
                Some(quantized(call.inputs, at + 1, *dtype, bytes))
            });
            let (first, second) = (first.expect("an operand"), combination.zip(second));
            let grid = quantized(call.inputs, 0, output, &[]).grid(0);
            combine_quantized(call.cpu, first, second, activation, grid, call.outputs[0]);
        });
        kernel.with_scratch_bytes(len.saturating_mul(copies))
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

//! Matrix products of `float64` and of integers.

use despina_kernels::{MatrixProduct, PlainOperands};
use despina_tensor::{DType, Result};

use super::{MatMul, MatMulGeometry};
use crate::{Call, Fact, Host, Kernel, Op, Operands, Site, elements_mut};

/// It has no epilogue, and no fusion takes it for a [`MatMul`].
#[derive(Debug)]
pub(super) struct PlainMatMul;

impl PlainMatMul {
    pub const TYPES: &[DType] = &[DType::F64, DType::I32, DType::I64, DType::U32, DType::U64];
}

impl Op for PlainMatMul {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(Self::TYPES)?;
        inputs[0].expect_same_type(&inputs[1])?;
        Ok(vec![Fact::new(inputs[0].dtype, MatMul::PLAIN.product_shape(inputs)?)])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let MatMulGeometry { size, batch, .. } = MatMul::PLAIN.geometry(site);
        let dtype = site.inputs[0].dtype;
        let kernel = Kernel::new(move |call| run_plain(&size, dtype, call, &|at| batch.pair(at)));
        kernel.with_products(size.matrices * size.rows * size.columns, size.depth)
    }
}

/// Multiplies the matrices of inputs 0 and 1 that `pairing` names.
pub(super) fn run_plain(
    size: &MatrixProduct,
    dtype: DType,
    call: Call,
    pairing: &(dyn Fn(usize) -> [usize; 2] + Sync),
) {
    let (inputs, output) = (call.inputs, &mut *call.outputs[0]);
    let operands = match dtype {
        DType::F64 => PlainOperands::F64([inputs.get(0), inputs.get(1)], elements_mut(output)),
        DType::I32 | DType::U32 => {
            PlainOperands::U32([inputs.get(0), inputs.get(1)], elements_mut(output))
        }
        _ => PlainOperands::U64([inputs.get(0), inputs.get(1)], elements_mut(output)),
    };
    size.run_plain(call.cpu, operands, pairing);
}

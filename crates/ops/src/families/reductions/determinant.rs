//! Determinants, which are taken in `float64`.

use despina_kernels::determinants;
use despina_tensor::{DType, Result, ensure};

use super::widen::{self, apply_as};
use crate::registry::{Form, expanded};
use crate::{Fact, Host, Kernel, Op, Operands, Site, elements_mut};

#[derive(Debug)]
struct Determinant;

pub(super) fn form() -> Result<Form> {
    expanded(|g, inputs| {
        widen::real(g.dtype(inputs[0].expect("mandatory")))?;
        apply_as(g, DType::F64, ("Det", Determinant), inputs)
    })
}

impl Op for Determinant {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let x = &inputs[0];
        let square = matches!(&x.shape[..], [.., rows, columns] if !rows.conflicts_with(columns));
        ensure!(square, InvalidModel, "{x} does not hold square matrices");
        Ok(vec![Fact::new(x.dtype, x.shape[..x.rank() - 2].to_vec())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let x = &site.inputs[0];
        let (size, count) = (x.sizes()[x.rank() - 1], x.count().expect("concrete"));
        let kernel = Kernel::new(move |call| {
            let matrices = &mut elements_mut(call.scratch)[..count];
            matrices.copy_from_slice(call.inputs.get(0));
            determinants(call.cpu, size, matrices, elements_mut(call.outputs[0]));
        });
        kernel.with_scratch_bytes(count * size_of::<f64>())
    }
}

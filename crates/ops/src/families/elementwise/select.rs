//! The choice between two tensors, element by element.

use despina_kernels::select;
use despina_tensor::{DType, Result, ensure};

use super::binary::broadcast_of;
use super::symbolic;
use crate::fact::broadcast;
use crate::{Fact, Host, Kernel, Layouts, Op, Operands, Site};

#[derive(Debug, PartialEq)]
pub struct Where;

impl Op for Where {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (condition, a, b) = (&inputs[0], &inputs[1], &inputs[2]);
        ensure!(
            condition.dtype == DType::Bool,
            InvalidModel,
            "the condition must hold booleans, not {condition}"
        );
        a.expect_same_type(b)?;
        let shape = broadcast(&condition.shape, &broadcast(&a.shape, &b.shape)?)?;
        Ok(vec![symbolic::selected(condition, a, b, Fact::new(a.dtype, shape))?])
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        Vec::from_iter(inputs[1])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (broadcast, element) = (broadcast_of(site), site.outputs[0].dtype.size());
        Kernel::new(move |call| {
            let inputs = [0, 1, 2].map(|index| call.inputs.get(index));
            select(call.cpu, &broadcast, element, inputs, call.outputs[0]);
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

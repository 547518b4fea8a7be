//! Rearrangements of axes that no standard operator can make without arithmetic on shapes.

use despina_kernels::Walk;
use despina_tensor::shape::strides;
use despina_tensor::{Dim, Result, ensure};

use crate::{Fact, Host, Kernel, Op, Operand, Operands, Site};

/// An input, and one of its axes.
pub(super) type Axis = (usize, usize);

/// A view of input 0. The others only lend their sizes.
#[derive(Debug)]
pub(super) struct Regroup {
    /// Each size of the output is the product of some axes'.
    pub sizes: Vec<Vec<Axis>>,
    /// Axes that must have the same size.
    pub matched: Vec<[Axis; 2]>,
}

impl Op for Regroup {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let size = |&(input, axis): &Axis| &inputs.get(input).expect("present").shape[axis];
        self.matched.iter().try_for_each(|[a, b]| expect_equal(size(a), size(b)))?;
        let shape = self.sizes.iter().map(|axes| Dim::product(axes.iter().map(size)));
        Ok(vec![Fact::new(inputs[0].dtype, shape.collect())])
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        Kernel::new(|call| call.outputs[0].copy_from_slice(call.inputs.get(0)))
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Measured }
    }

    fn is_view(&self) -> bool {
        true
    }
}

/// Each axis of the output runs along the listed axes of the input at once.
#[derive(Debug)]
pub(super) struct Diagonal(pub Vec<Vec<usize>>);

impl Op for Diagonal {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let shape = &inputs[0].shape;
        for axes in &self.0 {
            axes.iter().try_for_each(|&axis| expect_equal(&shape[axes[0]], &shape[axis]))?;
        }
        let shape = self.0.iter().map(|axes| shape[axes[0]].clone());
        Ok(vec![Fact::new(inputs[0].dtype, shape.collect())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (own, size) = (strides(&site.inputs[0].sizes()), site.inputs[0].dtype.size());
        let stride = |axes: &Vec<usize>| axes.iter().map(|&axis| own[axis]).sum::<usize>();
        let strides = Vec::from_iter(self.0.iter().map(stride));
        let walk = Walk::new(&site.outputs[0].sizes(), [&strides]);
        Kernel::new(move |call| walk.copy(call.cpu, size, call.inputs.get(0), call.outputs[0]))
    }
}

fn expect_equal(a: &Dim, b: &Dim) -> Result<()> {
    ensure!(!a.conflicts_with(b), InvalidModel, "axes of one label have the sizes {a} and {b}");
    Ok(())
}

//! Changes to the order of a tensor's elements.

use despina_kernels::Walk;
use despina_tensor::{Result, ensure};

use crate::fact::mark_axes;
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site};

#[derive(Debug)]
pub struct Transpose {
    perm: Option<Vec<i64>>,
}

impl Transpose {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self { perm: attributes.ints("perm")? })
    }

    /// The input's axis for each of the output's.
    pub fn order(&self, rank: usize) -> Vec<usize> {
        match &self.perm {
            Some(perm) => perm.iter().map(|&axis| axis.rem_euclid(rank as i64) as usize).collect(),
            None => (0..rank).rev().collect(),
        }
    }

    pub fn walk(&self, site: &Site) -> Walk<1> {
        let strides = site.input_layouts[0].strides(&site.inputs[0].sizes());
        let strides =
            Vec::from_iter(self.order(strides.len()).into_iter().map(|axis| strides[axis]));
        Walk::new(&site.outputs[0].sizes(), [&strides])
    }
}

impl Op for Transpose {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        if let Some(perm) = &self.perm {
            ensure!(perm.len() == input.rank(), InvalidModel, "perm {perm:?} does not fit {input}");
            mark_axes(perm, input.rank())?;
        }
        let shape = self.order(input.rank()).into_iter().map(|axis| input.shape[axis].clone());
        Ok(vec![Fact::new(input.dtype, shape.collect())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        copy(site, self.walk(site))
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Moved
    }

    fn layouts(&self) -> Layouts {
        Layouts::AnyToPlain
    }
}

/// Stores the same tensor in the layout that its site asks for.
#[derive(Debug)]
pub struct Relayout;

impl Relayout {
    pub fn walk(site: &Site) -> Walk<1> {
        Walk::new(&site.stored_order(&site.outputs[0].sizes()), [&site.broadcast_strides(0)])
    }
}

impl Op for Relayout {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        copy(site, Self::walk(site))
    }
}

/// Fills the output from input 0.
pub(super) fn copy(site: &Site, walk: Walk<1>) -> Kernel {
    let size = site.inputs[0].dtype.size();
    Kernel::new(move |call| walk.copy(call.cpu, size, call.inputs.get(0), call.outputs[0]))
}

//! Tensors whose values are settled by the plan.

use despina_tensor::{DType, Dim, Result};

use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site};

#[derive(Debug)]
pub struct Shape {
    start: i64,
    end: i64,
}

impl Shape {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self {
            start: attributes.int("start")?.unwrap_or(0),
            end: attributes.int("end")?.unwrap_or(i64::MAX),
        })
    }
}

impl Op for Shape {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let rank = inputs[0].rank() as i64;
        let [start, end] = [self.start, self.end]
            .map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
        let dims = inputs[0].shape[start..end.max(start)].to_vec();
        Ok(vec![Fact::sized(DType::I64, &[dims.len()]).holding(dims)?])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        write_value(site)
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Measured
    }
}

#[derive(Debug)]
pub(super) struct Size;

impl Op for Size {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::sized(DType::I64, &[]).holding(vec![Dim::product(&inputs[0].shape)])?])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        write_value(site)
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Measured
    }
}

/// Puts symbolic integers in memory, for a kernel that reads them as data.
#[derive(Debug)]
pub struct Materialize;

impl Op for Materialize {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].clone()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        write_value(site)
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Planned
    }
}

fn write_value(site: &Site) -> Kernel {
    let value = site.outputs[0].tensor().expect("concrete sizes are constants").clone();
    Kernel::new(move |call| call.outputs[0].copy_from_slice(value.bytes()))
}

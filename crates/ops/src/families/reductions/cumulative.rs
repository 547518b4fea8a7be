//! Running sums and products.

use despina_kernels::{Accumulation, Lanes, Scan};
use despina_tensor::Result;

use super::single;
use super::widen::{self, WIDE, apply_as};
use crate::fact::decided;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site};

/// Its inputs are the data and the axis.
#[derive(Debug)]
struct Cumulative(Scan);

pub(super) fn read(
    attributes: &mut Attributes,
    label: &'static str,
    accumulation: Accumulation,
) -> Result<Form> {
    let (exclusive, reverse) =
        (attributes.flag("exclusive", false)?, attributes.flag("reverse", false)?);
    expanded(move |g, inputs| {
        let wide = widen::for_arithmetic(g.dtype(inputs[0].expect("mandatory")))?;
        apply_as(g, wide, (label, Cumulative(Scan { accumulation, exclusive, reverse })), inputs)
    })
}

pub(super) fn log_sum_exp(attributes: &mut Attributes) -> Result<Form> {
    let axis = attributes.int("axis")?.unwrap_or(0);
    let scan = Scan { accumulation: Accumulation::LogSumExp, exclusive: false, reverse: false };
    expanded(move |g, inputs| {
        let real = widen::real(g.dtype(inputs[0].expect("mandatory")))?;
        apply_as(g, real, ("LogCumSumExp", Cumulative(scan)), &[inputs[0], Some(g.ints(&[axis])?)])
    })
}

fn axis(inputs: Operands) -> Result<usize> {
    inputs[0].axis(single("axis", inputs.ints(1, "axis")?.expect("mandatory"))?)
}

impl Op for Cumulative {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(WIDE)?;
        decided(axis(inputs))?;
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (scan, dtype) = (self.0, site.inputs[0].dtype);
        let lanes = Lanes::along(&site.inputs[0].sizes(), axis(site.inputs).expect("inferred"));
        Kernel::new(move |call| {
            scan.run(call.cpu, dtype, lanes, call.inputs.get(0), call.outputs[0])
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Planned }
    }
}

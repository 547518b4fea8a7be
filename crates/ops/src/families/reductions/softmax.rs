//! Softmax, LogSoftmax and Hardmax.

use despina_kernels::{Extreme, Lanes, log_softmax, softmax};
use despina_tensor::{DType, Result};

use super::widen::{self, apply_as};
use super::{axes_from, reduced};
use crate::builder::{Builder, Wire};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operands, Site, elements_mut};

#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    pub axis: i64,
    /// Before opset 13 it spans every axis from `axis` on.
    flattens: bool,
}

impl Softmax {
    fn along(attributes: &mut Attributes) -> Result<Self> {
        let flattens = attributes.opset < 13;
        Ok(Self { axis: attributes.int("axis")?.unwrap_or(-1), flattens })
    }

    pub(super) fn read(attributes: &mut Attributes, log: bool) -> Result<Form> {
        let op = Self::along(attributes)?;
        expanded(move |g, inputs| {
            let x = inputs[0].expect("mandatory");
            match (widen::real(g.dtype(x))?, log) {
                (DType::F64, _) => Ok(vec![op.spelled_out(g, x, log)?]),
                (real, false) => apply_as(g, real, ("Softmax", op), inputs),
                (real, true) => apply_as(g, real, ("LogSoftmax", LogSoftmax(op)), inputs),
            }
        })
    }

    fn spelled_out(self, g: &Builder, x: Wire, log: bool) -> Result<Wire> {
        let axes = if self.flattens { axes_from(g, x, self.axis)? } else { vec![self.axis] };
        let shifted = g.op("Sub", [x, reduced(g, "ReduceMax", x, &axes)?])?;
        if log {
            return g.op("Sub", [shifted, reduced(g, "ReduceLogSumExp", shifted, &axes)?]);
        }
        let weights = g.op("Exp", [shifted])?;
        g.op("Div", [weights, reduced(g, "ReduceSum", weights, &axes)?])
    }

    pub fn lanes(&self, site: &Site) -> Lanes {
        let axis = site.inputs[0].axis(self.axis).expect("inferred");
        let Lanes { len, stride } = Lanes::along(&site.inputs[0].sizes(), axis);
        if self.flattens { Lanes { len: len * stride, stride: 1 } } else { Lanes { len, stride } }
    }
}

impl Op for Softmax {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        inputs[0].axis(self.axis)?;
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let lanes = self.lanes(site);
        Kernel::new(move |call| {
            softmax(call.cpu, lanes, call.inputs.get(0), elements_mut(call.outputs[0]))
        })
    }
}

#[derive(Debug)]
struct LogSoftmax(Softmax);

impl Op for LogSoftmax {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        self.0.infer(inputs)
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let lanes = self.0.lanes(site);
        Kernel::new(move |call| {
            log_softmax(call.cpu, lanes, call.inputs.get(0), elements_mut(call.outputs[0]))
        })
    }
}

#[derive(Debug)]
pub(super) struct Hardmax(Softmax);

impl Hardmax {
    pub fn read(attributes: &mut Attributes) -> Result<Form> {
        let op = Self(Softmax::along(attributes)?);
        expanded(|g, inputs| {
            let real = widen::real(g.dtype(inputs[0].expect("mandatory")))?;
            apply_as(g, real, ("Hardmax", op), inputs)
        })
    }
}

impl Op for Hardmax {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(&[DType::F32, DType::F64])?;
        inputs[0].axis(self.0.axis)?;
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (lanes, dtype) = (self.0.lanes(site), site.inputs[0].dtype);
        let count = site.inputs[0].count().expect("concrete") / lanes.len;
        let kernel = Kernel::new(move |call| {
            let positions = &mut elements_mut(call.scratch)[..count];
            let first_largest = Extreme { largest: true, last: false };
            first_largest.find(call.cpu, dtype, lanes, call.inputs.get(0), positions);
            call.outputs[0].fill(0);
            for (lane, &position) in positions.iter().enumerate() {
                let at = lanes.start(lane) + position as usize * lanes.stride;
                match dtype {
                    DType::F32 => elements_mut(call.outputs[0])[at] = 1f32,
                    _ => elements_mut(call.outputs[0])[at] = 1f64,
                }
            }
        });
        kernel.with_scratch_bytes(count.saturating_mul(size_of::<i64>()))
    }
}

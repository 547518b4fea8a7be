//! Windows that are sums of cosines.

use std::f64::consts::TAU;

use despina_tensor::{DType, Result};

use super::{output_type, size};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

#[derive(Clone, Copy, Debug)]
pub(super) struct CosineWindow {
    /// Of the constant, and of the cosines with one and with two periods.
    weights: [f64; 3],
    periodic: bool,
}

impl CosineWindow {
    pub fn hann(attributes: &mut Attributes) -> Result<Form> {
        Self::read(attributes, "HannWindow", [0.5, -0.5, 0.0])
    }

    pub fn hamming(attributes: &mut Attributes) -> Result<Form> {
        let (mut alpha, mut beta) = (25.0 / 46.0, 21.0 / 46.0);
        if attributes.opset >= 29 {
            alpha = attributes.float("alpha")?.map_or(0.54, f64::from);
            beta = attributes.float("beta")?.map_or(0.46, f64::from);
        }
        Self::read(attributes, "HammingWindow", [alpha, -beta, 0.0])
    }

    pub fn blackman(attributes: &mut Attributes) -> Result<Form> {
        Self::read(attributes, "BlackmanWindow", [0.42, -0.5, 0.08])
    }

    fn read(attributes: &mut Attributes, label: &'static str, weights: [f64; 3]) -> Result<Form> {
        let op = Self { weights, periodic: attributes.flag("periodic", true)? };
        let dtype = output_type(attributes)?;
        expanded(move |g, inputs| Ok(vec![g.cast(g.apply(label, op, inputs)?[0], dtype)?]))
    }
}

impl Op for CosineWindow {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(DType::F64, Vec::from_iter(size(inputs, 0, "size", 0)?))])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::F64]
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let Self { weights: [constant, once, twice], periodic } = *self;
        Kernel::new(move |call| {
            let window = elements_mut::<f64>(call.outputs[0]);
            let step = TAU / (window.len() - usize::from(!periodic)) as f64;
            for (at, value) in window.iter_mut().enumerate() {
                let cos = (at as f64 * step).cos();
                *value = constant + once * cos + twice * (2.0 * cos * cos - 1.0);
            }
        })
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Planned
    }
}

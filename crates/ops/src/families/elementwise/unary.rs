//! Functions of one float.

use despina_kernels::{Activation, Function, activate, activate_f64};
use despina_tensor::{DType, Result, bail, ensure};

use super::FLOATS;
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site, elements_mut};

/// A function that can also go into the epilogue of a product.
#[derive(Debug, PartialEq)]
pub struct Unary(pub Activation);

impl Op for Unary {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(FLOATS)?;
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (activation, dtype) = (self.0, site.inputs[0].dtype);
        Kernel::new(move |call| {
            let (cpu, output) = (call.cpu, &mut *call.outputs[0]);
            match dtype {
                DType::F32 => activate(cpu, activation, call.inputs.get(0), elements_mut(output)),
                _ => activate_f64(cpu, activation, call.inputs.get(0), elements_mut(output)),
            }
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

impl Op for Function {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(FLOATS)?;
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (function, dtype) = (*self, site.inputs[0].dtype);
        Kernel::new(move |call| {
            let (cpu, output) = (call.cpu, &mut *call.outputs[0]);
            match dtype {
                DType::F32 => function.run(cpu, call.inputs.get(0), elements_mut(output)),
                _ => function.run_f64(cpu, call.inputs.get(0), elements_mut(output)),
            }
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

pub(super) const HARD_SWISH: Unary = Unary(Activation::HardSwish { slope: 1.0 / 6.0, offset: 0.5 });

fn alpha(attributes: &mut Attributes, default: f32) -> Result<f32> {
    Ok(attributes.float("alpha")?.unwrap_or(default))
}

pub(super) fn gelu(attributes: &mut Attributes) -> Result<Unary> {
    match attributes.text("approximate")?.as_deref() {
        None | Some("none") => Ok(Unary(Activation::Gelu)),
        Some("tanh") => Ok(Unary(Activation::GeluTanh)),
        Some(other) => bail!(InvalidModel, "approximate is {other:?}, not \"none\" or \"tanh\""),
    }
}

pub(super) fn swish(attributes: &mut Attributes, default: f32) -> Result<Unary> {
    Ok(Unary(Activation::Swish { slope: alpha(attributes, default)? }))
}

pub(super) fn leaky_relu(attributes: &mut Attributes) -> Result<Unary> {
    Ok(Unary(Activation::LeakyRelu { slope: alpha(attributes, 0.01)? }))
}

pub(super) fn hard_sigmoid(attributes: &mut Attributes) -> Result<Unary> {
    let offset = attributes.float("beta")?.unwrap_or(0.5);
    Ok(Unary(Activation::HardSigmoid { slope: alpha(attributes, 0.2)?, offset }))
}

pub(super) fn thresholded_relu(attributes: &mut Attributes) -> Result<Function> {
    Ok(Function::Thresholded(alpha(attributes, 1.0)?))
}

pub(super) fn elu(attributes: &mut Attributes) -> Result<Function> {
    Ok(Function::Elu { gain: 1.0, depth: alpha(attributes, 1.0)?, width: 1.0 })
}

pub(super) fn celu(attributes: &mut Attributes) -> Result<Function> {
    let alpha = alpha(attributes, 1.0)?;
    ensure!(alpha != 0.0, InvalidModel, "alpha must not be zero");
    Ok(Function::Elu { gain: 1.0, depth: alpha, width: alpha })
}

pub(super) fn selu(attributes: &mut Attributes) -> Result<Function> {
    let gain = attributes.float("gamma")?.unwrap_or(1.050701);
    Ok(Function::Elu { gain, depth: alpha(attributes, 1.6732632)?, width: 1.0 })
}

//! Functions of one element.

use despina_kernels::{Activation, activate};
use despina_tensor::{Result, bail};

use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site, elements_mut};

#[derive(Debug, PartialEq)]
pub struct Unary(pub Activation);

impl Unary {
    pub(crate) fn gelu(attributes: &mut Attributes) -> Result<Self> {
        match attributes.text("approximate")?.as_deref() {
            None | Some("none") => Ok(Self(Activation::Gelu)),
            Some("tanh") => Ok(Self(Activation::GeluTanh)),
            Some(other) => {
                bail!(InvalidModel, "approximate is {other:?}, not \"none\" or \"tanh\"")
            }
        }
    }
}

impl Op for Unary {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let activation = self.0;
        Kernel::new(move |call| {
            activate(call.cpu, activation, call.inputs.get(0), elements_mut(call.outputs[0]))
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

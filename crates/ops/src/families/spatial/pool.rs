//! Pooling over a sliding window.

use despina_kernels::{Window, max_pool};
use despina_tensor::Result;

use super::window::Sliding;
use crate::attributes::required;
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site, elements_mut};

#[derive(Debug)]
pub struct MaxPool {
    sliding: Sliding,
    kernel: Vec<i64>,
}

impl MaxPool {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        let mut sliding = Sliding::read(attributes)?;
        sliding.round_up = attributes.flag("ceil_mode", false)?;
        // It concerns the output of indices alone.
        attributes.int("storage_order")?;
        Ok(Self { kernel: required("kernel_shape", sliding.kernel.take())?, sliding })
    }

    pub fn window(&self, site: &Site) -> Window {
        self.sliding.window(&site.inputs[0], &self.kernel)
    }
}

impl Op for MaxPool {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let axes = self.sliding.axes(&inputs[0], &self.kernel)?.into_iter().map(|axis| axis.output);
        Ok(vec![Fact::new(
            inputs[0].dtype,
            inputs[0].shape[..2].iter().cloned().chain(axes).collect(),
        )])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let window = self.window(site);
        Kernel::new(move |call| {
            max_pool(call.cpu, &window, call.inputs.get(0), elements_mut(call.outputs[0]))
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::ChannelsLast
    }
}

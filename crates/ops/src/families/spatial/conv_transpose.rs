//! Transposed convolution.

use despina_kernels::{Arithmetic, Packing, TransposedConvolution};
use despina_tensor::{DType, Result, ensure};

use super::conv::read_groups;
use super::window::{Axis, Sliding, Spread, expect_volume, read_sizes, window_of};
use crate::fact::expect_shape;
use crate::families::products::weights::{BIAS, WEIGHTS, Weights};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site, elements_mut};

#[derive(Debug)]
pub struct ConvTranspose {
    sliding: Sliding,
    spread: Spread,
    groups: i64,
}

impl ConvTranspose {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        let extra = read_sizes(attributes, "output_padding", 0)?;
        let spread = Spread { extra, sizes: read_sizes(attributes, "output_shape", 0)? };
        let groups = read_groups(attributes, "group")?;
        Ok(Self { sliding: Sliding::read(attributes)?, spread, groups })
    }

    fn axes(&self, inputs: Operands) -> Result<Vec<Axis>> {
        let kernel = self.sliding.kernel_of(&inputs[WEIGHTS])?;
        expect_volume(kernel.len())?;
        self.sliding.spread_axes(&inputs[0], &kernel, &self.spread)
    }

    pub fn geometry(&self, site: &Site) -> TransposedConvolution {
        let window = window_of(&site.inputs[0], &self.axes(site.inputs).expect("inferred"));
        let (groups, filters) = (self.groups as usize, site.outputs[0].sizes()[1]);
        TransposedConvolution { window, groups, filters }
    }
}

impl Op for ConvTranspose {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let (input, weights, groups) = (&inputs[0], &inputs[WEIGHTS], self.groups);
        let axes = self.axes(inputs)?;
        let fits = !input.shape[1].conflicts_with(&weights.shape[0])
            && weights.shape[0].known().is_none_or(|channels| channels % groups == 0);
        ensure!(
            fits,
            InvalidModel,
            "weights {weights} in {groups} groups do not fit the channels of {input}"
        );
        let mut shape = vec![input.shape[0].clone(), &weights.shape[1] * groups];
        shape.extend(axes.into_iter().map(|axis| axis.output));
        inputs.get(BIAS).map_or(Ok(()), |bias| expect_shape("bias", bias, &shape[1..2]))?;
        Ok(vec![Fact::new(DType::F32, shape)])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let conv = self.geometry(site);
        let weights = Weights::new(site, host, conv.packing());
        let kernel = Kernel::new(move |call| {
            let (packed, terms) = elements_mut(call.scratch).split_at_mut(weights.scratch);
            let operands = [call.inputs.get(0), weights.packed(call.cpu, call.inputs, packed)];
            let (bias, output) = (call.inputs.optional(BIAS), elements_mut(call.outputs[0]));
            conv.run(call.cpu, operands, bias, terms, output);
        });
        kernel
            .with_scratch(weights.scratch.saturating_add(conv.scratch()))
            .with_products(conv.terms(), conv.window.channels / conv.groups)
    }

    fn operand(&self, index: usize) -> Operand {
        if index == WEIGHTS { Operand::Weights } else { Operand::Data }
    }

    fn packing(&self, _: usize, inputs: Operands, _: Arithmetic) -> Option<Packing> {
        let shape = inputs[WEIGHTS].known_sizes()?;
        let shape = [shape[0], shape[1], shape[2..].iter().product()];
        Some(TransposedConvolution::packing_of(self.groups as usize, shape))
    }

    fn layouts(&self) -> Layouts {
        Layouts::ChannelsLast
    }
}

//! Softmax, and layer and batch normalisation.

use despina_kernels::{Lanes, Walk, layer_norm, softmax};
use despina_tensor::{Dim, Result, ensure};

use crate::fact::{expect_broadcast_to, expect_shape};
use crate::{Attributes, Fact, Host, Inputs, Kernel, Layouts, Op, Operands, Site, elements_mut};

#[derive(Debug)]
pub struct Softmax {
    pub axis: i64,
    /// Before opset 13 it spans every axis from `axis` on.
    flattens: bool,
}

impl Softmax {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        let flattens = attributes.opset < 13;
        Ok(Self { axis: attributes.int("axis")?.unwrap_or(-1), flattens })
    }

    pub fn lanes(&self, site: &Site) -> Lanes {
        let (shape, axis) =
            (site.inputs[0].sizes(), site.inputs[0].axis(self.axis).expect("inferred"));
        let (len, stride) = (shape[axis], shape[axis + 1..].iter().product());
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

/// Its inputs are the data, a scale and a bias. After fusion both of those may be absent.
#[derive(Clone, Debug)]
pub struct LayerNorm {
    /// The first of the normalised axes.
    pub axis: i64,
    pub epsilon: f32,
}

impl LayerNorm {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        let stash_type = attributes.int("stash_type")?.unwrap_or(1);
        ensure!(stash_type == 1, Unsupported, "stash_type {stash_type} is not supported");
        Ok(Self {
            axis: attributes.int("axis")?.unwrap_or(-1),
            epsilon: attributes.float("epsilon")?.unwrap_or(1e-5),
        })
    }

    pub fn row_len(&self, site: &Site) -> usize {
        let axis = site.inputs[0].axis(self.axis).expect("inferred");
        site.inputs[0].sizes()[axis..].iter().product()
    }
}

impl Op for LayerNorm {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let row = &inputs[0].shape[inputs[0].axis(self.axis)?..];
        for affine in inputs.present().skip(1) {
            expect_broadcast_to(affine, &inputs[0].shape)?;
            let own = &affine.shape[affine.rank().saturating_sub(row.len())..];
            let per_element = [own, &affine.shape]
                .iter()
                .all(|dims| !Dim::product(*dims).conflicts_with(&Dim::product(row)));
            ensure!(
                per_element,
                Unsupported,
                "a scale or bias of {affine} must have the shape of the normalised axes"
            );
        }
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let row = (self.row_len(site), self.epsilon);
        Kernel::new(move |call| {
            let affine = [1, 2].map(|index| call.inputs.optional(index));
            layer_norm(call.cpu, row, call.inputs.get(0), affine, elements_mut(call.outputs[0]));
        })
    }
}

/// Its inputs are the data, and each channel's scale, bias, mean and variance.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    pub epsilon: f32,
}

/// What a batch normalisation does to one channel.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Affine {
    mean: f32,
    pub factor: f32,
    bias: f32,
}

impl Affine {
    pub fn apply(self, x: f32) -> f32 {
        (x - self.mean) * self.factor + self.bias
    }
}

impl BatchNorm {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        ensure!(
            !attributes.flag("training_mode", false)?,
            Unsupported,
            "training_mode is not supported"
        );
        ensure!(attributes.flag("spatial", true)?, Unsupported, "spatial = 0 is not supported");
        // It concerns training alone.
        attributes.float("momentum")?;
        Ok(Self { epsilon: attributes.float("epsilon")?.unwrap_or(1e-5) })
    }

    pub(crate) fn channels(self, inputs: Inputs) -> impl Iterator<Item = Affine> {
        let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|index| inputs.get::<f32>(index));
        (0..scale.len()).map(move |channel| {
            let factor = scale[channel] / (variance[channel] + self.epsilon).sqrt();
            Affine { mean: mean[channel], factor, bias: bias[channel] }
        })
    }

    /// Gives each element's position in the data, and its channel.
    pub fn walk(site: &Site) -> Walk<2> {
        let shape = site.outputs[0].sizes();
        let by_channel = Vec::from_iter((0..shape.len()).map(|axis| usize::from(axis == 1)));
        Walk::new(
            &site.stored_order(&shape),
            [&site.broadcast_strides(0), &site.stored_order(&by_channel)],
        )
    }
}

impl Op for BatchNorm {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let channels = [inputs[0].shape.get(1).cloned().unwrap_or(1.into())];
        for (role, fact) in
            ["scale", "bias", "mean", "variance"].into_iter().zip(inputs.present().skip(1))
        {
            expect_shape(role, fact, &channels)?;
        }
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (norm, walk) = (*self, Self::walk(site));
        let kernel = Kernel::new(move |call| {
            let channels = elements_mut::<Affine>(call.scratch);
            channels
                .iter_mut()
                .zip(norm.channels(call.inputs))
                .for_each(|(slot, affine)| *slot = affine);
            let output = elements_mut(call.outputs[0]);
            walk.combine(call.cpu, (call.inputs.get(0), channels), output, |x, affine| {
                affine.apply(x)
            });
        });
        kernel.with_scratch(site.inputs[1].sizes()[0] * (size_of::<Affine>() / size_of::<f32>()))
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

//! Batch normalisation.

use despina_kernels::{Lanes, scale_channels};
use despina_tensor::{DType, Layout, Result, ensure};

use super::moments::{Moments, deviation, per_channel};
use super::widen;
use crate::builder::{Builder, Wire};
use crate::fact::expect_shape;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Inputs, Kernel, Layouts, Op, Operands, Site, elements_mut};

/// Its inputs are the data, and each channel's scale, bias, mean and variance.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    pub epsilon: f32,
}

/// What a batch normalisation does to one channel.
#[derive(Clone, Copy)]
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
    pub(super) fn read(attributes: &mut Attributes) -> Result<Form> {
        let norm = Self { epsilon: attributes.float("epsilon")?.unwrap_or(1e-5) };
        let momentum = f64::from(attributes.float("momentum")?.unwrap_or(0.9));
        let spatial = attributes.flag("spatial", true)?;
        // Before the attribute existed, asking for the statistics meant training.
        let implied = attributes.opset < 14 && (1..3).any(|index| attributes.wants_output(index));
        let training = attributes.flag("training_mode", implied)?;
        ensure!(spatial || !training, Unsupported, "spatial = 0 is not supported in training");
        expanded(move |g, inputs| {
            let declared = Vec::from_iter(inputs.iter().flatten().map(|&wire| g.dtype(wire)));
            let real = widen::real(declared[0])?;
            let mut wires = [0, 1, 2, 3, 4].map(|index| inputs[index].expect("mandatory"));
            wires.iter_mut().try_for_each(|wire| g.cast(*wire, real).map(|cast| *wire = cast))?;
            let mut running = Vec::new();
            if training {
                for (index, current) in (3..).zip(batch_statistics(g, wires[0])?) {
                    let part = |wire, share| g.op("Mul", [wire, g.scalar(share, real)?]);
                    let parts = [part(wires[index], momentum)?, part(current, 1.0 - momentum)?];
                    running.push(g.cast(g.op("Add", parts)?, declared[index])?);
                    wires[index] = current;
                }
            }
            // Some exporters say `spatial = 0`, and still give one value for each channel.
            let by_channel = spatial || g.rank(wires[1])? == 1;
            let y = match real {
                DType::F32 if by_channel => {
                    g.apply("BatchNormalization", norm, &wires.map(Some))?[0]
                }
                _ => norm.spelled_out(g, wires, by_channel)?,
            };
            Ok([vec![g.cast(y, declared[0])?], running].concat())
        })
    }

    fn spelled_out(self, g: &Builder, mut wires: [Wire; 5], by_channel: bool) -> Result<Wire> {
        let x = wires[0];
        for wire in wires[1..].iter_mut().filter(|_| by_channel) {
            *wire = per_channel(g, *wire, x)?;
        }
        let [_, scale, bias, mean, variance] = wires;
        let factor = g.op("Div", [scale, deviation(g, variance, self.epsilon)?])?;
        g.op("Add", [g.op("Mul", [g.op("Sub", [x, mean])?, factor])?, bias])
    }

    pub(crate) fn channels(self, inputs: Inputs) -> impl Iterator<Item = Affine> {
        let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|index| inputs.get::<f32>(index));
        (0..scale.len()).map(move |channel| {
            let factor = scale[channel] / (variance[channel] + self.epsilon).sqrt();
            Affine { mean: mean[channel], factor, bias: bias[channel] }
        })
    }
}

/// The mean and the variance of each channel.
fn batch_statistics(g: &Builder, x: Wire) -> Result<[Wire; 2]> {
    let axes = Vec::from_iter((0..g.rank(x)? as i64).filter(|&axis| axis != 1));
    let Moments { mean, variance, .. } = Moments::of(g, x, &axes, true)?;
    let list = |wire| g.op("Reshape", [wire, g.ints(&[-1])?]);
    Ok([list(mean.expect("centred"))?, list(variance)?])
}

/// The channels of input 0, as they are stored. A list is one channel.
pub(super) fn channel_lanes(site: &Site) -> Lanes {
    match (&site.inputs[0].sizes()[..], site.input_layouts[0]) {
        (&[_, len, ..], Layout::ChannelsLast) => Lanes { len, stride: 1 },
        (shape @ [_, _, ..], _) => Lanes::along(shape, 1),
        (shape, _) => Lanes { len: 1, stride: shape.iter().product() },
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
        let (norm, lanes) = (*self, channel_lanes(site));
        let kernel = Kernel::new(move |call| {
            let factors = elements_mut(call.scratch);
            factors.iter_mut().zip(norm.channels(call.inputs)).for_each(|(f, a)| *f = a.factor);
            let affine = [call.inputs.get(3), factors, call.inputs.get(2)];
            scale_channels(
                call.cpu,
                lanes,
                call.inputs.get(0),
                affine,
                elements_mut(call.outputs[0]),
            );
        });
        kernel.with_scratch(lanes.len)
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

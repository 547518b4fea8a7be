//! Instance and group normalisation.

use despina_tensor::{DType, Layout, Result, ensure};

use super::moments::{Moments, per_channel};
use super::widen::{stash_type, stashed};
use crate::attributes::required;
use crate::builder::{Builder, Wire};
use crate::fact::expect_shape;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site, elements_mut};

/// Its inputs are the data, and a scale and a bias for each channel.
#[derive(Clone, Copy, Debug)]
pub struct GroupNorm {
    /// Without it, each channel is a group.
    pub groups: Option<usize>,
    pub epsilon: f32,
}

impl GroupNorm {
    pub(super) fn instances(attributes: &mut Attributes) -> Result<Form> {
        let epsilon = attributes.float("epsilon")?.unwrap_or(1e-5);
        expanded(move |g, inputs| Self { groups: None, epsilon }.add(g, DType::F32, inputs))
    }

    pub(super) fn groups(attributes: &mut Attributes) -> Result<Form> {
        let groups = required("num_groups", attributes.int("num_groups")?)?;
        ensure!(groups > 0, InvalidModel, "num_groups must be positive, not {groups}");
        let epsilon = attributes.float("epsilon")?.unwrap_or(1e-5);
        let norm = Self { groups: Some(groups as usize), epsilon };
        let (stash, by_group) = (stash_type(attributes)?, attributes.opset < 21);
        expanded(move |g, inputs| {
            let (x, mut inputs) = (inputs[0].expect("mandatory"), inputs.to_vec());
            for wire in inputs[1..].iter_mut().flatten().filter(|_| by_group) {
                *wire = spread(g, *wire, groups, x)?;
            }
            norm.add(g, stash, &inputs)
        })
    }

    pub fn label(self) -> &'static str {
        if self.groups.is_some() { "GroupNormalization" } else { "InstanceNormalization" }
    }

    fn add(self, g: &Builder, stash: DType, inputs: &[Option<Wire>]) -> Result<Vec<Wire>> {
        let declared = g.dtype(inputs[0].expect("mandatory"));
        let real = stashed(declared, stash)?;
        let cast = |index: usize| g.cast(inputs[index].expect("mandatory"), real);
        let wires = [cast(0)?, cast(1)?, cast(2)?];
        let y = match real {
            DType::F32 => g.apply(self.label(), self, &wires.map(Some))?[0],
            _ => self.spelled_out(g, wires)?,
        };
        Ok(vec![g.cast(y, declared)?])
    }

    fn spelled_out(self, g: &Builder, [x, scale, bias]: [Wire; 3]) -> Result<Wire> {
        let facts = [x, scale, bias].map(|wire| g.fact(wire));
        if facts.iter().all(|fact| fact.ranked) {
            self.check(Operands(&facts.each_ref().map(Some)))?;
        }
        let grouped = [0, self.groups.unwrap_or(0) as i64, -1];
        let rows = g.op("Reshape", [x, g.ints(&grouped)?])?;
        let normal = Moments::of(g, rows, &[2], true)?.normalized(g, self.epsilon)?;
        let normal = g.op("Reshape", [normal, g.op("Shape", [x])?])?;
        g.op("Add", [g.op("Mul", [normal, per_channel(g, scale, x)?])?, per_channel(g, bias, x)?])
    }

    fn check(self, inputs: Operands) -> Result<()> {
        let x = &inputs[0];
        ensure!(x.rank() >= 2, InvalidModel, "{x} has no channels");
        if let Some(groups) = self.groups {
            ensure!(
                x.shape[1].size().is_none_or(|channels| channels.is_multiple_of(groups)),
                InvalidModel,
                "the channels of {x} do not make {groups} equal groups"
            );
        }
        expect_shape("scale", &inputs[1], &x.shape[1..2])?;
        expect_shape("bias", &inputs[2], &x.shape[1..2])
    }
}

/// Repeats the value of each group, which is what opset 18 gives, for each of its channels.
fn spread(g: &Builder, values: Wire, groups: i64, x: Wire) -> Result<Wire> {
    let channels = g.op("Gather", [g.op("Shape", [x])?, g.ints(&[1])?])?;
    let column = g.op("Reshape", [values, g.ints(&[groups, 1])?])?;
    let repeated = g.op("Expand", [column, g.op("Div", [channels, g.ints(&[groups])?])?])?;
    g.op("Reshape", [repeated, g.ints(&[-1])?])
}

impl Op for GroupNorm {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        self.check(inputs)?;
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let shape = site.inputs[0].sizes();
        let norm = despina_kernels::GroupNorm {
            channels: shape[1],
            group: self.groups.map_or(1, |groups| shape[1] / groups),
            pixels: shape[2..].iter().product(),
            channels_last: site.input_layouts[0] == Layout::ChannelsLast,
            epsilon: self.epsilon,
        };
        let kernel = Kernel::new(move |call| {
            let [input, scale, bias] = [0, 1, 2].map(|index| call.inputs.get(index));
            let (scratch, output) = (elements_mut(call.scratch), elements_mut(call.outputs[0]));
            norm.run(call.cpu, input, [scale, bias], scratch, output);
        });
        kernel.with_scratch(norm.scratch())
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

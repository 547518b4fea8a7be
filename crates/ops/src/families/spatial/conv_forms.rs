//! Operators that are a convolution with something before or after it.

use despina_kernels::DeformedWindows;
use despina_tensor::{DType, Dim, Result, bail, ensure};

use super::Conv;
use super::conv::read_groups;
use super::double::Windowed;
use super::window::Sliding;
use crate::fact::expect_shape;
use crate::registry::{Form, expanded};
use crate::{
    Attribute, Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site, elements_mut,
};

/// Taken apart, so that fusion alone decides what goes in an epilogue.
pub(super) fn fused(attributes: &mut Attributes) -> Result<Form> {
    let conv = Conv::read(attributes)?;
    let name = attributes.text("activation")?.unwrap_or_default();
    let values = attributes.floats("activation_params")?.unwrap_or_default();
    let parameters: &[&str] = match name.as_str() {
        "" | "Relu" | "Sigmoid" | "Tanh" | "HardSwish" => &[],
        "LeakyRelu" => &["alpha"],
        "HardSigmoid" => &["alpha", "beta"],
        "Clip" => &["min", "max"],
        _ => bail!(Unsupported, "the activation {name:?} is not supported"),
    };
    // ONNX Runtime gives HardSwish the constants of its HardSigmoid.
    let usual = name == "HardSwish" && values == [1.0 / 6.0, 0.5];
    ensure!(
        values.len() == parameters.len() || usual,
        InvalidModel,
        "activation_params {values:?} do not fit the activation {name:?}"
    );
    expanded(move |g, inputs| {
        let mut sum = Windowed::Conv(conv).add_to(g, "Conv", &inputs[..3])?[0];
        if let Some(residual) = inputs[3] {
            sum = g.op("Add", [sum, residual])?;
        }
        let scalar = |index: usize| g.scalar(values[index].into(), g.dtype(sum));
        let named = parameters.iter().zip(&values).map(|(&name, &x)| (name, Attribute::Float(x)));
        Ok(vec![match name.as_str() {
            "" => sum,
            "Clip" => g.op("Clip", [sum, scalar(0)?, scalar(1)?])?,
            _ => g.op_with(&name, [sum], &Vec::from_iter(named))?,
        }])
    })
}

/// `CausalConvWithState`: a depthwise convolution of the past and the input together.
pub(super) fn causal(attributes: &mut Attributes) -> Result<Form> {
    let dilation = attributes.int("dilation")?.unwrap_or(1);
    ensure!((1..=i32::MAX.into()).contains(&dilation), InvalidModel, "dilation is {dilation}");
    let axes = attributes.int("ndim")?.unwrap_or(1);
    ensure!(axes == 1, Unsupported, "ndim is {axes}, and only 1 is supported");
    ensure!(!attributes.wants_output(2), Unsupported, "the output state_update is not supported");
    let silu = match attributes.text("activation")?.as_deref() {
        None | Some("none") => false,
        Some("silu" | "swish") => true,
        Some(other) => bail!(InvalidModel, "{other:?} is no kind of activation"),
    };
    expanded(move |g, inputs| {
        let [x, weights] = [0, 1].map(|index| inputs[index].expect("mandatory"));
        let fact = g.fact(weights);
        let Some(sizes) = fact.known_sizes() else {
            bail!(Unsupported, "the shape of the weights {fact} must be fixed")
        };
        let [channels @ (1..), 1, taps @ (1..)] = sizes[..] else {
            bail!(InvalidModel, "the weights must be [channels, 1, taps], not {fact}")
        };
        let history = (taps as i64 - 1).saturating_mul(dilation);
        let axis = g.ints(&[2])?;
        let whole = match inputs[3] {
            _ if history == 0 => x,
            Some(past) => {
                // The reshaping refuses a past of any other length.
                let past = g.op("Reshape", [past, g.ints(&[0, 0, history])?])?;
                g.op_with("Concat", [past, x], &[("axis", Attribute::Int(2))])?
            }
            None => g.op("Pad", [x, g.ints(&[0, 0, history, 0, 0, 0])?])?,
        };
        let conv = Conv::new(Sliding::unpadded(None, Some(vec![dilation])), channels as i64);
        let sum = g.apply("Conv", conv, &[Some(whole), Some(weights), inputs[2]])?[0];
        let output = if silu { g.op("Mul", [sum, g.op("Sigmoid", [sum])?])? } else { sum };
        let end = g.ints(&[if history == 0 { 0 } else { i64::MAX }])?;
        Ok(vec![output, g.op("Slice", [whole, g.ints(&[-history])?, end, axis])?])
    })
}

/// `DeformConv`: the moved windows side by side, and a convolution that steps from one to the next.
pub(super) fn deformable(attributes: &mut Attributes) -> Result<Form> {
    let (sliding, groups) = (Sliding::read(attributes)?, read_groups(attributes, "group")?);
    let deform = Deform { groups: read_groups(attributes, "offset_group")?, sliding };
    expanded(move |g, inputs| {
        let [x, weights, offsets, bias, mask] = inputs[..] else { unreachable!("five inputs") };
        let fact = g.fact(weights.expect("mandatory"));
        let fixed = deform.sliding.kernel.is_some() || fact.known_sizes().is_some();
        ensure!(
            fact.ranked && fixed,
            Unsupported,
            "the window of the weights {fact} must be fixed"
        );
        let strides = deform.sliding.kernel_of(&fact)?;
        let windows = g.apply("DeformConv", deform, &[x, weights, offsets, mask])?[0];
        let conv = Conv::new(Sliding::unpadded(Some(strides), None), groups);
        g.apply("Conv", conv, &[Some(windows), weights, bias])
    })
}

/// Its inputs are the image, the weights, the offsets and the mask.
#[derive(Debug)]
struct Deform {
    sliding: Sliding,
    groups: i64,
}

impl Op for Deform {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let (input, kernel, groups) =
            (&inputs[0], self.sliding.kernel_of(&inputs[1])?, self.groups);
        let sizes =
            Vec::from_iter(self.sliding.axes(input, &kernel)?.into_iter().map(|axis| axis.output));
        let divides = input.shape[1].known().is_none_or(|channels| channels % groups == 0);
        ensure!(divides, InvalidModel, "{input} does not have {groups} groups of channels");
        let taps = kernel.iter().fold(Dim::from(groups), |product, &taps| product * taps);
        ensure!((&taps * 3).is_valid(), InvalidModel, "a window of {kernel:?} is too large");
        let with_channels = |count: Dim| [&[input.shape[0].clone(), count][..], &sizes].concat();
        expect_shape("offset", &inputs[2], &with_channels(&taps * kernel.len() as i64))?;
        inputs.get(3).map_or(Ok(()), |mask| expect_shape("mask", mask, &with_channels(taps)))?;
        let sizes = sizes.iter().zip(kernel).map(|(size, taps)| size * taps);
        Ok(vec![Fact::new(DType::F32, input.shape[..2].iter().cloned().chain(sizes).collect())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let kernel = self.sliding.kernel_of(&site.inputs[1]).expect("inferred");
        let window = self.sliding.window(&site.inputs[0], &kernel);
        let windows = DeformedWindows { window, rank: kernel.len(), groups: self.groups as usize };
        Kernel::new(move |call| {
            let (operands, mask) =
                ([0, 2].map(|index| call.inputs.get(index)), call.inputs.optional(3));
            windows.run(call.cpu, operands, mask, elements_mut(call.outputs[0]));
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 1 { Operand::Measured } else { Operand::Data }
    }

    fn layouts(&self) -> Layouts {
        Layouts::ChannelsLast
    }
}

//! The operators that dequantise, apply a standard one, and quantise again. Fusion joins the three
//! where a kernel for that pays, as it does for a model that spells them out.

use despina_tensor::{DType, Result, ensure};

use super::{Dequantize, Quantize};
use crate::attributes::required;
use crate::builder::Builder;
use crate::registry::{self, Form, expanded};
use crate::{Attribute, Attributes, Wire};

/// A quantised tensor among a node's inputs.
#[derive(Clone, Copy)]
pub(super) struct Coded {
    pub values: Option<Wire>,
    pub scale: Option<Wire>,
    pub zero: Option<Wire>,
}

impl Coded {
    /// The three inputs from `first` on.
    pub fn at(inputs: &[Option<Wire>], first: usize) -> Self {
        Self { values: inputs[first], scale: inputs[first + 1], zero: inputs[first + 2] }
    }

    /// To `float32`. Several scales run along `axis`.
    pub fn dequantize(self, g: &Builder, axis: i64) -> Result<Wire> {
        let present = self.values.and(self.scale);
        let scale = g.cast(expect_input(present, "a tensor or its scale")?, DType::F32)?;
        let inputs = [self.values, Some(scale), self.zero];
        Ok(g.apply("DequantizeLinear", Dequantize::along(axis, None), &inputs)?[0])
    }
}

pub(super) fn expect_input(wire: Option<Wire>, role: &str) -> Result<Wire> {
    wire.ok_or_else(|| despina_tensor::error!(InvalidModel, "{role} is missing"))
}

/// To the type of `like`, with the scale and the zero point that `grid` starts with.
fn quantize(g: &Builder, x: Wire, grid: &[Option<Wire>], like: Option<Wire>) -> Result<Wire> {
    let inputs = [Some(x), Some(expect_input(grid[0], "the output's scale")?), grid[1]];
    Ok(g.apply("QuantizeLinear", Quantize::to(g.dtype(like.expect("mandatory"))), &inputs)?[0])
}

/// Takes those of `names` that the node has, to pass them on.
pub(super) fn forwarded(attributes: &mut Attributes, names: &[&str]) -> Vec<(String, Attribute)> {
    names.iter().filter_map(|&name| Some((name.into(), attributes.any(name)?))).collect()
}

/// As [`Builder::node`], for any domain and opset.
pub(super) fn foreign_node(
    g: &Builder,
    (domain, opset, name): (&str, i64, &str),
    inputs: &[Option<Wire>],
    attributes: Vec<(String, Attribute)>,
    outputs: Vec<bool>,
) -> Result<Vec<Wire>> {
    let present = Vec::from_iter(inputs.iter().map(Option::is_some));
    registry::read(domain, name, Attributes::new(opset, attributes, outputs), &present)?
        .add_to(g, inputs)
}

/// Gives `body` an image that has its channels first, and puts those of the result back.
pub(super) fn in_plain_layout(
    g: &Builder,
    channels_last: bool,
    x: Wire,
    body: impl FnOnce(Wire) -> Result<Wire>,
) -> Result<Wire> {
    if !channels_last {
        return body(x);
    }
    let mut order = Vec::from_iter(0..g.rank(x)?);
    ensure!(order.len() >= 3, InvalidModel, "{} is no image", g.fact(x));
    order[1..].rotate_right(1);
    let result = body(g.transpose(x, &order)?)?;
    order.sort_unstable();
    order[1..].rotate_left(1);
    g.transpose(result, &order)
}

fn around(
    (opset, name): (i64, &'static str),
    attributes: Vec<(String, Attribute)>,
    channels_last: bool,
) -> Result<Form> {
    expanded(move |g, inputs| {
        let output = in_plain_layout(g, channels_last, inputs[0].expect("mandatory"), |x| {
            let x = Coded { values: Some(x), ..Coded::at(inputs, 0) }.dequantize(g, 1)?;
            let y = foreign_node(g, ("", opset, name), &[Some(x)], attributes, vec![true])?[0];
            quantize(g, y, &inputs[3..], inputs[0])
        });
        Ok(vec![output?])
    })
}

const NEWEST: i64 = *registry::OPSETS.end();

pub(super) fn single(
    name: &'static str,
    names: &[&str],
    attributes: &mut Attributes,
) -> Result<Form> {
    around((NEWEST, name), forwarded(attributes, names), false)
}

pub(super) fn pool(
    name: &'static str,
    names: &[&str],
    attributes: &mut Attributes,
) -> Result<Form> {
    around((NEWEST, name), forwarded(attributes, names), attributes.flag("channels_last", false)?)
}

pub(super) fn average_pool(attributes: &mut Attributes) -> Result<Form> {
    let names = ["auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides"];
    pool("AveragePool", &names, attributes)
}

pub(super) fn softmax(attributes: &mut Attributes) -> Result<Form> {
    let opset = required("opset", attributes.int("opset")?)?.clamp(11, NEWEST);
    attributes.set_default("axis", Attribute::Int(-1));
    around((opset, "Softmax"), forwarded(attributes, &["axis"]), false)
}

pub(super) fn pair(name: &'static str) -> Result<Form> {
    expanded(move |g, inputs| {
        let [a, b] = [0, 3].map(|first| Coded::at(inputs, first).dequantize(g, 1));
        Ok(vec![quantize(g, g.op(name, [a?, b?])?, &inputs[6..], inputs[0])?])
    })
}

pub(super) fn select(_: &mut Attributes) -> Result<Form> {
    expanded(|g, inputs| {
        let [x, y] = [1, 4].map(|first| Coded::at(inputs, first).dequantize(g, 1));
        let chosen = g.op("Where", [inputs[0].expect("mandatory"), x?, y?])?;
        Ok(vec![quantize(g, chosen, &inputs[7..], inputs[1])?])
    })
}

pub(super) fn concat(attributes: &mut Attributes) -> Result<Form> {
    let axis = [("axis", Attribute::Int(required("axis", attributes.int("axis")?)?))];
    expanded(move |g, inputs| {
        let whole = inputs.len() % 3 == 2;
        ensure!(whole, InvalidModel, "each tensor must have a scale and a zero point");
        let parts = inputs[2..].chunks(3).map(|part| Coded::at(part, 0).dequantize(g, 1).map(Some));
        let joined = g.node("Concat", &parts.collect::<Result<Vec<_>>>()?, &axis, 1)?[0];
        Ok(vec![quantize(g, joined, inputs, inputs[1])?])
    })
}

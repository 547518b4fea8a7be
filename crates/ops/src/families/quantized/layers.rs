//! ONNX Runtime's quantised layers, in terms of their float forms.

use despina_tensor::{DType, Result, ensure};

use super::composed::{Coded, expect_input, foreign_node, forwarded};
use super::forms::{MATMUL, multiply};
use crate::builder::Builder;
use crate::registry::{Form, MICROSOFT, OPSETS, expanded};
use crate::{Attribute, Attributes, Dequantize, Wire};

/// The projection is on integers, and the attention in floats.
pub(super) fn attention(attributes: &mut Attributes) -> Result<Form> {
    for name in ["do_rotary", "past_present_share_buffer"] {
        ensure!(!attributes.flag(name, false)?, Unsupported, "{name} is not supported");
    }
    let names = ["mask_filter_value", "num_heads", "scale", "unidirectional"];
    let (settings, wants_present) = (forwarded(attributes, &names), attributes.wants_output(1));
    expanded(move |g, inputs| {
        let &[x, weights, bias, x_scale, scale, mask, x_zero, zero, past] = inputs else {
            unreachable!("the registry gives nine inputs")
        };
        let operands = [[x, x_scale, x_zero], [weights, scale, zero]].map(|of| Coded::at(&of, 0));
        let projected = multiply(g, ("MatMulInteger", MATMUL), operands, bias, None)?;
        let projected = g.cast(projected, g.dtype(bias.expect("mandatory")))?;
        let split = [("axis", Attribute::Int(-1)), ("num_outputs", Attribute::Int(3))];
        let thirds = g.node("Split", &[Some(projected)], &split, 3)?;
        let half = |index: f64| {
            past.map(|past| g.op("Gather", [past, g.scalar(index, DType::I64)?])).transpose()
        };
        let [q, k, v] = [0, 1, 2].map(|at| Some(thirds[at]));
        let inputs = [q, k, v, None, mask, None, half(0.0)?, half(1.0)?];
        let (name, wanted) =
            ((MICROSOFT, 1, "MultiHeadAttention"), [true, wants_present, wants_present]);
        let outputs = foreign_node(g, name, &inputs, settings, wanted.into())?;
        if !wants_present {
            return Ok(vec![outputs[0]]);
        }
        let [keys, values] = [1, 2].map(|at| g.op("Unsqueeze", [outputs[at], g.ints(&[0])?]));
        Ok(vec![outputs[0], g.op_with("Concat", [keys?, values?], &[("axis", Attribute::Int(0))])?])
    })
}

pub(super) fn embedding(attributes: &mut Attributes) -> Result<Form> {
    let (settings, outputs) = (forwarded(attributes, &["epsilon"]), attributes.outputs.clone());
    expanded(move |g, inputs| {
        // Three tables, a scale and a bias, each with its own scale and zero point further on.
        let mut reals = inputs[..8].to_vec();
        for at in (2..7).filter(|&at| inputs[at].is_some()) {
            let coded = Coded::at(&[inputs[at], inputs[at + 6], inputs[at + 11]], 0);
            reals[at] = Some(coded.dequantize(g, 1)?);
        }
        foreign_node(g, (MICROSOFT, 1, "EmbedLayerNormalization"), &reals, settings, outputs)
    })
}

pub(super) fn lstm(attributes: &mut Attributes) -> Result<Form> {
    const NAMES: &[&str] = &[
        "activation_alpha",
        "activation_beta",
        "activations",
        "clip",
        "direction",
        "hidden_size",
        "input_forget",
    ];
    let (settings, outputs) = (forwarded(attributes, NAMES), attributes.outputs.clone());
    expanded(move |g, inputs| {
        let mut reals = inputs[..8].to_vec();
        for (at, grid) in [(1, 8), (2, 10)] {
            let coded = Coded::at(&[inputs[at], inputs[grid], inputs[grid + 1]], 0);
            reals[at] = Some(gate_weights(g, coded)?);
        }
        foreign_node(g, ("", *OPSETS.end(), "LSTM"), &reals, settings, outputs)
    })
}

/// From `[directions, inputs, gates]`, with a scale for each direction or for each of its gates.
fn gate_weights(g: &Builder, coded: Coded) -> Result<Wire> {
    let values = g.transpose(coded.values.expect("mandatory"), &[0, 2, 1])?;
    let scale = expect_input(coded.scale, "the scale of the weights")?;
    if g.rank(scale)? < 2 {
        return Coded { values: Some(values), ..coded }.dequantize(g, 0);
    }
    let lifted = |wire| g.op("Unsqueeze", [wire, g.ints(&[2])?]);
    let inputs = [Some(values), Some(lifted(scale)?), coded.zero.map(lifted).transpose()?];
    Ok(g.apply("DequantizeLinear", Dequantize::along(2, Some(i32::MAX.into())), &inputs)?[0])
}

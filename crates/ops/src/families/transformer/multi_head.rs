//! ONNX Runtime's MultiHeadAttention, and its Attention, which projects the input first.

use despina_kernels::{AttentionRules, ScoreStage};
use despina_tensor::{DType, Result, bail, ensure};

use super::heads::{
    Heads, Settings, Sight, expect_both, nonzero_scale, refuse_flag, refuse_inputs, required_count,
    thirds, width,
};
use super::masks::{CausalOffset, PaddingMask};
use crate::builder::Builder;
use crate::families::products::multiply;
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Fit, MatMul, Wire};

#[derive(Clone, Copy)]
struct MultiHead {
    heads: usize,
    /// What is added to the scores of padding.
    filter: f32,
    settings: Settings,
}

impl MultiHead {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        let rules = AttentionRules {
            window: [None, attributes.flag("unidirectional", false)?.then_some(0)],
            shown: attributes.wants_output(3).then_some(ScoreStage::Masked),
            ..AttentionRules::default()
        };
        Ok(Self {
            heads: required_count(attributes, "num_heads")?,
            filter: attributes.float("mask_filter_value")?.unwrap_or(-10_000.0),
            settings: Settings { scale: nonzero_scale(attributes)?, rules, fit: Fit::Exact },
        })
    }

    /// Gives the context, the present keys and values, and the scores if they are shown.
    fn attend(
        self,
        g: &Builder,
        [q, new_keys, new_values]: [Heads; 3],
        [past_keys, past_values]: [Option<Wire>; 2],
        [padding, bias]: [Option<Wire>; 2],
    ) -> Result<Vec<Wire>> {
        let (k, v) = (new_keys.after(g, past_keys)?, new_values.after(g, past_values)?);
        let mut sight = Sight { mask: bias, ..Sight::default() };
        if let Some(padding) = padding {
            let op = PaddingMask { filter: self.filter, key_axis: k.token_axis() };
            let mask = g.apply("Mask", op, &[g.cast(padding, DType::I32)?, k.wire].map(Some))?[0];
            sight.mask = Some(match bias {
                Some(bias) => g.op("Add", [mask, g.cast(bias, DType::F32)?])?,
                None => mask,
            });
        }
        if self.settings.rules.window[1].is_some() {
            let op = CausalOffset { token_axes: [q, new_keys, k].map(Heads::token_axis) };
            sight.offsets =
                Some(g.apply("Offset", op, &[q, new_keys, k].map(|of| Some(of.wire)))?[0]);
        }
        let mut outputs = self.settings.attend(g, [q, k, v], sight)?;
        outputs.splice(1..1, [k.cached(g)?, v.cached(g)?]);
        Ok(outputs)
    }
}

pub(super) fn read(attributes: &mut Attributes) -> Result<Form> {
    let op = MultiHead::read(attributes)?;
    expanded(move |g, inputs| {
        refuse_inputs(inputs, &[(8, "past_sequence_length"), (9, "cache_indirection")])?;
        let &[Some(q), Some(k), Some(v), bias, padding, scores, past_keys, past_values, ..] =
            inputs
        else {
            bail!(Unsupported, "packed queries, keys and values are not supported");
        };
        expect_both([past_keys, past_values], "past_key and past_value")?;
        let biases = match bias {
            Some(bias) => {
                let hidden = width(g, q)?;
                let widths = [hidden, hidden, width(g, bias)?.saturating_sub(2 * hidden)];
                thirds(g, bias, widths)?.map(Some)
            }
            None => [None; 3],
        };
        let heads = |index: usize| match ([q, k, v][index], biases[index]) {
            // Keys and values of four axes come from a cache, and have had their bias.
            (wire, _) if index > 0 && g.rank(wire)? == 4 => Heads::leading(g, wire),
            (wire, Some(bias)) => Heads::split(g, g.op("Add", [wire, bias])?, op.heads),
            (wire, None) => Heads::split(g, wire, op.heads),
        };
        op.attend(g, [heads(0)?, heads(1)?, heads(2)?], [past_keys, past_values], [padding, scores])
    })
}

pub(super) fn projected(attributes: &mut Attributes) -> Result<Form> {
    let op = MultiHead::read(attributes)?;
    refuse_flag(attributes, "do_rotary")?;
    refuse_flag(attributes, "past_present_share_buffer")?;
    // It means nothing without `do_rotary`.
    attributes.int("rotary_embedding_dim")?;
    let widths = match attributes.ints("qkv_hidden_sizes")?.as_deref() {
        None | Some([]) => None,
        Some(&[q @ 1..=0x7fff_ffff, k, v @ 1..=0x7fff_ffff]) if k == q => {
            Some([q, k, v].map(|width| width as usize))
        }
        Some(other) => bail!(InvalidModel, "qkv_hidden_sizes cannot be {other:?}"),
    };
    let wants_present = attributes.wants_output(1);
    expanded(move |g, inputs| {
        refuse_inputs(inputs, &[(6, "past_sequence_length")])?;
        let &[input, Some(weights), bias, padding, past, scores, _] = inputs else {
            unreachable!("the registry gives seven inputs")
        };
        let widths = widths.unwrap_or([width(g, weights)? / 3; 3]);
        let (weights, biases) =
            (thirds(g, weights, widths)?, bias.map(|bias| thirds(g, bias, widths)).transpose()?);
        let heads = |index: usize| {
            let operands = [input, Some(weights[index]), biases.map(|biases| biases[index])];
            Heads::split(g, multiply(g, "Gemm", MatMul::PLAIN, &operands)?, op.heads)
        };
        let half = |index: i64| {
            let Some(past) = past else { return Ok(None) };
            let fact = g.fact(past);
            let paired = fact.shape.first().is_none_or(|first| !first.conflicts_with(&2.into()));
            ensure!(paired, InvalidModel, "the past must have keys and values, and is {fact}");
            g.op("Gather", [past, g.scalar(index as f64, DType::I64)?]).map(Some)
        };
        let operands = [heads(0)?, heads(1)?, heads(2)?];
        let outputs = op.attend(g, operands, [half(0)?, half(1)?], [padding, scores])?;
        if !wants_present {
            return Ok(vec![outputs[0]]);
        }
        let lifted = |wire: Wire| g.op("Unsqueeze", [wire, g.ints(&[0])?]);
        let halves = [lifted(outputs[1])?, lifted(outputs[2])?];
        Ok(vec![outputs[0], g.op_with("Concat", halves, &[("axis", Attribute::Int(0))])?])
    })
}

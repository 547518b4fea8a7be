//! ONNX's own Attention and FlexAttention.

use despina_kernels::{AttentionRules, BlindRows, Fill, ScoreStage};
use despina_tensor::{DType, Result, bail, ensure};

use super::heads::{Heads, Settings, Sight, cap, count, expect_both};
use crate::attributes::required;
use crate::builder::Builder;
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Fit, Wire};

pub(super) fn read(attributes: &mut Attributes) -> Result<Form> {
    let heads = [count(attributes, "q_num_heads")?, count(attributes, "kv_num_heads")?];
    // Float32 is as good as any narrower type, and the scores have no more bits for a wider one.
    attributes.dtype("softmax_precision")?;
    let stage = match attributes.int("qk_matmul_output_mode")?.unwrap_or(0) {
        0 => ScoreStage::Scaled,
        1 => ScoreStage::Capped,
        2 => ScoreStage::Masked,
        3 => ScoreStage::Probabilities,
        other => bail!(InvalidModel, "qk_matmul_output_mode is {other}, not from 0 to 3"),
    };
    let (before, after) =
        (reach(attributes, "left_window_size")?, reach(attributes, "right_window_size")?);
    let rules = AttentionRules {
        cap: cap(attributes)?,
        window: [before, if attributes.flag("is_causal", false)? { Some(0) } else { after }],
        fill: Some(Fill { when: false, value: f32::NEG_INFINITY, before_mask: false }),
        blind_rows: BlindRows::Zero,
        shown: attributes.wants_output(3).then_some(stage),
    };
    let fit = if attributes.opset >= 24 { Fit::ShortMasks } else { Fit::Exact };
    let settings = Settings { scale: attributes.float("scale")?, rules, fit };
    expanded(move |g, inputs| expand(g, settings, heads, inputs))
}

pub(super) fn flex(attributes: &mut Attributes) -> Result<Form> {
    attributes.dtype("softmax_precision")?;
    let (scale, rules) = (attributes.float("scale")?, AttentionRules::default());
    expanded(move |g, inputs| {
        let heads = |index: usize| Heads::leading(g, inputs[index].expect("mandatory"));
        let operands = [heads(0)?, heads(1)?, heads(2)?];
        Settings { scale, rules, fit: Fit::Exact }.attend(g, operands, Sight::default())
    })
}

fn reach(attributes: &mut Attributes, name: &str) -> Result<Option<usize>> {
    let size = attributes.int(name)?.unwrap_or(-1);
    ensure!(size >= -1, InvalidModel, "attribute {name:?} cannot be {size}");
    Ok(size.try_into().ok())
}

fn expand(
    g: &Builder,
    settings: Settings,
    [query_heads, key_heads]: [Option<usize>; 2],
    inputs: &[Option<Wire>],
) -> Result<Vec<Wire>> {
    let &[Some(q), Some(k), Some(v), mask, past_keys, past_values, lengths] = inputs else {
        unreachable!("the registry gives seven inputs")
    };
    expect_both([past_keys, past_values], "past_key and past_value")?;
    let either = past_keys.is_none() || lengths.is_none();
    ensure!(either, InvalidModel, "nonpad_kv_seqlen cannot be combined with a past");
    let heads = |wire: Wire, count: Option<usize>, name: &str| match g.rank(q)? {
        3 => Heads::split(g, wire, required(name, count)?),
        _ => Heads::leading(g, wire),
    };
    let q = heads(q, query_heads, "q_num_heads")?;
    let k = heads(k, key_heads, "kv_num_heads")?.after(g, past_keys)?;
    let v = heads(v, key_heads, "kv_num_heads")?.after(g, past_values)?;

    let size = |wire: Wire, axis: usize| {
        let range = [("start", axis), ("end", axis + 1)];
        g.op_with("Shape", [wire], &range.map(|(name, at)| (name, Attribute::Int(at as i64))))
    };
    let offsets = match (past_keys, lengths) {
        _ if settings.rules.window == [None; 2] => None,
        (Some(past), _) => Some(size(past, 2)?),
        (_, Some(lengths)) => Some(g.op("Sub", [lengths, size(q.wire, q.token_axis())?])?),
        _ => None,
    };
    let condition = mask.filter(|&mask| g.dtype(mask) == DType::Bool);
    let mask = mask.filter(|_| condition.is_none()).map(|mask| g.cast(mask, DType::F32));
    let sight = Sight { mask: mask.transpose()?, condition, offsets, lengths, sinks: None };
    let mut outputs = settings.attend(g, [q, k, v], sight)?;
    outputs.splice(1..1, [k.cached(g)?, v.cached(g)?]);
    Ok(outputs)
}

//! What the attention operators share: heads, their past, and the attention itself.

use despina_kernels::AttentionRules;
use despina_tensor::{Result, bail, ensure};

use crate::attributes::required;
use crate::builder::Builder;
use crate::{Attention, Attribute, Attributes, Fit, Wire};

/// Queries, keys or values, on four axes.
#[derive(Clone, Copy)]
pub(super) struct Heads {
    pub wire: Wire,
    /// Whether it is `[batch, heads, tokens, width]`, and not `[batch, tokens, heads, width]`.
    pub heads_first: bool,
}

impl Heads {
    /// From `[batch, tokens, heads * width]`.
    pub fn split(g: &Builder, wire: Wire, heads: usize) -> Result<Self> {
        let fact = g.fact(wire);
        ensure!(!fact.ranked || fact.rank() == 3, InvalidModel, "{fact} must have three axes");
        let wire = g.op("Reshape", [wire, g.ints(&[0, 0, heads as i64, -1])?])?;
        Ok(Self { wire, heads_first: false })
    }

    pub fn leading(g: &Builder, wire: Wire) -> Result<Self> {
        let fact = g.fact(wire);
        ensure!(!fact.ranked || fact.rank() == 4, InvalidModel, "{fact} must have four axes");
        Ok(Self { wire, heads_first: true })
    }

    pub fn token_axis(self) -> usize {
        if self.heads_first { 2 } else { 1 }
    }

    /// As a cache holds it.
    pub fn cached(self, g: &Builder) -> Result<Wire> {
        if self.heads_first { Ok(self.wire) } else { g.transpose(self.wire, &[0, 2, 1, 3]) }
    }

    pub fn after(self, g: &Builder, past: Option<Wire>) -> Result<Self> {
        let Some(past) = past else { return Ok(self) };
        let joined =
            g.op_with("Concat", [past, self.cached(g)?], &[("axis", Attribute::Int(2))])?;
        Self::leading(g, joined)
    }
}

/// The inputs of [`Attention`] after the values.
#[derive(Clone, Copy, Default)]
pub(super) struct Sight {
    pub mask: Option<Wire>,
    pub condition: Option<Wire>,
    pub offsets: Option<Wire>,
    pub lengths: Option<Wire>,
    pub sinks: Option<Wire>,
}

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub scale: Option<f32>,
    pub rules: AttentionRules,
    pub fit: Fit,
}

impl Settings {
    /// Gives the context, in the form that the queries came in, and the scores if they are shown.
    pub fn attend(self, g: &Builder, [q, k, v]: [Heads; 3], sight: Sight) -> Result<Vec<Wire>> {
        let rows = |of: Heads| if of.heads_first { [0, 1, 2, 3] } else { [0, 2, 1, 3] };
        let mut orders = [q, k, v].map(rows);
        orders[1].swap(2, 3);
        let Self { scale, rules, fit } = self;
        let op = Attention { scale, orders, interleaved: !q.heads_first, rules, fit };
        let Sight { mask, condition, offsets, lengths, sinks } = sight;
        let inputs =
            [Some(q.wire), Some(k.wire), Some(v.wire), mask, condition, offsets, lengths, sinks];
        let mut outputs = g.in_f32(&inputs, |inputs| g.apply("Attention", op, inputs))?;
        if !q.heads_first {
            outputs[0] = g.op("Reshape", [outputs[0], g.ints(&[0, 0, -1])?])?;
        }
        Ok(outputs)
    }
}

/// An attribute that counts something. Zero is as good as absent.
pub(super) fn count(attributes: &mut Attributes, name: &str) -> Result<Option<usize>> {
    match attributes.int(name)? {
        None | Some(0) => Ok(None),
        Some(count @ 1..=0x7fff_ffff) => Ok(Some(count as usize)),
        Some(other) => bail!(InvalidModel, "attribute {name:?} cannot be {other}"),
    }
}

pub(super) fn required_count(attributes: &mut Attributes, name: &str) -> Result<usize> {
    required(name, count(attributes, name)?)
}

/// A scale for which zero means the default.
pub(super) fn nonzero_scale(attributes: &mut Attributes) -> Result<Option<f32>> {
    Ok(attributes.float("scale")?.filter(|&scale| scale != 0.0))
}

pub(super) fn cap(attributes: &mut Attributes) -> Result<Option<f32>> {
    Ok(attributes.float("softcap")?.filter(|&cap| cap > 0.0))
}

pub(super) fn refuse_flag(attributes: &mut Attributes, name: &str) -> Result<()> {
    ensure!(!attributes.flag(name, false)?, Unsupported, "attribute {name:?} is not supported");
    Ok(())
}

pub(super) fn refuse_inputs(inputs: &[Option<Wire>], refused: &[(usize, &str)]) -> Result<()> {
    match refused.iter().find(|(index, _)| inputs[*index].is_some()) {
        Some((_, name)) => bail!(Unsupported, "the input {name} is not supported"),
        None => Ok(()),
    }
}

pub(super) fn expect_both([a, b]: [Option<Wire>; 2], names: &str) -> Result<()> {
    ensure!(a.is_some() == b.is_some(), InvalidModel, "{names} must be given together");
    Ok(())
}

/// Cuts the last axis into the parts of the queries, the keys and the values.
pub(super) fn thirds(g: &Builder, wire: Wire, widths: [usize; 3]) -> Result<[Wire; 3]> {
    let (fact, total) = (g.fact(wire), widths.iter().sum::<usize>());
    let fits = fact.shape.last().and_then(|width| width.size()) == Some(total);
    ensure!(fits, InvalidModel, "the last axis of {fact} must have the size {total}");
    let part = |index: usize| {
        let start = widths[..index].iter().sum::<usize>() as i64;
        let end = start + widths[index] as i64;
        g.op("Slice", [wire, g.ints(&[start])?, g.ints(&[end])?, g.ints(&[-1])?])
    };
    Ok([part(0)?, part(1)?, part(2)?])
}

/// The size of the last axis, which must be fixed.
pub(super) fn width(g: &Builder, wire: Wire) -> Result<usize> {
    let fact = g.fact(wire);
    match fact.shape.last().and_then(|width| width.size()) {
        Some(width) => Ok(width),
        None => bail!(Unsupported, "the last axis of {fact} must have a fixed size"),
    }
}

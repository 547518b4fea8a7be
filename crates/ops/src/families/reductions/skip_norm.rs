//! The layer normalisations of a sum that ONNX Runtime's optimiser leaves in transformers.
//!
//! They are taken apart again, so that the sums can join the products before them.

use despina_tensor::{DType, Result, ensure};

use super::{LayerNorm, widen};
use crate::builder::{Builder, Wire};
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes};

fn last_axis(attributes: &mut Attributes, centred: bool) -> Result<LayerNorm> {
    Ok(LayerNorm { axis: -1, epsilon: attributes.float("epsilon")?.unwrap_or(1e-12), centred })
}

/// The inputs are the data, the skip, a scale, a shift if it is `centred`, and a bias of the data.
pub(super) fn skip(attributes: &mut Attributes, centred: bool) -> Result<Form> {
    let norm = last_axis(attributes, centred)?;
    let wants_more = (1..4).any(|index| attributes.wants_output(index));
    expanded(move |g, inputs| {
        let (shift, bias) = if centred { (inputs[3], inputs[4]) } else { (None, inputs[3]) };
        let x = inputs[0].expect("mandatory");
        let (declared, real) = (g.dtype(x), widen::real(g.dtype(x))?);
        let mut sum = g.cast(x, real)?;
        for term in [bias, inputs[1]].into_iter().flatten() {
            sum = g.op("Add", [sum, g.cast(term, real)?])?;
        }
        let mut outputs = vec![g.cast(norm.add(g, sum, [inputs[2], shift])?, declared)?];
        if wants_more {
            let (mean, factor) = norm.statistics(g, sum)?;
            let mean = mean.map_or_else(|| g.op("Sub", [factor, factor]), Ok)?;
            outputs.extend([g.cast(mean, DType::F32)?, g.cast(factor, DType::F32)?]);
            outputs.push(g.cast(sum, declared)?);
        }
        Ok(outputs)
    })
}

/// The sum of the embeddings of words, positions and segments, normalised.
pub(super) fn embed(attributes: &mut Attributes) -> Result<Form> {
    let norm = last_axis(attributes, true)?;
    // It only tells shape inference whether output 1 is there.
    attributes.int("mask_index_type")?;
    let wants_more = (1..3).any(|index| attributes.wants_output(index));
    expanded(move |g, inputs| {
        let &[Some(ids), segment_ids, words, positions, segments, scale, shift, mask, position_ids] =
            inputs
        else {
            unreachable!("nine inputs, the first mandatory")
        };
        let missing = [2, 3, 5, 6].into_iter().find(|&index| inputs[index].is_none());
        ensure!(missing.is_none(), InvalidModel, "input {} is missing", missing.unwrap_or(0));
        ensure!(
            segment_ids.is_some() == segments.is_some(),
            InvalidModel,
            "segment_ids and segment_embedding must be given together"
        );
        let words = words.expect("checked");
        let (declared, real) = (g.dtype(words), widen::real(g.dtype(words))?);
        let position_ids = position_ids.map_or_else(|| each_position(g, ids), Ok)?;
        let mut sum = g.cast(g.op("Gather", [words, ids])?, real)?;
        for (table, ids) in
            [positions.zip(Some(position_ids)), segments.zip(segment_ids)].into_iter().flatten()
        {
            sum = g.op("Add", [sum, g.cast(g.op("Gather", [table, ids])?, real)?])?;
        }
        let mut outputs = vec![g.cast(norm.add(g, sum, [scale, shift])?, declared)?];
        if wants_more {
            outputs.extend([unmasked_lengths(g, ids, mask)?, g.cast(sum, declared)?]);
        }
        Ok(outputs)
    })
}

fn each_position(g: &Builder, ids: Wire) -> Result<Wire> {
    let [zero, one] = [g.scalar(0.0, DType::I64)?, g.scalar(1.0, DType::I64)?];
    g.op("Range", [zero, g.op("Gather", [g.op("Shape", [ids])?, one])?, one])
}

/// The ones in each row of the mask; zeros if there is none.
fn unmasked_lengths(g: &Builder, ids: Wire, mask: Option<Wire>) -> Result<Wire> {
    let counted = match mask {
        Some(mask) => g.op("Equal", [mask, g.scalar(1.0, g.dtype(mask))?])?,
        None => g.op("Sub", [ids, ids])?,
    };
    let inputs = [g.cast(counted, DType::I32)?, g.ints(&[1])?];
    g.op_with("ReduceSum", inputs, &[("keepdims", Attribute::Int(0))])
}

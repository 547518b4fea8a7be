//! Group normalisation, which PyTorch exports as an instance normalisation between two reshapes.
//! As one operator it can stay channels last.

use std::sync::Arc;

use despina_ops::{Binary, GroupNorm, View};

use super::{Matcher, Patch};
use crate::graph::{Node, Value, ValueId};

pub(super) fn reshaped_instances(m: &mut Matcher, last: &Node) -> Option<Patch> {
    m.either(last.inputs_of(Binary::Add)?, |m, scaled, bias| {
        let factors = m.inputs(Binary::Mul, scaled)?;
        m.either(factors, |m, normalized, scale| {
            let (x, norm) = normalized_groups(m, normalized)?;
            let patch = Patch::new(norm.label(), Arc::new(norm), &[Some(x)]);
            Some(
                patch
                    .with_constant(1, as_list(m, scale, x)?)
                    .with_constant(2, as_list(m, bias, x)?),
            )
        })
    })
}

/// Takes the reshapes and a normalisation that neither scales nor shifts. Gives their input.
fn normalized_groups(m: &mut Matcher, value: ValueId) -> Option<(ValueId, GroupNorm)> {
    let rows = m.take::<View>(value)?.1.input(0)?;
    let (norm, node) = m.take::<GroupNorm>(rows).filter(|(norm, _)| norm.groups.is_none())?;
    let x = m.take::<View>(node.input(0)?)?.1.input(0)?;
    let is_all = |index, expected: f32| {
        let values = m.fact(node.input(index)?).tensor()?.as_slice::<f32>().ok()?;
        values.iter().all(|&value| value == expected).then_some(())
    };
    is_all(1, 1.0).and(is_all(2, 0.0))?;
    let (shape, grouped) = (&m.fact(x).shape, &m.fact(rows).shape);
    let (channels, groups) = (shape.get(1)?.size()?, grouped.get(1)?.size()?);
    let fits = groups > 0 && channels.is_multiple_of(groups);
    (fits && shape[0] == grouped[0] && *shape == m.fact(value).shape)
        .then_some((x, GroupNorm { groups: Some(groups), ..*norm }))
}

/// A constant that varies along the channels of `x` alone, without its other axes.
fn as_list(m: &Matcher, constant: ValueId, x: ValueId) -> Option<Value> {
    let rank = m.fact(constant).rank() as i64;
    let channels = rank + 1 - m.fact(x).rank() as i64;
    let others = Vec::from_iter((0..rank).filter(|&axis| axis != channels));
    let squeeze = View::Squeeze { axes: Some(others) };
    (channels >= 0).then(|| m.derive(&m.graph()[constant].name, squeeze, &[Some(constant)]))?
}

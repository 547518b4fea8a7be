//! The steps before attention that its kernel makes unnecessary, by reading with strides.

use std::array::from_fn;

use despina_ops::{Expand, Transpose, View};
use despina_tensor::Dim;

use super::Matcher;
use crate::graph::ValueId;

const UNCHANGED: [usize; 4] = [0, 1, 2, 3];
const TRANSPOSED: [usize; 4] = [0, 1, 3, 2];

/// What an operand is made from: `value`, transposed by `order`, times `factor`.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub value: ValueId,
    pub order: [usize; 4],
    pub factor: f32,
}

/// An order of up to four axes, for a tensor with axes of size 1 before them.
pub(super) fn four_axes(order: &[usize]) -> Option<[usize; 4]> {
    let added = 4usize.checked_sub(order.len())?;
    Some(from_fn(|axis| axis.checked_sub(added).map_or(axis, |own| order[own] + added)))
}

impl Operand {
    pub fn new(value: ValueId, transposed: bool, factor: f32) -> Self {
        Self { value, order: if transposed { TRANSPOSED } else { UNCHANGED }, factor }
    }

    pub fn is_plain(&self) -> bool {
        self.order == UNCHANGED && self.factor == 1.0
    }

    pub fn has_adjacent_columns(&self) -> bool {
        self.order[3] == 3
    }

    /// Takes as many transposes and scalings as nothing else needs and `allowed` accepts.
    pub fn earliest(mut self, m: &mut Matcher, allowed: fn(&Self) -> bool) -> Self {
        while let Some(earlier) = m.attempt(|m| self.one_step_back(m).filter(allowed)) {
            self = earlier;
        }
        self
    }

    fn one_step_back(self, m: &mut Matcher) -> Option<Self> {
        let rank = m.fact(self.value).rank();
        if !m.is_used_once(self.value) {
            return None;
        }
        if let Some((value, scale)) = m.scaled(self.value) {
            let earlier = Self { value, factor: self.factor * scale, ..self };
            return (m.fact(value).rank() == rank).then_some(earlier);
        }
        let (value, earlier) = match m.take::<Transpose>(self.value) {
            Some((transpose, node)) => (node.input(0)?, four_axes(&transpose.order(rank))?),
            None => (transposed_as_a_stack(m, self.value)?, TRANSPOSED),
        };
        Some(Self { value, order: self.order.map(|axis| earlier[axis]), ..self })
    }

    /// Takes the copies that give the keys and the values one head for each of the queries'.
    pub fn before_repetition(m: &mut Matcher, [keys, values]: [Self; 2]) -> Option<[Self; 2]> {
        let mut source = |operand: Self| {
            let value = repeated(m, operand.value).filter(|_| operand.order[1] == 1)?;
            Some(Self { value, ..operand })
        };
        let sources = [source(keys)?, source(values)?];
        let [of_keys, of_values] = sources.map(|operand| &m.fact(operand.value).shape[1]);
        (of_keys == of_values).then_some(sources)
    }
}

/// Takes a change of shape that nothing else needs, and gives its input.
fn reshaped(m: &mut Matcher, value: ValueId) -> Option<ValueId> {
    m.take::<View>(value)?.1.input(0).filter(|_| m.is_used_once(value))
}

/// Takes a transpose of the last two of four axes, with the first two merged around it.
fn transposed_as_a_stack(m: &mut Matcher, value: ValueId) -> Option<ValueId> {
    let turned = reshaped(m, value).filter(|&turned| m.is_used_once(turned))?;
    let (transpose, node) = m.take::<Transpose>(turned)?;
    let stack = node.input(0)?;
    let source = reshaped(m, stack)?;
    let ([batch, heads, rows, columns], [_, of_stack @ ..]) =
        (&m.fact(source).shape[..], &m.fact(stack).shape[..])
    else {
        return None;
    };
    let fits = of_stack.iter().eq([rows, columns])
        && transpose.order(3) == [0, 2, 1]
        && m.fact(value).shape.iter().eq([batch, heads, columns, rows]);
    fits.then_some(source)
}

/// Takes the repetition of each head: a new axis after the heads, expanded and merged with them.
fn repeated(m: &mut Matcher, value: ValueId) -> Option<ValueId> {
    let expanded = reshaped(m, value).filter(|&expanded| m.is_used_once(expanded))?;
    let lifted = m.take::<Expand>(expanded)?.1.input(0)?;
    let source = reshaped(m, lifted)?;
    let ([batch, heads, rows, columns], [_, _, times, _, _]) =
        (&m.fact(source).shape[..], &m.fact(expanded).shape[..])
    else {
        return None;
    };
    let has = |value: ValueId, shape: &[&Dim]| m.fact(value).shape.iter().eq(shape.iter().copied());
    let fits = has(lifted, &[batch, heads, &1.into(), rows, columns])
        && has(expanded, &[batch, heads, times, rows, columns])
        && has(value, &[batch, &(heads * times), rows, columns]);
    fits.then_some(source)
}

//! Small formulas of one value, matched by what they compute, however their terms are ordered.

use std::array::from_fn;

use despina_ops::Binary;

use super::Matcher;
use crate::graph::{Node, ValueId};

/// No exporter nests the arithmetic of an activation more deeply.
const MAX_DEPTH: usize = 6;

/// Coefficients, from the constant term up.
pub(super) type Cubic = [f32; 4];

/// Allows for the rounding of each of the few constants that a coefficient is made of.
pub(super) fn is_near(found: f32, wanted: f32) -> bool {
    (found - wanted).abs() <= 4.0 * f32::EPSILON * wanted.abs()
}

impl Matcher<'_> {
    /// Matches `scale * x * gate`, and gives `x` with what `pattern` makes of the three.
    pub(super) fn gated<T>(
        &mut self,
        last: &Node,
        pattern: impl Fn(&mut Self, f32, ValueId, ValueId) -> Option<T>,
    ) -> Option<(ValueId, T)> {
        let (scale, factors) = self.factors(last, MAX_DEPTH)?;
        self.either(factors.try_into().ok()?, |m, gate, x| Some((x, pattern(m, scale, x, gate)?)))
    }

    /// Takes the multiplications that lead to `node` alone. Gives their constant and their factors.
    fn factors(&mut self, node: &Node, depth: usize) -> Option<(f32, Vec<ValueId>)> {
        let (mut scale, operands) = match node.inputs_of(Binary::Div) {
            Some([x, divisor]) => (self.fact(divisor).number()?.recip(), vec![x]),
            None => (1.0, node.inputs_of::<_, 2>(Binary::Mul)?.to_vec()),
        };
        let mut factors = Vec::new();
        for operand in operands {
            let product = |m: &mut Self| {
                let (_, node) = m.take::<Binary>(operand).filter(|_| m.is_used_once(operand))?;
                m.factors(node, depth.checked_sub(1)?)
            };
            let constant = self.fact(operand).number().map(|number| (number, Vec::new()));
            let (by, more) =
                constant.or_else(|| self.attempt(product)).unwrap_or((1.0, vec![operand]));
            scale *= by;
            factors.extend(more);
        }
        Some((scale, factors))
    }

    /// Takes the arithmetic that makes `value` from `x` and constants.
    pub(super) fn cubic(&mut self, value: ValueId, x: ValueId) -> Option<Cubic> {
        self.cubic_within(value, x, MAX_DEPTH).filter(|cubic| cubic.iter().all(|c| c.is_finite()))
    }

    fn cubic_within(&mut self, value: ValueId, x: ValueId, depth: usize) -> Option<Cubic> {
        if value == x {
            return Some([0.0, 1.0, 0.0, 0.0]);
        }
        if let Some(constant) = self.fact(value).number() {
            return Some([constant, 0.0, 0.0, 0.0]);
        }
        let ((&op, node), depth) = (self.take::<Binary>(value)?, depth.checked_sub(1)?);
        let a = self.cubic_within(node.input(0)?, x, depth)?;
        match (op, self.cubic_within(node.input(1)?, x, depth)?) {
            (Binary::Add, b) => Some(from_fn(|degree| a[degree] + b[degree])),
            (Binary::Mul, b) => times(a, b),
            (Binary::Div, [divisor, 0.0, 0.0, 0.0]) => Some(a.map(|c| c / divisor)),
            (Binary::Pow, [2.0, 0.0, 0.0, 0.0]) => times(a, a),
            (Binary::Pow, [3.0, 0.0, 0.0, 0.0]) => times(a, times(a, a)?),
            _ => None,
        }
    }
}

fn times(a: Cubic, b: Cubic) -> Option<Cubic> {
    let mut product = [0.0; 4];
    for (i, a) in a.into_iter().enumerate() {
        for (j, b) in b.into_iter().enumerate().filter(|&(_, b)| a != 0.0 && b != 0.0) {
            *product.get_mut(i + j)? += a * b;
        }
    }
    Some(product)
}

//! The vocabulary in which fusions describe their patterns.

use std::sync::Arc;

use despina_ops::{Binary, Fact, Op};

use super::Rewriter;
use crate::graph::{Graph, Node, Value, ValueId};

/// Walks from values to their producers, and remembers the nodes that it has taken.
pub(super) struct Matcher<'a> {
    rewriter: &'a Rewriter,
    taken: Vec<usize>,
}

impl<'a> Matcher<'a> {
    pub fn new(rewriter: &'a Rewriter) -> Self {
        Self { rewriter, taken: Vec::new() }
    }

    pub fn into_taken(mut self) -> Vec<usize> {
        self.taken.sort_unstable();
        self.taken.dedup();
        self.taken
    }

    pub fn graph(&self) -> &'a Graph {
        &self.rewriter.graph
    }

    pub fn fact(&self, value: ValueId) -> &'a Fact {
        &self.graph()[value].fact
    }

    pub fn is_used_once(&self, value: ValueId) -> bool {
        self.rewriter.uses[value.0] == 1
    }

    pub fn is_number(&self, value: ValueId, expected: f32) -> bool {
        self.fact(value).number() == Some(expected)
    }

    /// Forgets the nodes that `pattern` took, if it fails.
    pub fn attempt<T>(&mut self, pattern: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = self.taken.len();
        let found = pattern(self);
        self.taken.truncate(if found.is_some() { usize::MAX } else { before });
        found
    }

    /// Tries the operands of a commutative operator both ways round, the later computed one first.
    pub fn either<T>(
        &mut self,
        mut operands: [ValueId; 2],
        pattern: impl Fn(&mut Self, ValueId, ValueId) -> Option<T>,
    ) -> Option<T> {
        operands.sort_by_key(|value| self.rewriter.producers[value.0]);
        let [early, late] = operands;
        self.attempt(|m| pattern(m, late, early))
            .or_else(|| self.attempt(|m| pattern(m, early, late)))
    }

    /// Looks at the node that produces `value`, which stays in the graph.
    pub fn producer(&self, value: ValueId) -> Option<&'a Node> {
        Some(&self.graph().nodes[self.rewriter.producers[value.0]?])
    }

    /// Takes the node that produces `value`, if its operator is a `T`.
    pub fn take<T: Op>(&mut self, value: ValueId) -> Option<(&'a T, &'a Node)> {
        let index = self.rewriter.producers[value.0]?;
        let node = &self.graph().nodes[index];
        let op = node.op.downcast()?;
        self.taken.push(index);
        Some((op, node))
    }

    /// Takes the node that produces `value`, if its operator is `op`, and gives its inputs.
    pub fn inputs<T: Op + PartialEq, const N: usize>(
        &mut self,
        op: T,
        value: ValueId,
    ) -> Option<[ValueId; N]> {
        self.attempt(|m| m.take::<T>(value)?.1.inputs_of(op))
    }

    /// Takes a multiplication or a division by a constant, and gives its operand and the factor.
    pub fn scaled(&mut self, value: ValueId) -> Option<(ValueId, f32)> {
        self.attempt(|m| {
            if let Some([x, divisor]) = m.inputs(Binary::Div, value) {
                return Some((x, m.fact(divisor).number()?.recip()));
            }
            let factors = m.inputs(Binary::Mul, value)?;
            m.either(factors, |m, x, factor| Some((x, m.fact(factor).number()?)))
        })
    }

    /// The constant that `op` makes of constants.
    pub fn derive(&self, name: &str, op: impl Op, inputs: &[Option<ValueId>]) -> Option<Value> {
        let value = self.graph().apply(&(Arc::new(op) as _), inputs).ok()?.pop()?;
        value.constant.is_some().then(|| Value { name: name.into(), ..value })
    }
}

impl Node {
    /// The inputs, if the operator is `op` and has `N` of them.
    pub(super) fn inputs_of<T: Op + PartialEq, const N: usize>(
        &self,
        op: T,
    ) -> Option<[ValueId; N]> {
        self.op.downcast::<T>().filter(|own| **own == op)?;
        self.inputs.iter().copied().collect::<Option<Vec<_>>>()?.try_into().ok()
    }
}

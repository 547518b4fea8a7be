//! Recognises the attentions that share a mask, and the weights of a masked mean.

use std::collections::HashMap;

use despina_kernels::Fill;
use despina_ops::{
    Attention, Binary, CONDITION, Cast, Expand, Fit, MASK, Op, Pairwise, Slice, Value as Known,
    Where,
};
use despina_tensor::{DType, Dim};

use crate::graph::{Graph, Node, ValueId};

/// Exporters repeat the last few steps of a mask in each layer.
const REPEATED_STEPS: usize = 6;

/// What decides which keys an attention's queries see.
#[derive(Clone, Copy)]
pub(super) struct Sight {
    /// The mask and the condition.
    pub inputs: [Option<ValueId>; 2],
    pub fill: Option<Fill>,
}

impl Sight {
    /// Only for an attention on four axes, whose masks alone decide it.
    pub fn of<'a>(graph: &Graph, node: &'a Node) -> Option<(&'a Attention, Self)> {
        let attention = node.op.downcast::<Attention>().filter(|_| graph.is_regular(node))?;
        let is_plain = attention.rules.window == [None; 2]
            && node.inputs.iter().skip(CONDITION + 1).all(Option::is_none)
            && matches!(node.outputs[..], [output] if graph[output].fact.rank() == 4);
        let inputs = [MASK, CONDITION].map(|index| node.input(index));
        let keys = graph[node.input(1)?].fact.shape.get(attention.orders[1][3]);
        let covers_keys = attention.fit != Fit::ShortMasks
            || inputs.iter().flatten().all(|&mask| graph[mask].fact.shape.last() == keys);
        (is_plain && covers_keys)
            .then_some((attention, Self { inputs, fill: attention.rules.fill }))
    }
}

pub(super) struct Producers<'a> {
    graph: &'a Graph,
    nodes: HashMap<ValueId, &'a Node>,
}

impl<'a> Producers<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let single = graph.nodes.iter().filter(|node| node.outputs.len() == 1);
        Self { graph, nodes: single.map(|node| (node.outputs[0], node)).collect() }
    }

    pub fn see_alike(&self, a: &Sight, b: &Sight) -> bool {
        a.fill == b.fill && self.all_equal(&a.inputs, &b.inputs, REPEATED_STEPS)
    }

    fn all_equal(&self, a: &[Option<ValueId>], b: &[Option<ValueId>], steps: usize) -> bool {
        let equal = |(a, b): (&Option<ValueId>, &Option<ValueId>)| {
            a == b || a.zip(*b).is_some_and(|(a, b)| self.equal(a, b, steps))
        };
        a.len() == b.len() && a.iter().zip(b).all(equal)
    }

    fn equal(&self, a: ValueId, b: ValueId, steps: usize) -> bool {
        let [of_a, of_b] = [a, b].map(|value| &self.graph[value].fact);
        if (of_a.dtype, &of_a.shape) != (of_b.dtype, &of_b.shape) {
            return false;
        }
        match (&of_a.value, &of_b.value, self.nodes.get(&a), self.nodes.get(&b)) {
            (Some(Known::Constant(a)), Some(Known::Constant(b)), ..) => a.bytes() == b.bytes(),
            (Some(Known::Symbolic(a)), Some(Known::Symbolic(b)), ..) => a == b,
            (.., Some(a), Some(b)) if steps > 0 => {
                is_same_step([&*a.op, &*b.op], of_a.dtype)
                    && self.all_equal(&a.inputs, &b.inputs, steps - 1)
            }
            _ => false,
        }
    }

    /// A tensor with one element for each token, which is zero only where `factor` is.
    pub fn token_weights(&self, mut factor: ValueId, tokens: &[Dim]) -> Option<ValueId> {
        loop {
            let fact = &self.graph[factor].fact;
            if Dim::product(fact.shape.strip_prefix(tokens)?).known() == Some(1) {
                return Some(factor);
            }
            let node = self.nodes.get(&factor)?;
            factor = node.input(0)?;
            let source = &self.graph[factor].fact;
            let repeats = node.op.downcast::<Expand>().is_some() && source.rank() == fact.rank();
            let converts = node.op.downcast::<Cast>().is_some()
                && fact.dtype == DType::F32
                && (source.dtype.is_integer() || source.dtype == DType::Bool);
            (repeats || converts).then_some(())?;
        }
    }
}

/// Whether two operators give the same, if their inputs and the form of their outputs are equal.
fn is_same_step(ops: [&dyn Op; 2], output: DType) -> bool {
    fn both<T: Op>([a, b]: [&dyn Op; 2]) -> Option<(&T, &T)> {
        a.downcast().zip(b.downcast())
    }
    ops.iter().all(|op| op.is_view())
        || both::<Where>(ops).is_some()
        || both::<Expand>(ops).is_some()
        || both::<Slice>(ops).is_some()
        || both::<Cast>(ops).is_some() && matches!(output, DType::Bool | DType::F32)
        || both::<Binary>(ops).is_some_and(|(a, b)| a == b)
        || both::<Pairwise>(ops).is_some_and(|(a, b)| a == b)
}

//! Finds the values of which only the rows of live tokens are needed.
//!
//! Which tokens are live is left to the run. They include all that the readers below take, and all
//! that a live query sees, so a live row never depends on a dead one but through a factor of zero.

use std::sync::Arc;

use despina_kernels::{Activation, Function};
use despina_ops::{
    Attention, Binary, Cast, Fact, LayerNorm, LiveTokens, MatMul, Pairwise, Reduce, Selection,
    Split, Unary,
};
use despina_tensor::{DType, Dim};

use super::add_sizes;
use super::live::{Skippable, can_skip_rows};
use super::masks::{Producers, Sight};
use super::needs::{Parts, needed_parts};
use super::picked::selection_of;
use super::place::{Place, query_axis};
use crate::graph::{Graph, Node, Value, ValueId};

/// Whether the outputs' rows for padded tokens must be right.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::fusion) enum Padding {
    Wanted,
    Unwanted,
}

impl Padding {
    /// The largest term of a mask that hides a key.
    fn hidden(self) -> f32 {
        match self {
            // Only scores that are close to overflowing could outweigh it.
            Self::Wanted => -1e30,
            Self::Unwanted => -1e3,
        }
    }
}

/// Where a value has its sequences, and their tokens.
pub(super) type Tokens = [Place; 2];

struct Tracing<'a> {
    graph: &'a Graph,
    producers: Producers<'a>,
    /// The numbers of sequences and of tokens.
    sizes: [Dim; 2],
    sight: Sight,
    picked: Vec<Selection>,
    weights: Vec<ValueId>,
}

/// Adds the node that tells the live tokens, if any product needs only those.
pub(super) fn trace(graph: &mut Graph, padding: Padding) -> Option<Skippable> {
    let (first, sizes, sight) =
        graph.nodes.iter().find_map(|node| masked_attention(graph, node))?;
    let (producers, picked, weights) = (Producers::new(graph), Vec::new(), Vec::new());
    let mut tracing = Tracing { graph, producers, sizes: sizes.clone(), sight, picked, weights };
    let of_output = |id| leading(&sizes, &graph[id].fact).filter(|_| padding == Padding::Unwanted);
    let needed = needed_parts(graph, of_output, |node, tokens| {
        tokens.and_then(|tokens| tracing.through(node, tokens)).or_else(|| tracing.read_by(node))
    });
    graph.nodes.iter().find(|node| can_skip_rows(graph, node, &needed))?;

    let (Tracing { picked, weights, .. }, origins) = (tracing, first.origins.clone());
    let fact = Fact::new(DType::Bool, sizes.to_vec());
    let live = graph.add(Value { name: "live tokens".into(), ..fact.into() });
    let sizes = add_sizes(graph, "number of tokens".into(), sizes.into());
    let inputs = [Some(sizes)].into_iter().chain(sight.inputs).chain(weights.into_iter().map(Some));
    let node = Node {
        op: Arc::new(LiveTokens { fill: sight.fill, hidden: padding.hidden(), picked }),
        label: "LiveTokens".into(),
        inputs: inputs.collect(),
        outputs: vec![live],
        origins,
        bodies: Vec::new(),
    };
    Some(Skippable::new(graph, node, needed))
}

/// An attention among tokens whose masks are not constants, with its sequences and tokens.
fn masked_attention<'a>(graph: &Graph, node: &'a Node) -> Option<(&'a Node, [Dim; 2], Sight)> {
    let (attention, sight) = Sight::of(graph, node)?;
    let (output, keys) = (&graph[node.outputs[0]].fact.shape, &graph[node.input(1)?].fact.shape);
    let sizes = [0, query_axis(attention, 4)].map(|axis| output[axis].clone());
    let varies = sight.inputs.iter().flatten().any(|&mask| graph[mask].constant.is_none());
    (varies && keys[attention.orders[1][3]] == sizes[1]).then_some((node, sizes, sight))
}

fn on_axes(sizes: &[Dim; 2], axes: [usize; 2]) -> Tokens {
    [0, 1].map(|index| Place::new(axes[index], &sizes[index]))
}

fn fitting(tokens: Tokens, fact: &Fact) -> Option<Tokens> {
    tokens.iter().all(|place| place.fits(fact)).then_some(tokens)
}

fn leading(sizes: &[Dim; 2], fact: &Fact) -> Option<Tokens> {
    fitting(on_axes(sizes, [0, 1]), fact)
}

impl Tracing<'_> {
    /// What a node needs of its inputs, to compute the live rows of its output.
    fn through(&self, node: &Node, tokens: &Tokens) -> Option<Parts<Tokens>> {
        let wanted: Parts<Tokens> = if node.op.downcast::<Attention>().is_some() {
            let (attention, sight) = Sight::of(self.graph, node)?;
            let is_usual = *tokens == on_axes(&self.sizes, [0, query_axis(attention, 4)]);
            (is_usual && self.producers.see_alike(&sight, &self.sight)).then_some(())?;
            let operands = attention.orders.iter().zip([2, 3, 2]);
            operands
                .map(|(order, axis)| Some(on_axes(&self.sizes, [order[0], order[axis]])))
                .collect()
        } else if node.op.downcast::<Split>().is_some() {
            // They fit the input too, unless it is split between them.
            vec![Some(tokens.clone())]
        } else {
            let [sequences, rows] =
                tokens.each_ref().map(|place| place.in_inputs(self.graph, node));
            let pairs = sequences?.into_iter().zip(rows?);
            let wanted = Vec::from_iter(pairs.map(|(sequences, rows)| Some([sequences?, rows?])));
            stays_finite(node, &wanted).then_some(wanted)?
        };
        let inputs = wanted.into_iter().zip(self.graph.facts(&node.inputs));
        Some(inputs.map(|(tokens, fact)| fitting(tokens?, fact?)).collect())
    }

    /// Takes note of a node that reads only some tokens, whatever is needed of its output.
    fn read_by(&mut self, node: &Node) -> Option<Parts<Tokens>> {
        let tokens_of = |value: ValueId| leading(&self.sizes, &self.graph[value].fact);
        if let Some((Place { axis: 1, .. }, selection)) = selection_of(self.graph, node) {
            let tokens = tokens_of(node.input(0)?)?;
            self.picked.push(selection);
            return Some(vec![Some(tokens)]);
        }
        let factors: [ValueId; 2] = node.inputs_of(Binary::Mul)?;
        let [a, b] = factors.map(|factor| self.graph[factor].fact.rank());
        (0..2).filter(|_| a == b).find_map(|index| {
            let mut wanted = vec![None, None];
            wanted[index] = Some(tokens_of(factors[index])?);
            self.weights.push(self.producers.token_weights(factors[1 - index], &self.sizes)?);
            Some(wanted)
        })
    }
}

/// Whether a dead row stays finite, whatever it holds: zero times infinity would reach a live one.
fn stays_finite(Node { op, .. }: &Node, wanted: &Parts<Tokens>) -> bool {
    if let Some(norm) = op.downcast::<LayerNorm>() {
        return norm.epsilon >= f32::MIN_POSITIVE;
    }
    if let Some(product) = op.downcast::<MatMul>() {
        return product.activation != Activation::Sqrt;
    }
    match op.downcast::<Binary>() {
        Some(Binary::Div) => wanted[1].is_none(),
        Some(binary) => *binary != Binary::Pow,
        None => {
            op.downcast() != Some(&Unary(Activation::Sqrt))
                && matches!(op.downcast(), None | Some(Function::Neg))
                && op.downcast::<Pairwise>().is_none()
                && op.downcast::<Reduce>().is_none()
                && op.downcast::<Cast>().is_none()
        }
    }
}

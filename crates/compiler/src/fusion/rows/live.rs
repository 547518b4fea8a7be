//! Makes the products that need only live tokens leave out the others.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use despina_ops::{BIAS, LIVE, LiveProduct, MatMul, WEIGHTS};
use despina_tensor::Dim;

use super::needs::Parts;
use super::padding::Tokens;
use crate::graph::{Graph, Node, ValueId};

pub(super) struct Skippable {
    /// The flags of the live tokens.
    live: ValueId,
    needed: Parts<Tokens>,
}

/// Whether it is a product with a row for each token, in order, and only the live ones are needed.
pub(super) fn can_skip_rows(graph: &Graph, node: &Node, needed: &Parts<Tokens>) -> bool {
    let Some(matmul) = node.op.downcast::<MatMul>() else { return false };
    let Some(Some([sequences, tokens])) = needed.get(node.outputs[0].0) else { return false };
    let (shape, inputs) = (&graph[node.outputs[0]].fact.shape, graph.facts(&node.inputs));
    let Some((columns, rows)) = shape.split_last() else { return false };
    let is_per_column =
        |bias: &[Dim]| bias.last() == Some(columns) && Dim::product(bias) == *columns;
    let bias = inputs.get(BIAS).copied().flatten();
    !matmul.transposed[0]
        && inputs[WEIGHTS].is_some_and(|weights| weights.rank() == 2)
        && bias.is_none_or(|bias| matmul.beta == 1.0 && is_per_column(&bias.shape))
        && sequences.blocks(shape).known() == Some(1)
        && tokens.blocks(shape) == sequences.rows
        && Dim::product(rows) == &sequences.rows * &tokens.rows
}

impl Skippable {
    /// Puts `node`, which gives the flags, and all that it needs before the other nodes.
    pub fn new(graph: &mut Graph, node: Node, needed: Parts<Tokens>) -> Self {
        let live = node.outputs[0];
        graph.nodes.push(node);
        let outputs = std::mem::replace(&mut graph.outputs, vec![live]);
        let others = graph.prune(|_| false);
        graph.nodes.extend(others);
        graph.outputs = outputs;
        Self { live, needed }
    }

    pub fn skip(self, graph: &mut Graph) {
        let first = graph.nodes.iter().position(|node| node.outputs == [self.live]).expect("added");
        let products = Vec::from_iter(
            (first..graph.nodes.len())
                .filter(|&index| can_skip_rows(graph, &graph.nodes[index], &self.needed)),
        );
        if products.is_empty() {
            graph.nodes.remove(first);
            return;
        }
        let dense = handed_over(graph, &products);
        for index in products {
            let node = &mut graph.nodes[index];
            let product = node.op.downcast::<MatMul>().expect("checked").clone();
            let ends = [node.input(0).expect("mandatory"), node.outputs[0]];
            node.op = Arc::new(LiveProduct { product, dense: ends.map(|id| dense.contains(&id)) });
            node.inputs.resize(LIVE, None);
            node.inputs.push(Some(self.live));
        }
        self.rename_changed(graph);
    }

    /// An observer must not take a value whose dead rows have changed for the model's own.
    fn rename_changed(&self, graph: &mut Graph) {
        let mut changed = HashSet::from([self.live]);
        for node in &graph.nodes {
            if node.inputs.iter().flatten().any(|input| changed.contains(input)) {
                let is_partial = |id: &&ValueId| matches!(self.needed.get(id.0), Some(Some(_)));
                changed.extend(node.outputs.iter().filter(is_partial));
            }
        }
        for id in changed.into_iter().filter(|id| *id != self.live && !graph.outputs.contains(id)) {
            let value = &mut graph.values[id.0];
            (value.name, value.is_partial) = (format!("live rows of {}", value.name), true);
        }
    }
}

/// The outputs of `products` that nothing reads but others of them, as their left operands.
fn handed_over(graph: &Graph, products: &[usize]) -> HashSet<ValueId> {
    let products = products.iter().map(|&index| &graph.nodes[index]);
    let mut other_reads =
        HashMap::<_, usize>::from_iter(products.clone().map(|p| (p.outputs[0], 0)));
    for value in graph.nodes.iter().flat_map(Node::reads).chain(graph.outputs.iter().copied()) {
        other_reads.entry(value).and_modify(|count| *count += 1);
    }
    for left in products.filter_map(|product| product.input(0)) {
        other_reads.entry(left).and_modify(|count| *count -= 1);
    }
    other_reads.into_iter().filter(|(_, count)| *count == 0).map(|(value, _)| value).collect()
}

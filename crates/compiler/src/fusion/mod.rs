//! The second stage: patterns of nodes become single operators.

mod activation;
mod attention;
mod epilogue;
mod formula;
mod gelu;
mod layer_norm;
mod matcher;
mod rewriter;

use despina_ops::Cast;

use crate::SourceGraph;
use crate::graph::{Graph, Node, Value, ValueId};
use matcher::Matcher;
use rewriter::{Patch, Rewriter};

/// Looks backwards from the last node of a pattern.
type Fusion = fn(&mut Matcher, &Node) -> Option<Patch>;

/// One sweep of the graph each. Epilogues come last, or they would take the products of attention.
const SWEEPS: &[&[Fusion]] = &[
    &[
        layer_norm::normalization,
        layer_norm::affine,
        gelu::spelled_out,
        activation::clip,
        activation::swish,
        activation::mish,
        activation::hard_sigmoid,
        activation::hard_swish,
        attention::core,
        attention::merged_heads,
    ],
    &[epilogue::batch_norm, epilogue::bias, epilogue::residual, epilogue::activation],
];

pub struct FusedGraph {
    pub(crate) graph: Graph,
    /// Nodes of which only the shape is used. They never run, but each plan checks them.
    pub(crate) measured: Vec<Node>,
}

impl FusedGraph {
    pub fn new(source: &SourceGraph) -> Self {
        let Self { mut graph, measured } = Self::unfused(source);
        bypass_identities(&mut graph);
        let mut rewriter = Rewriter::new(graph);
        SWEEPS.iter().for_each(|fusions| rewriter.sweep(fusions));
        Self { graph: rewriter.finish(), measured }
    }

    /// One operator for each node, apart from the arithmetic on shapes.
    pub fn unfused(source: &SourceGraph) -> Self {
        let mut graph = source.graph.clone();
        let mut measured = graph.prune(Value::is_symbolic);
        measured.retain(|node| !graph[node.outputs[0]].is_symbolic());
        Self { graph, measured }
    }
}

/// Reshapes and casts that change nothing would hide the patterns that they stand in.
fn bypass_identities(graph: &mut Graph) {
    let mut same = Vec::from_iter((0..graph.values.len()).map(ValueId));
    for node in &mut graph.nodes {
        node.inputs.iter_mut().flatten().for_each(|input| *input = same[input.0]);
        if let (true, Some(input)) =
            (node.op.is_view() || node.op.downcast::<Cast>().is_some(), node.input(0))
        {
            let (before, after) =
                (&graph.values[input.0].fact, &graph.values[node.outputs[0].0].fact);
            if (before.dtype, &before.shape) == (after.dtype, &after.shape) {
                same[node.outputs[0].0] = input;
            }
        }
    }
    graph.prune(Value::is_symbolic);
}

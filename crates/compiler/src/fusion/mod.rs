//! The second stage: patterns of nodes become single operators.

mod activation;
mod attention;
mod dequantized;
mod epilogue;
mod formula;
mod gelu;
mod group_norm;
mod integer_epilogue;
mod layer_norm;
mod matcher;
mod quantized;
mod rewriter;
mod rows;

use despina_ops::Cast;

use crate::SourceGraph;
use crate::graph::{Graph, Node, Value, ValueId};
use matcher::Matcher;
use rewriter::{Patch, Rewriter};
use rows::Padding;

/// Looks backwards from the last node of a pattern.
type Fusion = fn(&mut Matcher, &Node) -> Option<Patch>;

/// These come first, while the weights are still integers.
const ONTO_INTEGERS: &[Fusion] = &[quantized::product, quantized::moved, quantized::elementwise];

/// One sweep of the graph each. Epilogues come last, or they would take the products of attention.
const SWEEPS: &[&[Fusion]] = &[
    &[
        layer_norm::root_mean_square,
        layer_norm::centring,
        layer_norm::affine,
        group_norm::reshaped_instances,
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
    &[
        integer_epilogue::cast,
        integer_epilogue::scale,
        integer_epilogue::term,
        integer_epilogue::activation,
        integer_epilogue::quantization,
        // Some activations have only now been recognised.
        quantized::elementwise,
    ],
];

pub struct FusedGraph {
    pub(crate) graph: Graph,
    /// Nodes of which only the shape is used. They never run, but each plan checks them.
    pub(crate) measured: Vec<Node>,
    pub(crate) obstacle_to_planning: Option<String>,
}

impl FusedGraph {
    pub fn new(source: &SourceGraph) -> Self {
        Self::unfused(source).fused()
    }

    /// As [`new`](Self::new), where the outputs may hold anything finite for padded tokens.
    pub fn skipping_padding(source: &SourceGraph) -> Self {
        Self::unfused(source).fused_with(Padding::Unwanted)
    }

    /// One operator for each node, apart from the arithmetic on shapes.
    pub fn unfused(source: &SourceGraph) -> Self {
        Self::of(source.graph.clone())
    }

    pub(crate) fn fused(self) -> Self {
        self.fused_with(Padding::Wanted)
    }

    fn fused_with(self, padding: Padding) -> Self {
        let mut graph = fuse(self.graph);
        // Skipping padding moves nodes, and without a plan their order tells the sizes.
        rows::leave_out_unread(&mut graph, self.obstacle_to_planning.is_none().then_some(padding));
        Self { graph, ..self }
    }

    pub(crate) fn of(mut graph: Graph) -> Self {
        let mut measured = Vec::new();
        let obstacle_to_planning = graph.obstacle_to_planning();
        // Without a plan, a node is checked and tells its sizes only by running.
        if obstacle_to_planning.is_none() {
            measured = graph.prune(Value::is_symbolic);
            measured.retain(|node| !graph[node.outputs[0]].is_symbolic());
        }
        Self { graph: without_symbolic_nodes(graph), measured, obstacle_to_planning }
    }
}

fn without_symbolic_nodes(mut graph: Graph) -> Graph {
    graph.for_each_body(&without_symbolic_nodes);
    graph.nodes.retain(|node| !node.outputs.iter().all(|id| graph.values[id.0].is_symbolic()));
    graph
}

fn fuse(mut graph: Graph) -> Graph {
    bypass_identities(&mut graph);
    graph.for_each_body(&fuse);
    graph = swept(graph, &[ONTO_INTEGERS]);
    dequantized::compute_at_load(&mut graph);
    swept(graph, SWEEPS)
}

fn swept(graph: Graph, sweeps: &[&[Fusion]]) -> Graph {
    let mut rewriter = Rewriter::new(graph);
    sweeps.iter().for_each(|fusions| rewriter.sweep(fusions));
    let mut graph = rewriter.finish();
    dequantized::drop_unread(&mut graph);
    graph
}

/// Reshapes and casts that change nothing would hide the patterns that they stand in.
fn bypass_identities(graph: &mut Graph) {
    let mut same = Vec::from_iter((0..graph.values.len()).map(ValueId));
    graph.nodes.retain_mut(|node| {
        node.redirect(&same);
        let (true, Some(input), &[output]) = (
            node.op.is_view() || node.op.downcast::<Cast>().is_some(),
            node.input(0),
            &node.outputs[..],
        ) else {
            return true;
        };
        let (before, after) = (&graph.values[input.0].fact, &graph.values[output.0].fact);
        let changes = !(before.is_shaped() && after.is_shaped())
            || (before.dtype, &before.shape) != (after.dtype, &after.shape);
        if !changes {
            same[output.0] = input;
        }
        changes || graph.outputs.contains(&output)
    });
}

//! What is left of dequantisation once the integer kernels have taken their share.

use despina_ops::{BlockRecords, Dequantize, DequantizePacked};

use crate::Constant;
use crate::graph::{Graph, Node, Value};

/// Removes each DequantizeLinear whose readers now read its integers.
pub(super) fn drop_unread(graph: &mut Graph) {
    let mut read = vec![false; graph.values.len()];
    let reads = graph.nodes.iter().flat_map(Node::reads).chain(graph.outputs.iter().copied());
    reads.for_each(|value| read[value.0] = true);
    graph.nodes.retain(|node| {
        node.op.downcast::<Dequantize>().is_none()
            || node.outputs.iter().any(|id| read[id.0] || !graph.values[id.0].is_foreseen())
    });
}

/// Turns dequantised weights, and what follows from them, into constants that the load computes.
/// The import must not: a compiled file would hold the larger form.
pub(super) fn compute_at_load(graph: &mut Graph) {
    let mut is_new = vec![false; graph.values.len()];
    for node in std::mem::take(&mut graph.nodes) {
        let follows = node.bodies.is_empty() && node.inputs.iter().flatten().any(|id| is_new[id.0]);
        let constants = match decoded(graph, &node) {
            None if follows => folded(graph, &node),
            decoded => decoded.map(|constant| vec![constant]),
        };
        let Some(constants) = constants else {
            graph.nodes.push(node);
            continue;
        };
        for (id, constant) in node.outputs.iter().zip(constants) {
            let name = std::mem::take(&mut graph.values[id.0].name);
            (graph.values[id.0], is_new[id.0]) = (Value { name, ..constant.into() }, true);
        }
    }
}

fn decoded(graph: &Graph, Node { op, inputs, outputs, .. }: &Node) -> Option<Constant> {
    let decodes = op.downcast::<Dequantize>().is_some()
        || op.downcast::<DequantizePacked>().is_some()
        || op.downcast::<BlockRecords>().is_some();
    let constant =
        |id: &Option<_>| id.map_or(Some(None), |id| graph[id].constant.clone().map(Some));
    let inputs = decodes.then(|| inputs.iter().map(constant).collect::<Option<Vec<_>>>())??;
    Constant::computed(graph[outputs[0]].fact.clone(), op, &inputs, 0).ok()?
}

fn folded(graph: &Graph, node: &Node) -> Option<Vec<Constant>> {
    node.outputs.iter().all(|&id| graph[id].is_foreseen()).then_some(())?;
    graph.apply(&node.op, &node.inputs).ok()?.into_iter().map(|value| value.constant).collect()
}

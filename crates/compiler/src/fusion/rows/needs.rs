//! The walk from the outputs to the inputs that finds which part of each value is read.

use crate::graph::{Graph, Node, ValueId};

/// A part for each of a node's inputs, or `None` for the whole. Missing entries are whole too.
pub(super) type Parts<T> = Vec<Option<T>>;

/// For each value, the part that all its readers agree on; `None` if the whole is needed.
///
/// `of_inputs` is given a node, and the part that is needed of each of its outputs.
pub(super) fn needed_parts<T: PartialEq>(
    graph: &Graph,
    of_output: impl Fn(ValueId) -> Option<T>,
    mut of_inputs: impl FnMut(&Node, Option<&T>) -> Option<Parts<T>>,
) -> Parts<T> {
    let mut parts = Vec::from_iter(graph.values.iter().map(|_| None));
    let mut is_read = vec![false; graph.values.len()];
    let mut read = |parts: &mut Parts<T>, value: ValueId, part: Option<T>| {
        let agrees = !std::mem::replace(&mut is_read[value.0], true) || parts[value.0] == part;
        parts[value.0] = part.filter(|_| agrees);
    };
    graph.outputs.iter().for_each(|&output| read(&mut parts, output, of_output(output)));
    for node in graph.nodes.iter().rev() {
        let Some(&output) = node.outputs.first().filter(|_| graph.is_regular(node)) else {
            node.reads().into_iter().for_each(|value| read(&mut parts, value, None));
            continue;
        };
        let is_common =
            |part: &&T| node.outputs.iter().all(|id| parts[id.0].as_ref() == Some(part));
        let part = parts[output.0].as_ref().filter(is_common);
        let mut wanted = of_inputs(node, part).into_iter().flatten();
        for input in &node.inputs {
            if let (Some(input), part) = (*input, wanted.next().flatten()) {
                read(&mut parts, input, part);
            }
        }
    }
    parts
}

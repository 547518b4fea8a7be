//! An order in which a model's nodes can run. Editing tools do not always keep one.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use despina_tensor::{Result, bail};

use super::GraphProto;

/// The indices of the nodes that the outputs need: producers first, and otherwise as in the file.
pub(super) fn runnable_order(
    GraphProto { node: nodes, output: wanted, .. }: &GraphProto,
) -> Result<Vec<usize>> {
    let outputs = nodes
        .iter()
        .enumerate()
        .flat_map(|(index, node)| node.output.iter().map(move |name| (name, index)));
    let producers: HashMap<_, _> = outputs.filter(|(name, _)| !name.is_empty()).collect();
    let (mut consumers, mut waiting) = (vec![Vec::new(); nodes.len()], vec![0; nodes.len()]);
    for (index, node) in nodes.iter().enumerate() {
        for &producer in node.reads().filter_map(|name| producers.get(name)) {
            consumers[producer].push(index);
            waiting[index] += 1;
        }
    }
    let mut ready =
        BinaryHeap::from_iter((0..nodes.len()).filter(|&index| waiting[index] == 0).map(Reverse));
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &consumer in &consumers[index] {
            waiting[consumer] -= 1;
            ready.extend((waiting[consumer] == 0).then_some(Reverse(consumer)));
        }
    }
    if let Some(index) = waiting.iter().position(|&count| count > 0) {
        bail!(InvalidModel, "the graph has a cycle that {} waits for", nodes[index].origin(index));
    }
    let mut needed = HashSet::<_>::from_iter(wanted.iter().map(|output| &output.name));
    order.reverse();
    order.retain(|&index| {
        let live = nodes[index].output.iter().any(|name| !name.is_empty() && needed.contains(name));
        needed.extend(nodes[index].reads().filter(|_| live));
        live
    });
    order.reverse();
    Ok(order)
}

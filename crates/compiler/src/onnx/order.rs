//! An order in which a model's nodes can run. Editing tools do not always keep one.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use despina_tensor::{Result, bail};

use super::NodeProto;

/// The nodes' indices, producers first, and otherwise as the file has them.
pub(super) fn runnable_order(nodes: &[NodeProto]) -> Result<Vec<usize>> {
    let outputs = nodes
        .iter()
        .enumerate()
        .flat_map(|(index, node)| node.output.iter().map(move |name| (name, index)));
    let producers: HashMap<_, _> = outputs.filter(|(name, _)| !name.is_empty()).collect();
    let (mut consumers, mut waiting) = (vec![Vec::new(); nodes.len()], vec![0; nodes.len()]);
    for (index, node) in nodes.iter().enumerate() {
        for &producer in node.input.iter().filter_map(|name| producers.get(name)) {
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
    match waiting.iter().position(|&count| count > 0) {
        Some(index) => bail!(
            InvalidModel,
            "the graph has a cycle that {} waits for",
            nodes[index].origin(index)
        ),
        None => Ok(order),
    }
}

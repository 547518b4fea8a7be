//! Leaves out the rows that no output depends on.

mod live;
mod masks;
mod needs;
mod padding;
mod picked;
mod place;

use despina_ops::Fact;
use despina_tensor::{DType, Dim};

use crate::Constant;
use crate::graph::{Graph, Value, ValueId};
pub(super) use padding::Padding;

pub(super) fn leave_out_unread(graph: &mut Graph, padding: Option<Padding>) {
    // Padding is traced while every attention still has all its queries.
    let skippable = padding.and_then(|padding| padding::trace(graph, padding));
    picked::compute_only_picked(graph);
    if let Some(skippable) = skippable {
        skippable.skip(graph);
    }
}

/// Adds a list of sizes, for an operand that is only planned.
fn add_sizes(graph: &mut Graph, name: String, sizes: Vec<Dim>) -> ValueId {
    let fact = Fact::sized(DType::I64, &[sizes.len()]).holding(sizes).expect("valid sizes");
    let constant = fact.tensor().cloned().map(Constant::small);
    graph.add(Value { name, constant, ..fact.into() })
}

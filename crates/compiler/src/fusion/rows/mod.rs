//! Leaves out the rows that no output depends on.

mod needs;
mod picked;
mod place;

use despina_ops::Fact;
use despina_tensor::{DType, Dim};

use crate::Constant;
use crate::graph::{Graph, Value, ValueId};
pub(super) use picked::compute_only_picked;

/// Adds a list of sizes, for an operand that is only planned.
fn add_sizes(graph: &mut Graph, name: String, sizes: Vec<Dim>) -> ValueId {
    let fact = Fact::sized(DType::I64, &[sizes.len()]).holding(sizes).expect("valid sizes");
    let constant = fact.tensor().cloned().map(Constant::small);
    graph.add(Value { name, constant, ..fact.into() })
}

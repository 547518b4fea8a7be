//! Moves a Gather or Slice of a few rows to before the products that compute them.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use despina_ops::{Attention, BlockMatMul, Fact, MatMul, Operands, PickRows, Selection, View};
use despina_tensor::Dim;

use super::add_sizes;
use super::needs::{Parts, needed_parts};
use super::place::Place;
use crate::graph::{Graph, Node, Origin, Value, ValueId};

/// Stands for an open axis, to tell a few rows from all but a few.
const LONG_AXIS: usize = 1 << 12;

#[derive(Clone)]
struct Rows {
    place: Place,
    selection: Selection,
    /// The node that picks them, which an error must name.
    origins: Vec<Origin>,
}

impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        (&self.place, &self.selection) == (&other.place, &other.selection)
    }
}

impl Rows {
    /// The rows that a node picks, if they are at most half of them.
    fn picked_by(graph: &Graph, node: &Node) -> Option<Self> {
        let (place, selection) = selection_of(graph, node)?;
        let size = place.rows.size().unwrap_or(LONG_AXIS);
        let count = selection.count(&Dim::of(size)).size()?;
        let rows = Self { place, selection, origins: node.origins.clone() };
        (1..=size / 2).contains(&count).then_some(rows)
    }

    fn in_inputs(&self, graph: &Graph, node: &Node) -> Option<Parts<Self>> {
        let places = self.place.in_inputs(graph, node)?.into_iter();
        Some(places.map(|place| Some(Self { place: place?, ..self.clone() })).collect())
    }

    /// A value for these rows of `whole`. Its name tells observers that it is only a part.
    fn add_part_of(&self, graph: &mut Graph, whole: ValueId) -> ValueId {
        let (Value { name, fact, .. }, place) = (&graph[whole], &self.place);
        let mut fact = fact.like();
        fact.shape[place.axis] = place.size_with(&self.selection.count(&place.rows));
        graph.add(Value { name: format!("picked rows of {name}"), is_partial: true, ..fact.into() })
    }
}

/// What a Gather or Slice takes, if that is on one axis.
pub(super) fn selection_of(graph: &Graph, node: &Node) -> Option<(Place, Selection)> {
    let facts = graph.is_regular(node).then(|| graph.facts(&node.inputs))?;
    let [(axis, selection)] = Selection::made_by(&*node.op, Operands(&facts))?.try_into().ok()?;
    Some((Place::new(axis, &facts[0]?.shape[axis]), selection))
}

pub(super) fn compute_only_picked(graph: &mut Graph) {
    let of_inputs = |node: &Node, rows: Option<&Rows>| {
        let Some(wanted) = rows.and_then(|rows| rows.in_inputs(graph, node)) else {
            return Some(vec![Rows::picked_by(graph, node)]);
        };
        let fits =
            |rows: &Rows, fact: Option<&Fact>| fact.is_some_and(|fact| rows.place.fits(fact));
        let inputs = wanted.into_iter().zip(graph.facts(&node.inputs));
        Some(inputs.map(|(rows, fact)| rows.filter(|rows| fits(rows, fact))).collect())
    };
    let needed = needed_parts(graph, |_| None, of_inputs);
    let mut narrowing = Narrowing { graph, narrowed: HashMap::new(), picks: HashMap::new() };
    for node in take(&mut narrowing.graph.nodes) {
        let rows = node.outputs.first().and_then(|output| needed[output.0].as_ref());
        let node = narrowing.rewritten(node, rows);
        narrowing.graph.nodes.push(node);
    }
}

struct Narrowing<'a> {
    graph: &'a mut Graph,
    /// The parts that are computed in the place of whole values.
    narrowed: HashMap<ValueId, ValueId>,
    /// The parts that have been copied out of whole values.
    picks: HashMap<ValueId, Vec<(Rows, ValueId)>>,
}

impl Narrowing<'_> {
    /// Narrowing starts at a product: before that, picking would cost about what it saves.
    fn rewritten(&mut self, mut node: Node, rows: Option<&Rows>) -> Node {
        let follows = node.inputs.iter().flatten().any(|input| self.narrowed.contains_key(input));
        if !follows && !is_product(&node) {
            return node;
        }
        match rows.and_then(|rows| Some((rows, rows.in_inputs(self.graph, &node)?))) {
            Some((rows, wanted)) => {
                for (input, rows) in node.inputs.iter_mut().zip(wanted) {
                    if let (Some(input), Some(rows)) = (input, rows) {
                        *input = self.part(*input, rows);
                    }
                }
                let part = rows.add_part_of(self.graph, node.outputs[0]);
                self.narrowed.insert(node.outputs[0], part);
                node.outputs[0] = part;
                if node.op.is_view() { self.as_reshape(node) } else { node }
            }
            // It is the node that picks, and its input has only those rows.
            None if follows => {
                node.inputs[0] = node.input(0).map(|whole| self.narrowed[&whole]);
                self.as_reshape(node)
            }
            None => node,
        }
    }

    fn part(&mut self, whole: ValueId, rows: Rows) -> ValueId {
        let picks = self.picks.entry(whole).or_default();
        let earlier = picks.iter().find(|(picked, _)| *picked == rows).map(|(_, part)| part);
        if let Some(&part) = self.narrowed.get(&whole).or(earlier) {
            return part;
        }
        let part = rows.add_part_of(self.graph, whole);
        picks.push((rows.clone(), part));
        let Rows { place: Place { axis, before, rows, after }, selection, origins } = rows;
        let name = format!("number of rows beside {}", self.graph[whole].name);
        let sizes = add_sizes(self.graph, name, vec![before, rows, after]);
        self.graph.nodes.push(Node {
            op: Arc::new(PickRows { axis, selection }),
            label: "PickRows".into(),
            inputs: vec![Some(whole), Some(sizes)],
            outputs: vec![part],
            origins,
            bodies: Vec::new(),
        });
        part
    }

    /// The node, with no other job than to give its input the shape of its output.
    fn as_reshape(&mut self, node: Node) -> Node {
        let Value { name, fact, .. } = self.graph[node.outputs[0]].clone();
        let shape = add_sizes(self.graph, format!("shape of {name}"), fact.shape);
        let inputs = vec![node.input(0), Some(shape)];
        Node { op: Arc::new(View::Reshape { allow_zero: true }), inputs, ..node }
    }
}

fn is_product(Node { op, .. }: &Node) -> bool {
    op.downcast::<MatMul>().is_some()
        || op.downcast::<BlockMatMul>().is_some()
        || op.downcast::<Attention>().is_some()
}

//! Applies patches, and makes the checks that keep every fusion sound.

use std::sync::Arc;

use despina_ops::{Op, Operands};

use super::{Fusion, Matcher};
use crate::graph::{Graph, Node, Value, ValueId};

/// The operator that takes the place of a matched pattern.
pub(super) struct Patch {
    op: Arc<dyn Op>,
    label: String,
    inputs: Vec<Option<ValueId>>,
    /// Inputs that are new constants.
    derived: Vec<(usize, Value)>,
}

impl Patch {
    pub fn new(label: impl Into<String>, op: Arc<dyn Op>, inputs: &[Option<ValueId>]) -> Self {
        Self { op, label: label.into(), inputs: inputs.to_vec(), derived: Vec::new() }
    }

    pub fn with_input(mut self, index: usize, value: ValueId) -> Self {
        self.inputs.resize(self.inputs.len().max(index + 1), None);
        self.inputs[index] = Some(value);
        self
    }

    pub fn with_constant(mut self, index: usize, value: Value) -> Self {
        self.derived.push((index, value));
        self
    }
}

pub(super) struct Rewriter {
    /// Its nodes stay in their places until the end, so that `producers` holds.
    pub graph: Graph,
    pub producers: Vec<Option<usize>>,
    /// How often each value is read, being an output of the graph included.
    pub uses: Vec<usize>,
    removed: Vec<bool>,
}

impl Rewriter {
    pub fn new(graph: Graph) -> Self {
        let (mut producers, mut uses) =
            (vec![None; graph.values.len()], vec![0; graph.values.len()]);
        for (index, node) in graph.nodes.iter().enumerate() {
            node.outputs.iter().for_each(|output| producers[output.0] = Some(index));
            node.reads().iter().for_each(|input| uses[input.0] += 1);
        }
        graph.outputs.iter().for_each(|output| uses[output.0] += 1);
        Self { removed: vec![false; graph.nodes.len()], graph, producers, uses }
    }

    pub fn sweep(&mut self, fusions: &[Fusion]) {
        for last in 0..self.graph.nodes.len() {
            if self.removed[last] || !self.graph.is_regular(&self.graph.nodes[last]) {
                continue;
            }
            for fusion in fusions {
                let mut matcher = Matcher::new(self);
                if let Some(patch) = fusion(&mut matcher, &self.graph.nodes[last]) {
                    self.apply(matcher.into_taken(), last, patch);
                }
            }
        }
    }

    /// Puts the patch in the place of `last`, unless that would change what the graph computes.
    fn apply(&mut self, inner: Vec<usize>, last: usize, mut patch: Patch) {
        for (index, value) in std::mem::take(&mut patch.derived) {
            patch = patch.with_input(index, self.graph.add(value));
            self.producers.push(None);
            self.uses.push(0);
        }
        let old =
            Vec::from_iter(inner.iter().chain([&last]).map(|&index| &self.graph.nodes[index]));
        if !old.iter().all(|node| self.graph.is_regular(node))
            || !self.is_self_contained(&old, &patch)
            || !self.gives_same_outputs(&self.graph.nodes[last], &patch)
        {
            return;
        }
        old.iter()
            .flat_map(|node| node.inputs.iter().flatten())
            .for_each(|input| self.uses[input.0] -= 1);
        patch.inputs.iter().flatten().for_each(|input| self.uses[input.0] += 1);
        let origins = old.iter().flat_map(|node| node.origins.clone()).collect();
        let (Patch { op, label, inputs, .. }, outputs) =
            (patch, self.graph.nodes[last].outputs.clone());
        self.graph.nodes[last] = Node { op, label, inputs, outputs, origins, bodies: Vec::new() };
        inner.into_iter().for_each(|index| self.removed[index] = true);
    }

    /// Whether nothing else needs the values in the middle of the pattern.
    fn is_self_contained(&self, old: &[&Node], patch: &Patch) -> bool {
        let reads = |value: &ValueId| {
            old.iter().flat_map(|node| &node.inputs).filter(|input| **input == Some(*value)).count()
        };
        let mut middle = old[..old.len() - 1].iter().flat_map(|node| &node.outputs);
        middle.all(|value| {
            reads(value) == self.uses[value.0] && !patch.inputs.contains(&Some(*value))
        })
    }

    /// A constant that broadcasts, for one, can give the pattern a larger shape than its data has.
    fn gives_same_outputs(&self, last: &Node, patch: &Patch) -> bool {
        let Ok(new) = patch.op.infer(Operands(&self.graph.facts(&patch.inputs))) else {
            return false;
        };
        let old = last.outputs.iter().map(|&id| &self.graph[id].fact);
        old.map(|fact| (fact.dtype, &fact.shape))
            .eq(new.iter().map(|fact| (fact.dtype, &fact.shape)))
    }

    pub fn finish(mut self) -> Graph {
        let mut removed = self.removed.into_iter();
        self.graph.nodes.retain(|_| removed.next() == Some(false));
        self.graph
    }
}

impl Graph {
    /// Patterns reason from shapes, so they must not take a node whose shapes only a run can tell.
    pub(super) fn is_regular(&self, node: &Node) -> bool {
        node.bodies.is_empty()
            && node.inputs.iter().flatten().all(|&input| self[input].fact.is_shaped())
            && node.outputs.iter().all(|&output| self[output].is_foreseen())
    }
}

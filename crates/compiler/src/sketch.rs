//! A graph that code writes, with no model file behind it.

use despina_ops::{Builder, Wire};

use crate::FusedGraph;
use crate::construction::Construction;
use crate::graph::ValueId;

#[derive(Default)]
pub struct Sketch(Construction);

impl Sketch {
    pub fn builder(&mut self) -> Builder<'_> {
        Builder::new(&mut self.0)
    }

    /// Drops what the outputs do not need, and fuses the rest.
    pub fn finish(self, outputs: impl Iterator<Item = Wire>) -> FusedGraph {
        let mut graph = self.0.graph;
        graph.outputs = outputs.map(|wire| ValueId(wire.0)).collect();
        graph.prune(|value| value.constant.is_some());
        FusedGraph::of(graph).fused()
    }
}

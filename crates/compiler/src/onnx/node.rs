//! Questions about a node as the model wrote it.

use std::collections::BTreeMap;

use super::{GraphProto, NodeProto};
use crate::Origin;

/// By operator, at any depth.
pub(crate) fn count_operators(nodes: &[NodeProto]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for node in nodes.iter().flat_map(NodeProto::with_nested) {
        *counts.entry(node.operator()).or_default() += 1;
    }
    counts
}

/// The standard domain has two names.
pub(crate) fn canonical(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

impl NodeProto {
    pub(super) fn identity(input: &str, output: &str) -> Self {
        Self {
            input: vec![input.into()],
            output: vec![output.into()],
            op_type: "Identity".into(),
            opset: Some(*despina_ops::OPSETS.start()),
            ..Self::default()
        }
    }

    pub(super) fn origin(&self, order: usize) -> Origin {
        let (inputs, outputs) = (self.input[..].into(), self.output[..].into());
        Origin { name: self.title().into(), operator: self.operator(), order, inputs, outputs }
    }

    /// With its domain, unless that is the standard one.
    pub(crate) fn operator(&self) -> String {
        match canonical(&self.domain) {
            "" => self.op_type.clone(),
            domain => format!("{domain}.{}", self.op_type),
        }
    }

    /// Its name, or else that of its first output.
    pub(crate) fn title(&self) -> &str {
        [&self.name].into_iter().chain(&self.output).find(|name| !name.is_empty()).map_or("", |n| n)
    }

    fn graphs(&self) -> impl Iterator<Item = &GraphProto> {
        self.attribute.iter().filter_map(|attribute| attribute.g.as_deref())
    }

    /// The node itself, and those of its graphs at any depth.
    pub(crate) fn with_nested(&self) -> Vec<&Self> {
        let nested = self.graphs().flat_map(|graph| &graph.node).flat_map(Self::with_nested);
        [self].into_iter().chain(nested).collect()
    }

    /// The names that it or anything in its graphs reads.
    pub(crate) fn reads(&self) -> impl Iterator<Item = &String> {
        let names = self.with_nested().into_iter().flat_map(|node| {
            let results = node.graphs().flat_map(|graph| &graph.output).map(|output| &output.name);
            node.input.iter().chain(results)
        });
        names.filter(|name| !name.is_empty())
    }
}

//! Adds nodes to an ONNX graph.

use std::collections::HashSet;

use crate::onnx::{AttributeProto, GraphProto, NodeProto};

/// Added nodes carry their own version, so they mean the same in every model.
const OPSET: i64 = 19;

pub(super) struct Editor<'a> {
    pub graph: &'a mut GraphProto,
    taken: HashSet<String>,
    own_nodes: usize,
}

impl<'a> Editor<'a> {
    pub fn new(graph: &'a mut GraphProto) -> Self {
        let mut taken = HashSet::from_iter(graph.input.iter().map(|input| input.name.clone()));
        for_each_name(graph, &mut |name| _ = taken.insert(name.clone()));
        Self { own_nodes: graph.node.len(), graph, taken }
    }

    pub fn fresh(&mut self, mut name: String) -> String {
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    /// Gives a tensor another name, except where it is an input of the model.
    pub fn rename(&mut self, old: &str, suffix: &str) -> String {
        let new = self.fresh(format!("{old}/{suffix}"));
        for_each_name(self.graph, &mut |name| {
            if name == old {
                name.clone_from(&new);
            }
        });
        new
    }

    /// Makes all that reads an input read a new tensor, which the caller must then compute.
    pub fn divert_readers(&mut self, input: &str) -> String {
        self.rename(input, "converted")
    }

    /// The node is named after its output.
    pub fn node(&mut self, operator: &str, inputs: &[&str], output: &str) -> &mut NodeProto {
        self.graph.node.push(NodeProto {
            input: inputs.iter().map(|&name| name.into()).collect(),
            output: vec![output.into()],
            op_type: operator.into(),
            opset: Some(OPSET),
            ..NodeProto::default()
        });
        self.graph.node.last_mut().expect("just pushed")
    }

    pub fn cast(&mut self, input: &str, output: &str, type_code: i32) {
        self.node("Cast", &[input], output).attribute.push(int("to", type_code.into()));
    }

    /// Puts the new nodes first, so that each runs as soon as it can.
    pub fn finish(self) {
        self.graph.node.rotate_left(self.own_nodes);
    }
}

pub(super) fn int(name: &str, i: i64) -> AttributeProto {
    AttributeProto { name: name.into(), i, kind: AttributeProto::INT, ..Default::default() }
}

/// Visits each mention of a tensor, but for the inputs of `graph` itself.
fn for_each_name(graph: &mut GraphProto, visit: &mut dyn FnMut(&mut String)) {
    let sparse = graph.sparse_initializer.iter_mut().filter_map(|tensor| tensor.values.as_mut());
    graph.initializer.iter_mut().chain(sparse).for_each(|tensor| visit(&mut tensor.name));
    graph.output.iter_mut().for_each(|output| visit(&mut output.name));
    for node in &mut graph.node {
        node.input.iter_mut().chain(&mut node.output).for_each(&mut *visit);
        for body in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
            body.input.iter_mut().for_each(|input| visit(&mut input.name));
            for_each_name(body, visit);
        }
    }
}

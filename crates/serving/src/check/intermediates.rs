//! The output of each node of a graph, as ONNX Runtime computes it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use despina::DType;
use despina_dump::compare::{Node, Trace};
use prost::Message;

use crate::backend::{Library, Session, Views};
use crate::{Result, failure};

/// The few fields of ONNX's messages that are needed here.
#[derive(Message)]
struct ModelProto {
    #[prost(message, required, tag = "7")]
    graph: GraphProto,
}

#[derive(Message)]
struct GraphProto {
    #[prost(message, repeated, tag = "1")]
    node: Vec<NodeProto>,
    #[prost(message, repeated, tag = "12")]
    output: Vec<ValueInfoProto>,
}

#[derive(Message)]
struct NodeProto {
    #[prost(string, repeated, tag = "1")]
    input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    output: Vec<String>,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    op_type: String,
}

#[derive(Message)]
struct ValueInfoProto {
    #[prost(string, tag = "1")]
    name: String,
}

/// Runs a model without optimisations, for the tensors that `other` could match. The library is the
/// one given, or else the system's, or else that of the Python interpreter.
pub fn trace_in_onnxruntime(
    (library, python): (Option<&Path>, &Path),
    file: &Path,
    threads: usize,
    inputs: &Views<'_>,
    other: Option<&Trace>,
) -> Result<Trace> {
    let library = Library::get(library, python)?;
    let unreadable =
        |cause: &dyn std::fmt::Display| failure!(InvalidArgument, "cannot read {file:?}: {cause}");
    let mut bytes = std::fs::read(file).map_err(|cause| unreadable(&cause))?;
    let graph = ModelProto::decode(&bytes[..]).map_err(|cause| unreadable(&cause))?.graph;

    let names = other.and_then(Trace::exact_names);
    let is_wanted = |name: &&String| {
        !name.is_empty() && names.as_ref().is_none_or(|names| names.contains(name.as_str()))
    };
    let computed = graph.node.iter().filter(|node| node.op_type != "Constant");
    let declared = HashSet::<_>::from_iter(graph.output.iter().map(|output| &output.name));
    let added = computed
        .flat_map(|node| &node.output)
        .filter(is_wanted)
        .filter(|name| !declared.contains(name));
    // A message that follows another is merged into it.
    let output = added.map(|name| ValueInfoProto { name: name.clone() }).collect();
    bytes.extend(ModelProto { graph: GraphProto { node: Vec::new(), output } }.encode_to_vec());

    let mut session =
        Session::unoptimized(library, &bytes, file.parent().unwrap_or(file), threads)?;
    let ports = session.interface().outputs;
    let numeric =
        ports.iter().filter(|port| port.dtype.as_ref().is_ok_and(|&dtype| dtype != DType::String));
    let wanted = Vec::from_iter(numeric.map(|port| &*port.name));
    let mut tensors =
        HashMap::<_, _>::from_iter(wanted.iter().copied().zip(session.run(inputs, &wanted)?));

    let mut nodes = Vec::new();
    for (name, input) in inputs.iter().filter(|(_, input)| input.dtype() != DType::String) {
        let outputs = vec![((*name).into(), 0, input.to_tensor()?)];
        nodes.push(Node {
            operator: "Data".into(),
            name: (*name).into(),
            inputs: Vec::new(),
            outputs,
        });
    }
    for NodeProto { input, output, name, op_type } in graph.node {
        let name = [&name].into_iter().chain(&output).find(|name| !name.is_empty()).cloned();
        let made = output.into_iter().enumerate();
        let outputs = made
            .filter_map(|(slot, name)| tensors.remove(&*name).map(|tensor| (name, slot, tensor)));
        nodes.push(Node {
            operator: op_type,
            name: name.unwrap_or_default(),
            inputs: input,
            outputs: outputs.collect(),
        });
    }
    Ok(Trace::of_nodes(nodes))
}

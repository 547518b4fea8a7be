//! Choosing a model's outputs, and their types.

use std::collections::BTreeMap;

use despina_ops::onnx_type_code;
use despina_tensor::{DType, Result, bail, ensure, error};

use super::{Editor, Interface};
use crate::onnx::{Dimension, GraphProto, TensorType, TypeProto, ValueInfoProto};

/// The tensor that a name or `node:index` stands for.
fn find(graph: &GraphProto, wanted: &str) -> Result<String> {
    let node_named = |name: &str| graph.node.iter().find(|node| node.name == name);
    let place = wanted.rsplit_once(':').and_then(|(name, at)| Some((name, at.parse().ok()?)));
    let declared = graph.input.iter().chain(&graph.output).map(|info| &info.name);
    let tensors = declared.chain(graph.node.iter().flat_map(|node| &node.output));
    let is_tensor = |name: &str| !name.is_empty() && tensors.clone().any(|tensor| tensor == name);
    if let Some((name, index)) = place
        && let Some(node) = node_named(name).filter(|_| !name.is_empty())
    {
        let output = node.output.get::<usize>(index).filter(|output| !output.is_empty());
        return output.cloned().ok_or_else(|| {
            error!(InvalidInput, "node {name:?} has no output {index}; it gives {:?}", node.output)
        });
    }
    match place {
        _ if is_tensor(wanted) => Ok(wanted.into()),
        // A node with no name goes by that of its output.
        Some((name, 0)) if is_tensor(name) => Ok(name.into()),
        Some((name, _)) => bail!(InvalidInput, "the model has no node {name:?} for {wanted:?}"),
        None if node_named(wanted).is_some() => {
            bail!(InvalidInput, "{wanted:?} is a node; say which output, as in \"{wanted}:0\"")
        }
        None => bail!(InvalidInput, "the model has no tensor {wanted:?}"),
    }
}

pub(super) fn choose(graph: &mut GraphProto, wanted: &[String]) -> Result<()> {
    let mut chosen: Vec<ValueInfoProto> = Vec::new();
    for wanted in wanted {
        let name = find(graph, wanted)?;
        let repeated = chosen.iter().any(|output| output.name == name);
        ensure!(!repeated, InvalidInput, "the output {wanted:?} is asked for twice");
        let declared = graph.output.iter().find(|output| output.name == name);
        chosen.push(declared.cloned().unwrap_or(ValueInfoProto { name, kind: None }));
    }
    if !chosen.is_empty() {
        graph.output = chosen;
    }
    Ok(())
}

/// The type that each output is to have, by its index.
pub(super) fn types(graph: &GraphProto, interface: &Interface) -> Result<BTreeMap<usize, DType>> {
    let all = (0..graph.output.len()).filter_map(|index| Some((index, interface.output_type?)));
    let mut types = BTreeMap::from_iter(all);
    let names = Vec::from_iter(graph.output.iter().map(|output| &output.name));
    for (wanted, dtype) in &interface.output_types {
        let name = find(graph, wanted)?;
        let Some(index) = names.iter().position(|&output| *output == name) else {
            bail!(InvalidInput, "{wanted:?} is given a type, and is none of the outputs {names:?}");
        };
        types.insert(index, *dtype);
    }
    Ok(types)
}

/// The output keeps its name, unless an input has the same.
pub(super) fn convert(editor: &mut Editor, index: usize, dtype: DType) {
    let (elem_type, output) = (onnx_type_code(dtype), editor.graph.output[index].clone());
    let declared = output.kind.and_then(|kind| kind.tensor_type).unwrap_or_default();
    if declared.elem_type == elem_type {
        return;
    }
    let (source, name) = if editor.graph.input.iter().any(|input| input.name == output.name) {
        let name = editor.fresh(format!("{}/{dtype}", output.name));
        (output.name, name)
    } else {
        (editor.rename(&output.name, "unconverted"), output.name)
    };
    editor.cast(&source, &name, elem_type);
    let tensor_type = Some(TensorType { elem_type, ..declared });
    let kind = Some(TypeProto { tensor_type, ..TypeProto::default() });
    editor.graph.output[index] = ValueInfoProto { name, kind };
}

pub(super) fn declared_axes(graph: &mut GraphProto) -> impl Iterator<Item = &mut Dimension> {
    let types = graph.output.iter_mut().filter_map(|info| info.kind.as_mut()?.tensor_type.as_mut());
    types.filter_map(|tensor| tensor.shape.as_mut()).flat_map(|shape| &mut shape.dim)
}

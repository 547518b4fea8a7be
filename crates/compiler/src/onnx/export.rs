//! From a source graph back to ONNX's messages, for the `.om` file.

use std::collections::HashSet;

use despina_ops::onnx_type_code;
use despina_tensor::Dim;

use super::*;
use crate::{Axis, Constant, SourceGraph, TensorInfo};

/// The model without its initializers, and each of those without its data.
pub(crate) fn export(source: &SourceGraph) -> (ModelProto, Vec<(TensorProto, &Constant)>) {
    let SourceGraph { graph, protos, inputs, outputs, metadata } = source;
    let (used, mut seen) =
        (graph.nodes.iter().flat_map(|node| node.inputs.iter().flatten()), HashSet::new());
    let constants = used.chain(&graph.outputs).filter(|&id| seen.insert(id)).filter_map(|&id| {
        let value = &graph[id];
        let proto = TensorProto {
            name: value.name.clone(),
            dims: value.fact.shape.iter().filter_map(Dim::known).collect(),
            data_type: onnx_type_code(value.fact.dtype),
            ..TensorProto::default()
        };
        Some((proto, value.constant.as_ref()?))
    });
    let model = ModelProto {
        producer_name: metadata.producer_name.clone(),
        producer_version: metadata.producer_version.clone(),
        domain: metadata.domain.clone(),
        model_version: metadata.model_version,
        doc_string: metadata.description.clone().into(),
        opset_import: metadata
            .opsets
            .clone()
            .into_iter()
            .map(|(domain, version)| OperatorSetId { domain, version })
            .collect(),
        metadata_props: metadata
            .custom
            .clone()
            .into_iter()
            .map(|(key, value)| Entry { key, value: value.into() })
            .collect(),
        graph: Some(GraphProto {
            node: protos.clone(),
            name: metadata.graph_name.clone(),
            doc_string: metadata.graph_description.clone().into(),
            input: inputs.iter().map(declare).collect(),
            output: outputs.iter().map(declare).collect(),
            ..GraphProto::default()
        }),
    };
    (model, constants.collect())
}

fn declare(info: &TensorInfo) -> ValueInfoProto {
    let dimension = |axis: &Axis| match axis {
        Axis::Fixed(size) => Dimension { dim_value: Some(*size as i64), dim_param: None },
        Axis::Open(name) => Dimension { dim_value: None, dim_param: name.clone() },
    };
    let shape = Some(ShapeProto { dim: info.shape.iter().map(dimension).collect() });
    let tensor_type = Some(TensorType { elem_type: onnx_type_code(info.dtype), shape });
    ValueInfoProto { name: info.name.clone(), kind: Some(TypeProto { tensor_type }) }
}

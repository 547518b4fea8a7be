//! From a source graph back to ONNX's messages, for the `.om` file.

use super::*;
use crate::{Axis, SourceGraph, TensorInfo};

/// The model without its initializers.
pub(crate) fn export(source: &SourceGraph) -> ModelProto {
    let SourceGraph { protos, inputs, outputs, metadata, .. } = source;
    ModelProto {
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
        functions: Vec::new(),
    }
}

fn declare(info: &TensorInfo) -> ValueInfoProto {
    let dimension = |axis: &Axis| match axis {
        Axis::Fixed(size) => Dimension { dim_value: Some(*size as i64), dim_param: None },
        Axis::Open(name) => Dimension { dim_value: None, dim_param: name.clone() },
    };
    let shape = info.ranked.then(|| ShapeProto { dim: info.shape.iter().map(dimension).collect() });
    let kind = Some(TypeProto::new(info.container, info.dtype, shape));
    ValueInfoProto { name: info.name.clone(), kind }
}

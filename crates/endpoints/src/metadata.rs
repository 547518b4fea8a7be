//! Server and model metadata. One set of messages serves as protobuf and as JSON.

use despina::DType;
use despina_serving::{Result, Server, TensorSpec, datatype};

use crate::grpc::messages::{ModelMetadata, ServerMetadata, TensorHead};

const EXTENSIONS: [&str; 13] = [
    "classification",
    "sequence",
    "model_repository",
    "model_repository(unload_dependents)",
    "schedule_policy",
    "model_configuration",
    "system_shared_memory",
    "cuda_shared_memory",
    "binary_tensor_data",
    "parameters",
    "statistics",
    "trace",
    "logging",
];

pub(crate) fn of_server(server: &Server) -> ServerMetadata {
    ServerMetadata {
        name: server.settings().id.clone(),
        version: despina::VERSION.into(),
        extensions: EXTENSIONS.map(String::from).into(),
    }
}

pub(crate) fn of_model(server: &Server, name: &str, version: &str) -> Result<ModelMetadata> {
    let model = server.model(name, version)?;
    let heads = |specs: &[TensorSpec]| {
        specs.iter().map(|spec| head(spec.name.clone(), spec.dtype, spec.shape.clone())).collect()
    };
    Ok(ModelMetadata {
        name: model.name().into(),
        versions: server.versions(name, version)?.iter().map(|m| m.version().to_string()).collect(),
        platform: model.platform().into(),
        inputs: heads(&model.signature().inputs),
        outputs: heads(&model.signature().outputs),
    })
}

pub(crate) fn head(name: String, dtype: DType, shape: Vec<i64>) -> TensorHead {
    TensorHead { name, datatype: datatype::name(dtype).into(), shape }
}

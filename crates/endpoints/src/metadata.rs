//! Server and model metadata. One set of messages serves as protobuf and as JSON.

use despina::DType;
use despina_serving::{NAME, Result, Server, TensorSpec, datatype};

use crate::grpc::messages::{ModelMetadata, ServerMetadata, TensorHead};

const EXTENSIONS: [&str; 2] = ["model_configuration", "binary_tensor_data"];

pub(crate) fn of_server() -> ServerMetadata {
    let extensions = EXTENSIONS.map(String::from).into();
    ServerMetadata { name: NAME.into(), version: despina::VERSION.into(), extensions }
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

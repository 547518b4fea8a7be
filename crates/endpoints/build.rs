//! Compiles the gRPC service.

const AS_JSON: &str = "#[derive(serde::Serialize)]";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    Ok(tonic_prost_build::configure()
        .build_client(false)
        .bytes(".")
        .btree_map(".")
        .type_attribute("inference.ServerMetadata", AS_JSON)
        .type_attribute("inference.ModelMetadata", AS_JSON)
        .type_attribute("inference.TensorHead", AS_JSON)
        .extern_path(".inference.BoundedInferRequest", "crate::grpc::bounded::BoundedInferRequest")
        .extern_path(".inference.CompactContents", "crate::grpc::contents::CompactContents")
        .compile_fds(protox::compile(["inference.proto"], ["proto"])?)?)
}

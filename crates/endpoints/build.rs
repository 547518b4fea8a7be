//! Compiles the gRPC services.

/// The messages that are also HTTP's replies.
const AS_JSON: [&str; 11] = [
    "Empty",
    "ServerMetadata",
    "ModelMetadata",
    "TensorHead",
    "StatisticsReply",
    "ModelStatistics",
    "RequestStatistics",
    "BatchStatistics",
    "Tally",
    "IndexEntry",
    "Region",
];
const UNLESS_EMPTY: &str = r#"#[serde(skip_serializing_if = "String::is_empty")]"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut builder = tonic_prost_build::configure()
        .build_client(false)
        .bytes(".")
        .btree_map(".")
        .extern_path(".inference.BoundedInferRequest", "crate::grpc::bounded::BoundedInferRequest")
        .extern_path(".inference.CompactContents", "crate::grpc::contents::CompactContents");
    for message in AS_JSON {
        let path = format!(".inference.{message}");
        builder = builder.type_attribute(path, "#[derive(serde::Serialize)]");
    }
    for field in ["version", "state", "reason"] {
        builder = builder.field_attribute(format!(".inference.IndexEntry.{field}"), UNLESS_EMPTY);
    }
    Ok(builder.compile_fds(protox::compile(["inference.proto", "health.proto"], ["proto"])?)?)
}

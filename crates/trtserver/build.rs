//! Compiles the messages, and names the library.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        // The engine's threads outlive any server, so `dlclose` must leave their code in place.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtrtserver.so,-z,nodelete");
    }
    let folders = ["proto", "../serving/proto"];
    folders.iter().for_each(|folder| println!("cargo::rerun-if-changed={folder}"));
    Ok(prost_build::Config::new()
        .btree_map(["."])
        .extern_path(".inference", "::despina_serving::config")
        .compile_fds(protox::compile(["trtserver.proto"], folders)?)?)
}

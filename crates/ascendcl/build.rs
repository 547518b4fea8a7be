fn main() {
    // Clients link it under several names, and must all load this one file.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libascendcl.so");
    }
    println!("cargo::rerun-if-changed=build.rs");
}

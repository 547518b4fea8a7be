fn main() {
    // The linker of macOS must be told that the interpreter supplies the missing symbols.
    pyo3_build_config::add_extension_module_link_args();
}

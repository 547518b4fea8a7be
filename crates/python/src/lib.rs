//! The module `despina._native`. The package in `python/despina` gives it ONNX Runtime's interface.

mod arrays;
mod ctc;
mod data;
mod dump;
mod errors;
mod session;
mod silent_check;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::ctc::CtcLoss;
    #[pymodule_export]
    use crate::dump::{Dump, Timeline, list_dump, read_dump_file};
    #[pymodule_export]
    use crate::session::{Flag, Session};
    #[pymodule_export]
    use crate::silent_check::{FeatureRule, Judgement};

    #[pymodule_export]
    const VERSION: &str = despina::VERSION;
}

//! The engine through its public API, on the two models that `models/make.py` writes.

mod answers;
mod checks;
mod dumps;
mod files;
mod gears;
mod manual;
mod memory;
mod seams;

use std::path::PathBuf;

use despina::{Error, ErrorKind, Options, Result, Session, Tensor, TensorView, npy};

const MODELS: [&str; 2] = ["encoder", "convnet"];

fn path(file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/models", file].iter().collect()
}

fn open(name: &str, options: &Options) -> Session {
    Session::open(path(&format!("{name}.onnx")), options).unwrap()
}

/// A model's stored inputs, in its order, and ONNX Runtime's answer to them.
struct Case {
    inputs: Vec<(&'static str, Tensor)>,
    answer: Tensor,
}

impl Case {
    fn of(model: &str) -> Self {
        let read = |name| npy::read(path(&format!("{model}.{name}.npy"))).unwrap();
        let names = if model == "encoder" { &["ids", "mask"][..] } else { &["image"] };
        Self {
            inputs: names.iter().map(|&name| (name, read(name))).collect(),
            answer: read("output"),
        }
    }

    fn feed(&self) -> Vec<(&str, TensorView<'_>)> {
        self.inputs.iter().map(|(name, tensor)| (*name, tensor.view())).collect()
    }

    fn views(&self) -> Vec<TensorView<'_>> {
        self.inputs.iter().map(|(_, tensor)| tensor.view()).collect()
    }

    fn shapes(&self) -> Vec<&[usize]> {
        self.inputs.iter().map(|(_, tensor)| tensor.shape()).collect()
    }

    fn run(&self, session: &Session) -> Tensor {
        session.run(&self.feed()).unwrap().remove(0)
    }

    /// Both engines round in `f32`, in different orders, through a few dozen operators.
    fn check(&self, got: &Tensor) {
        assert_eq!(got.shape(), self.answer.shape());
        let pairs =
            got.as_slice::<f32>().unwrap().iter().zip(self.answer.as_slice::<f32>().unwrap());
        let (error, norm) = pairs
            .fold((0.0, 0.0), |(e, n), (got, want)| (e + (got - want).powi(2), n + want.powi(2)));
        assert!((error / norm).sqrt() < 2e-6, "{}", (error / norm).sqrt());
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, kind: ErrorKind, cause: &str) {
    let error: Error = result.err().unwrap_or_else(|| panic!("not refused: {cause}"));
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
}

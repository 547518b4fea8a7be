//! The CTC loss on arrays. It is computed detached from the interpreter.

use pyo3::prelude::*;

use crate::arrays::{DenseArray, into_array};
use crate::errors::to_exception;

#[pyclass(frozen, module = "despina._native")]
pub struct CtcLoss(despina::CtcLoss);

#[pymethods]
impl CtcLoss {
    #[new]
    #[pyo3(signature = (
        input_lengths, target_lengths, *, blank, zero_infinity, batch_first, threads
    ))]
    fn new(
        input_lengths: Vec<i64>,
        target_lengths: Vec<i64>,
        blank: i64,
        zero_infinity: bool,
        batch_first: bool,
        threads: usize,
    ) -> Self {
        let loss = despina::CtcLoss::new(input_lengths, target_lengths);
        Self(
            loss.blank(blank)
                .zero_infinity(zero_infinity)
                .batch_first(batch_first)
                .threads(threads),
        )
    }

    fn losses<'py>(
        &self,
        py: Python<'py>,
        log_probs: &Bound<'py, PyAny>,
        targets: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let log_probs = DenseArray::new("log_probs", log_probs)?;
        let targets = DenseArray::new("targets", targets)?;
        let (log_probs, targets) = (log_probs.view()?, targets.view()?);
        into_array(py, py.detach(|| self.0.losses(log_probs, targets)).map_err(to_exception)?)
    }

    fn gradient<'py>(
        &self,
        py: Python<'py>,
        log_probs: &Bound<'py, PyAny>,
        targets: &Bound<'py, PyAny>,
        weights: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let log_probs = DenseArray::new("log_probs", log_probs)?;
        let targets = DenseArray::new("targets", targets)?;
        let weights = DenseArray::new("weights", weights)?;
        let (log_probs, targets, weights) = (log_probs.view()?, targets.view()?, weights.view()?);
        let gradient = py.detach(|| self.0.gradient(log_probs, targets, weights));
        into_array(py, gradient.map_err(to_exception)?)
    }
}

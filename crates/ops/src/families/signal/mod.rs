//! Spectra, and the windows and filters that go with them.

mod fourier;
mod mel;
mod window;

use despina_tensor::{DType, Dim, Result, ensure};

use super::reductions::single;
use crate::fact::decided;
use crate::registry::Operator;
use crate::{Attributes, Operands};
use fourier::{Dft, Stft};
use mel::MelWeights;
use window::CosineWindow;

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("BlackmanWindow", 1..=1, CosineWindow::blackman),
    Operator::new("DFT", 1..=3, Dft::read),
    Operator::new("HammingWindow", 1..=1, CosineWindow::hamming),
    Operator::new("HannWindow", 1..=1, CosineWindow::hann),
    Operator::new("MelWeightMatrix", 5..=5, MelWeights::read),
    Operator::new("STFT", 2..=4, Stft::read),
];

/// An input that is one integer, of at least `least`. It is unknown if only a run can tell it.
fn size(inputs: Operands, index: usize, role: &str, least: i64) -> Result<Option<Dim>> {
    let Some(dims) = decided(inputs.dims(index, role))? else { return Ok(Some(Dim::unknown())) };
    let Some(size) = dims.map(|dims| single(role, dims)).transpose()? else { return Ok(None) };
    let allowed = size.known().is_none_or(|size| size >= least);
    ensure!(allowed, InvalidModel, "the {role} must be at least {least}, not {size}");
    Ok(Some(size))
}

/// The bins of a real signal's spectrum that do not mirror others.
fn one_side(len: &Dim) -> Dim {
    steps(len, &2.into())
}

/// The multiples of `step` from zero up to `span`.
fn steps(span: &Dim, step: &Dim) -> Dim {
    if span.is_unknown() || step.is_unknown() {
        Dim::unknown()
    } else {
        &span.floor_div(step) + &1.into()
    }
}

/// Tables are made in `float64`, and then cast to this.
fn output_type(attributes: &mut Attributes) -> Result<DType> {
    Ok(attributes.dtype("output_datatype")?.unwrap_or(DType::F32))
}

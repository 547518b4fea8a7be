//! Operators that give a tensor all its contents.

use despina_ops::Wire;
use despina_tensor::{DType, Result, ensure};

use crate::{Graph, Output, Scalar};

/// `source`, broadcast to the shape of `x` and converted to its type, whatever that loses.
pub fn copy(g: &Graph, x: Wire, source: Wire) -> Result<Wire> {
    g.expect_broadcast(source, &g.shape(x))?;
    g.expand(g.convert(source, g.dtype(x))?, &g.shape(x))
}

pub fn full_like(g: &Graph, x: Wire, value: Scalar) -> Result<Wire> {
    g.expand(g.element(value, g.dtype(x))?, &g.shape(x))
}

/// The numbers from `start` up to `end`, in the type of `output`.
pub fn arange(g: &Graph, bounds: [Scalar; 3], output: Output) -> Result<Wire> {
    let [start, end, step] = bounds.map(Scalar::real);
    let steps = (end - start) / step;
    ensure!(
        step.is_finite() && (0.0..i64::MAX as f64).contains(&steps),
        InvalidInput,
        "steps of {step} do not lead from {start} to {end}"
    );
    let inputs = if bounds.iter().any(|bound| matches!(bound, Scalar::Float(_))) {
        // A caller who counted in `float32` may have come to one more or less.
        let rough = ((end as f32 - start as f32) / step as f32).ceil();
        let count = if g.output_shape(output) == [rough as usize] { rough.into() } else { steps };
        // Half a step early, so that no rounding can change the count.
        [start, start + (count.ceil() - 0.5) * step, step].map(|x| g.convert(x, DType::F64))
    } else {
        bounds.map(|bound| g.element(bound, DType::I64))
    };
    let [start, end, step] = inputs;
    g.convert(g.op("Range", [start?, end?, step?])?, output.dtype)
}

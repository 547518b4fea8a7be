//! The activations of neural networks.
//!
//! The engine's own take their parameters as `float32`, so for `float64` they are spelled out.

use despina_kernels::{Activation, Function};
use despina_ops::{Op, Unary, Wire};
use despina_tensor::{DType, Result, ensure};

use crate::{Graph, Scalar};

#[derive(Clone, Copy, Debug)]
pub enum Gelu {
    Erf,
    Tanh,
}

impl Gelu {
    fn activation(self) -> Activation {
        match self {
            Self::Erf => Activation::Gelu,
            Self::Tanh => Activation::GeluTanh,
        }
    }
}

const SILU: Activation = Activation::Swish { slope: 1.0 };

fn on_floats(g: &Graph, x: Wire, body: impl FnOnce(Wire) -> Result<Wire>) -> Result<Wire> {
    g.compute(g.float_type(x)?, [x.into()], |[x]| body(x))
}

fn apply(g: &Graph, op: impl Op, x: Wire) -> Result<Wire> {
    Ok(g.apply("Activation", op, &[Some(x)])?[0])
}

fn with_number(g: &Graph, operator: &str, x: Wire, number: f64) -> Result<Wire> {
    g.op(operator, [x, g.convert(number, g.dtype(x))?])
}

pub fn silu(g: &Graph, x: Wire) -> Result<Wire> {
    on_floats(g, x, |x| apply(g, Unary(SILU), x))
}

pub fn mish(g: &Graph, x: Wire) -> Result<Wire> {
    on_floats(g, x, |x| g.op("Mish", [x]))
}

pub fn gelu(g: &Graph, x: Wire, form: Gelu) -> Result<Wire> {
    on_floats(g, x, |x| apply(g, Unary(form.activation()), x))
}

fn exact_hard_sigmoid(g: &Graph, x: Wire) -> Result<Wire> {
    let [low, high] = [g.convert(0, DType::F64)?, g.convert(6, DType::F64)?];
    with_number(g, "Div", g.op("Clip", [with_number(g, "Add", x, 3.0)?, low, high])?, 6.0)
}

pub fn hard_sigmoid(g: &Graph, x: Wire) -> Result<Wire> {
    on_floats(g, x, |x| match g.dtype(x) {
        DType::F64 => exact_hard_sigmoid(g, x),
        _ => apply(g, Unary(Activation::HardSigmoid { slope: 1.0 / 6.0, offset: 0.5 }), x),
    })
}

pub fn hard_swish(g: &Graph, x: Wire) -> Result<Wire> {
    on_floats(g, x, |x| match g.dtype(x) {
        DType::F64 => g.op("Mul", [x, exact_hard_sigmoid(g, x)?]),
        _ => g.op("HardSwish", [x]),
    })
}

pub fn leaky_relu(g: &Graph, x: Wire, slope: Scalar) -> Result<Wire> {
    on_floats(g, x, |x| with_number(g, "PRelu", x, slope.real()))
}

/// `scale * x` above zero, and `scale * alpha * (e^(input_scale * x) - 1)` below.
pub fn elu(g: &Graph, x: Wire, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Result<Wire> {
    let [alpha, scale, input_scale] = [alpha, scale, input_scale].map(Scalar::real);
    on_floats(g, x, |x| {
        if g.dtype(x) == DType::F32 {
            let [gain, depth, width] = [scale, alpha, input_scale.recip()].map(|x| x as f32);
            return apply(g, Function::Elu { gain, depth, width }, x);
        }
        let curve = g.op("Expm1", [with_number(g, "Mul", x, input_scale)?])?;
        let below = with_number(g, "Mul", curve, alpha)?;
        with_number(g, "Mul", g.op("Where", [with_number(g, "Less", x, 0.0)?, below, x])?, scale)
    })
}

/// It is `x` itself where `beta * x` is above the threshold.
pub fn softplus(g: &Graph, x: Wire, beta: Scalar, threshold: Scalar) -> Result<Wire> {
    on_floats(g, x, |x| {
        let steep = with_number(g, "Mul", x, beta.real())?;
        let soft = with_number(g, "Div", g.op("Softplus", [steep])?, beta.real())?;
        g.op("Where", [with_number(g, "Greater", steep, threshold.real())?, x, soft])
    })
}

/// `value` replaces what is not above the threshold.
pub fn threshold(g: &Graph, x: Wire, threshold: Scalar, value: Scalar) -> Result<Wire> {
    g.compute(g.dtype(x), [x.into()], |[x]| {
        let low = g.op("LessOrEqual", [x, g.element(threshold, g.dtype(x))?])?;
        g.op("Where", [low, g.element(value, g.dtype(x))?, x])
    })
}

/// Cuts `dim` in halves, and gives the product of one's activation and the other, and that
/// activation.
fn gated(g: &Graph, x: Wire, dim: i64, gate: Activation, left: bool) -> Result<[Wire; 2]> {
    let (dtype, axis) = (g.float_type(x)?, g.axis(x, dim)?);
    let size = g.shape(x).get(axis).copied().unwrap_or(1);
    ensure!(size % 2 == 0, InvalidInput, "dim {dim} has the odd size {size}");
    let mut halves = [g.narrow(x, axis, 0..size / 2)?, g.narrow(x, axis, size / 2..size)?];
    halves.rotate_left(usize::from(!left));
    let opened = apply(g, Unary(gate), g.widen(halves[0])?)?;
    let product = g.op("Mul", [opened, g.widen(halves[1])?])?;
    Ok([g.convert(product, dtype)?, g.convert(opened, dtype)?])
}

/// The SiLU of the first half of `dim`, times the second half.
pub fn swiglu(g: &Graph, x: Wire, dim: i64) -> Result<Wire> {
    Ok(gated(g, x, dim, SILU, true)?[0])
}

/// The GELU of one half of `dim` times the other half, and that GELU.
pub fn geglu(g: &Graph, x: Wire, dim: i64, form: Gelu, activate_left: bool) -> Result<[Wire; 2]> {
    gated(g, x, dim, form.activation(), activate_left)
}

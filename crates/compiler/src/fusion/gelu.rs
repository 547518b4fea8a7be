//! GELU, as exporters spell it out before opset 20.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::iter::zip;
use std::sync::Arc;

use despina_kernels::Activation;
use despina_ops::{Binary, Unary};

use super::formula::{Cubic, is_near};
use super::{Matcher, Patch};
use crate::graph::Node;

const SLOPE: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

/// Each form of GELU, with its curve and that curve's argument.
const FORMS: [(Activation, Activation, Cubic); 2] = [
    (Activation::Gelu, Activation::Erf, [0.0, FRAC_1_SQRT_2, 0.0, 0.0]),
    (Activation::GeluTanh, Activation::Tanh, [0.0, SLOPE, 0.0, SLOPE * 0.044715]),
];

/// `0.5 * x * (1 + curve(argument))`.
pub(super) fn spelled_out(m: &mut Matcher, last: &Node) -> Option<Patch> {
    let (x, gelu) = m.gated(last, |m, scale, x, gate| {
        let terms = m.inputs(Binary::Add, gate).filter(|_| scale == 0.5)?;
        m.either(terms, |m, curved, one| {
            let (&Unary(curve), node) = m.take(curved).filter(|_| m.is_number(one, 1.0))?;
            let (gelu, _, wanted) = FORMS.into_iter().find(|form| form.1 == curve)?;
            let argument = m.cubic(node.input(0)?, x)?;
            zip(argument, wanted).all(|(found, wanted)| is_near(found, wanted)).then_some(gelu)
        })
    })?;
    Some(Patch::new("Gelu", Arc::new(Unary(gelu)), &[Some(x)]))
}

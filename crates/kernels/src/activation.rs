//! Functions of one element, which run alone or in the epilogue of a product.

use crate::elementwise::map;
use crate::isa::dispatch;
use crate::simd::Interleaved;
use crate::threads::Disjoint;
use crate::{Cpu, Isa};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    #[default]
    Identity,
    Relu,
    Gelu,
    GeluTanh,
    Sigmoid,
    Tanh,
    Erf,
    Sqrt,
    /// Neither limit is NaN. If they cross, it gives `high`.
    Clip {
        low: f32,
        high: f32,
    },
    LeakyRelu {
        slope: f32,
    },
    /// `slope * x + offset`, kept between 0 and 1.
    HardSigmoid {
        slope: f32,
        offset: f32,
    },
    /// `x` times the hard sigmoid.
    HardSwish {
        slope: f32,
        offset: f32,
    },
    /// `x * sigmoid(slope * x)`.
    Swish {
        slope: f32,
    },
}

/// Evaluates `$body` with `$apply` bound to the activation's function of a vector. Each activation
/// gets its own copy of the body, so that the choice is made outside its loops.
macro_rules! with_activation {
    ($simd:ident, $activation:expr, $apply:ident => $body:expr) => {{
        use $crate::math;
        use $crate::simd::Vector;
        with_activation!(@match $activation, $apply, $body, x,
            Identity => x,
            Relu => $simd.splat(0.0).max(x),
            Gelu => math::gelu($simd, x),
            GeluTanh => math::gelu_tanh($simd, x),
            Sigmoid => math::sigmoid($simd, x),
            Tanh => math::tanh($simd, x),
            Erf => math::erf($simd, x),
            Sqrt => Vector::sqrt(x),
            Clip { low, high } => math::clip($simd, x, low, high),
            LeakyRelu { slope } => Vector::if_below(x, $simd.splat(0.0), $simd.splat(slope) * x, x),
            HardSigmoid { slope, offset } => math::hard_sigmoid($simd, x, slope, offset),
            HardSwish { slope, offset } => math::hard_sigmoid($simd, x, slope, offset) * x,
            Swish { slope } => math::sigmoid($simd, $simd.splat(slope) * x) * x
        )
    }};
    (@match $activation:expr, $apply:ident, $body:expr, $x:ident,
        $($name:ident $({ $($field:ident),+ })? => $value:expr),+
    ) => {
        match $activation {
            $($crate::Activation::$name $({ $($field),+ })? => {
                let $apply = std::convert::identity(#[inline(always)] |$x| $value);
                $body
            })+
        }
    };
}

pub fn activate(cpu: &Cpu, activation: Activation, input: &[f32], output: &mut [f32]) {
    cpu.for_each_part(output, 1, |start, output| {
        let input = &input[start..][..output.len()];
        dispatch!(cpu.isa, simd => {
            let wide = Interleaved(simd);
            with_activation!(wide, activation, apply => wide.each(input.len(), #[inline(always)] |at| {
                wide.store(&mut output[at.clone()], apply(wide.load(&input[at])));
            }))
        });
    });
}

pub(crate) fn activate_in_place(isa: Isa, activation: Activation, values: &mut [f32]) {
    if activation != Activation::Identity {
        let len = values.len();
        // SAFETY: the values are borrowed exclusively.
        unsafe { activate_rows(isa, activation, Disjoint::new(values), [1, len], len) }
    }
}

/// Activates some rows in place.
///
/// # Safety
/// Nothing else may be using those elements.
pub(crate) unsafe fn activate_rows(
    isa: Isa,
    activation: Activation,
    values: Disjoint<f32>,
    [rows, len]: [usize; 2],
    stride: usize,
) {
    dispatch!(isa, simd => {
        let wide = Interleaved(simd);
        with_activation!(wide, activation, apply => for row in 0..rows {
            // SAFETY: the row is the caller's.
            let values = unsafe { values.slice(row * stride, len) };
            wide.each(len, #[inline(always)] |at| {
                let values = &mut values[at];
                wide.store(values, apply(wide.load(values)));
            })
        })
    })
}

pub fn activate_f64(cpu: &Cpu, activation: Activation, input: &[f64], output: &mut [f64]) {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

    use Activation::*;
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let hard_sigmoid = |x: f64, slope: f32, offset: f32| {
        (f64::from(slope) * x + f64::from(offset)).clamp(0.0, 1.0)
    };
    cpu.for_each_part(output, 1, |start, output| {
        let input = &input[start..][..output.len()];
        match activation {
            Identity => output.copy_from_slice(input),
            Relu => map(input, output, |x| if x < 0.0 { 0.0 } else { x }),
            Gelu => map(input, output, |x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
            GeluTanh => map(input, output, |x| {
                x * sigmoid(FRAC_2_SQRT_PI * SQRT_2 * (x + 0.044715 * x * x * x))
            }),
            Sigmoid => map(input, output, sigmoid),
            Tanh => map(input, output, f64::tanh),
            Erf => map(input, output, libm::erf),
            Sqrt => map(input, output, f64::sqrt),
            Clip { low, high } => {
                map(input, output, |x| x.clamp(low.min(high).into(), high.into()))
            }
            LeakyRelu { slope } => {
                map(input, output, |x| if x < 0.0 { f64::from(slope) * x } else { x })
            }
            HardSigmoid { slope, offset } => map(input, output, |x| hard_sigmoid(x, slope, offset)),
            HardSwish { slope, offset } => {
                map(input, output, |x| x * hard_sigmoid(x, slope, offset))
            }
            Swish { slope } => map(input, output, |x| x * sigmoid(f64::from(slope) * x)),
        }
    });
}

#[cfg(test)]
pub(crate) mod tests {
    use super::Activation::*;
    use super::*;
    use crate::testing::{each_cpu, guarded};

    pub fn reference(activation: Activation, x: f64) -> f64 {
        match activation {
            Identity => x,
            Relu => x.max(0.0),
            Gelu => 0.5 * x * libm::erfc(-x / 2f64.sqrt()),
            GeluTanh => {
                let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
                0.5 * x * (1.0 + inner.tanh())
            }
            Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Tanh => x.tanh(),
            Erf => libm::erf(x),
            Sqrt => x.sqrt(),
            Clip { low, high } => x.max(low.into()).min(high.into()),
            LeakyRelu { slope } => x.max(0.0) + f64::from(slope) * x.min(0.0),
            HardSigmoid { slope, offset } => {
                (f64::from(slope) * x + f64::from(offset)).clamp(0.0, 1.0)
            }
            HardSwish { slope, offset } => x * reference(HardSigmoid { slope, offset }, x),
            Swish { slope } => x * reference(Sigmoid, f64::from(slope) * x),
        }
    }

    #[test]
    fn errors_stay_within_their_budgets() {
        // (function, error in units of the last place, magnitude below which it is absolute).
        // GELU's negative tail is only ever added to numbers near 1, and is fitted accordingly.
        let budgets = [
            (Relu, 0.0, 0.0),
            (Sigmoid, 3.0, 1e-30),
            (Tanh, 2.0, 0.0),
            (Erf, 3.0, 0.0),
            (Gelu, 3.0, 0.25),
            (GeluTanh, 3.0, 0.25),
            (Clip { low: -1.0, high: 6.0 }, 0.0, 0.0),
            (Clip { low: 2.0, high: 1.0 }, 0.0, 0.0),
            (LeakyRelu { slope: 1.7 }, 0.5, 0.0),
            (HardSigmoid { slope: 0.2, offset: 0.5 }, 1.0, 0.5),
            (HardSwish { slope: 1.0 / 6.0, offset: 0.5 }, 1.5, 1.0),
            (Swish { slope: 1.0 }, 3.5, 1e-28),
            (Swish { slope: 1.702 }, 3.5, 0.25),
        ];
        let linear = (-100_000..100_000).map(|step| step as f32 * 1e-4);
        let geometric = (-3000..1200).flat_map(|step| [-1.0, 1.0].map(|s| s * 1.023f32.powi(step)));
        let input = Vec::from_iter(linear.chain(geometric).chain([0.3]));
        each_cpu(|cpu| {
            for (activation, ulps, floor) in budgets {
                let output = guarded(input.len(), |out| activate(cpu, activation, &input, out));
                for (&x, &got) in input.iter().zip(&output) {
                    let want = reference(activation, x.into());
                    let allowed = ulps * f64::from(f32::EPSILON) * want.abs().max(floor);
                    let error = (f64::from(got) - want).abs();
                    assert!(error <= allowed, "{cpu:?} {activation:?}({x}) = {got}, not {want}");
                }
            }
        });
    }

    #[test]
    fn infinities_saturate_and_nan_goes_through() {
        const INF: f32 = f32::INFINITY;
        let limits = [
            (Relu, [0.0, INF]),
            (Gelu, [0.0, INF]),
            (Sigmoid, [0.0, 1.0]),
            (Tanh, [-1.0, 1.0]),
            (Erf, [-1.0, 1.0]),
            (Clip { low: 0.0, high: 6.0 }, [0.0, 6.0]),
            (LeakyRelu { slope: 0.1 }, [-INF, INF]),
            (HardSigmoid { slope: 0.2, offset: 0.5 }, [0.0, 1.0]),
        ];
        each_cpu(|cpu| {
            for (activation, want) in limits {
                let got = guarded(3, |out| activate(cpu, activation, &[-INF, INF, f32::NAN], out));
                assert!(got[..2] == want && got[2].is_nan(), "{cpu:?} {activation:?} {got:?}");
            }
            let roots = guarded(3, |out| activate(cpu, Sqrt, &[6.25, INF, -1.0], out));
            assert!(roots[..2] == [2.5, INF] && roots[2].is_nan());
        });
    }
}

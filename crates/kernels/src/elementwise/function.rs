//! The functions of one float that do not go into the epilogue of a product.

use super::{angles, map, vectorized};
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::{Cpu, Isa, math};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Abs,
    Neg,
    Sign,
    Floor,
    Ceil,
    /// Ties go to the even number.
    Round,
    Reciprocal,
    Softsign,
    /// Zero up to the threshold.
    Thresholded(f32),
    /// Zero within `limit` of it, and moved towards it by `bias` elsewhere.
    Shrink {
        limit: f32,
        bias: f32,
    },
    Exp,
    Expm1,
    Log,
    Log1p,
    Softplus,
    Mish,
    /// `gain * x` above zero, and `gain * depth * (e^(x / width) - 1)` below.
    Elu {
        gain: f32,
        depth: f32,
        width: f32,
    },
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
}

use Function::*;

/// The functions that are a few instructions, which the compiler vectorises by itself.
macro_rules! simple {
    ($T:ty, $function:expr, $input:ident, $output:ident) => {
        match $function {
            Abs => map($input, $output, <$T>::abs),
            Neg => map($input, $output, |x| -x),
            Sign => map($input, $output, |x| if x == 0.0 { 0.0 } else { x.signum() }),
            Floor => map($input, $output, <$T>::floor),
            Ceil => map($input, $output, <$T>::ceil),
            Round => map($input, $output, <$T>::round_ties_even),
            Reciprocal => map($input, $output, <$T>::recip),
            Softsign => map($input, $output, |x| x / (1.0 + x.abs())),
            Thresholded(limit) => map($input, $output, |x| if x > limit.into() { x } else { 0.0 }),
            Shrink { limit, bias } => {
                let (limit, bias) = (<$T>::from(limit), <$T>::from(bias));
                map($input, $output, |x| match x {
                    _ if x < -limit => x + bias,
                    _ if x > limit => x - bias,
                    _ => 0.0,
                })
            }
            other => unreachable!("{other:?} is not simple"),
        }
    };
}

/// Applies a function of `math` with the vectors of `$isa`.
macro_rules! vectors {
    ($isa:expr, $input:ident, $output:ident, |$simd:ident, $x:ident| $value:expr) => {
        dispatch!($isa, $simd => $simd.each($input.len(), #[inline(always)] |at| {
            let $x = $simd.load(&$input[at.clone()]);
            $simd.store(&mut $output[at], $value);
        }))
    };
}

impl Function {
    pub fn run(self, cpu: &Cpu, input: &[f32], output: &mut [f32]) {
        cpu.for_each_part(output, 1, |start, output| {
            self.singles(cpu.isa, &input[start..][..output.len()], output)
        });
    }

    pub fn run_f64(self, cpu: &Cpu, input: &[f64], output: &mut [f64]) {
        cpu.for_each_part(output, 1, |start, output| {
            self.doubles(cpu.isa, &input[start..][..output.len()], output)
        });
    }

    pub(super) fn singles(self, isa: Isa, input: &[f32], output: &mut [f32]) {
        match self {
            Exp => vectors!(isa, input, output, |simd, x| math::exp(simd, x)),
            Expm1 => vectors!(isa, input, output, |simd, x| math::exp_m1(simd, x)),
            Log => vectors!(isa, input, output, |simd, x| math::ln(simd, x)),
            Log1p => vectors!(isa, input, output, |simd, x| math::ln_1p(simd, x)),
            Softplus => vectors!(isa, input, output, |simd, x| math::softplus(simd, x)),
            Mish => vectors!(isa, input, output, |simd, x| math::mish(simd, x)),
            Elu { gain, depth, width } => vectors!(isa, input, output, |simd, x| {
                let below = math::exp_m1(simd, x * simd.splat(width.recip())) * simd.splat(depth);
                x.if_below(simd.splat(0.0), below, x) * simd.splat(gain)
            }),
            Sin | Cos => {
                if !dispatch!(isa, simd => sines(simd, self == Cos, input, output)) {
                    let exact = if self == Cos { f32::cos } else { f32::sin };
                    let far = input.iter().zip(output).filter(|(x, _)| x.abs() > angles::MAX_ANGLE);
                    far.for_each(|(&x, output)| *output = exact(x));
                }
            }
            Tan => map(input, output, f32::tan),
            Asin => vectors!(isa, input, output, |simd, x| angles::asin(simd, x)),
            Acos => vectors!(isa, input, output, |simd, x| angles::acos(simd, x)),
            Atan => vectors!(isa, input, output, |simd, x| angles::atan(simd, x)),
            Sinh => map(input, output, f32::sinh),
            Cosh => map(input, output, f32::cosh),
            Asinh => map(input, output, libm::asinhf),
            Acosh => map(input, output, |x| acosh(x.into()) as f32),
            Atanh => map(input, output, libm::atanhf),
            _ => vectorized(
                isa,
                #[inline(always)]
                || simple!(f32, self, input, output),
            ),
        }
    }

    fn doubles(self, isa: Isa, input: &[f64], output: &mut [f64]) {
        let function: fn(f64) -> f64 = match self {
            Exp => f64::exp,
            Expm1 => f64::exp_m1,
            Log => f64::ln,
            Log1p => f64::ln_1p,
            Softplus => softplus,
            Mish => |x| x * softplus(x).tanh(),
            Sin => f64::sin,
            Cos => f64::cos,
            Tan => f64::tan,
            Asin => f64::asin,
            Acos => f64::acos,
            Atan => f64::atan,
            Sinh => f64::sinh,
            Cosh => f64::cosh,
            // The standard library's own formulas for these three lose digits.
            Asinh => libm::asinh,
            Acosh => acosh,
            Atanh => libm::atanh,
            Elu { gain, depth, width } => {
                let [gain, depth, width] = [gain, depth, width].map(f64::from);
                let elu = |x: f64| gain * if x < 0.0 { depth * (x / width).exp_m1() } else { x };
                return map(input, output, elu);
            }
            _ => {
                return vectorized(
                    isa,
                    #[inline(always)]
                    || simple!(f64, self, input, output),
                );
            }
        };
        map(input, output, function);
    }
}

/// Returns whether every angle was small enough.
#[inline(always)]
fn sines<S: Simd>(simd: S, cosine: bool, input: &[f32], output: &mut [f32]) -> bool {
    let (quarters, mut largest) = (simd.splat(cosine.into()), simd.splat(0.0));
    simd.each(
        input.len(),
        #[inline(always)]
        |at| {
            let x = simd.load(&input[at.clone()]);
            largest = largest.if_below(x.abs(), x.abs(), largest);
            simd.store(&mut output[at], angles::sine(simd, x, quarters));
        },
    );
    largest.largest() <= angles::MAX_ANGLE
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{each_cpu, guarded};

    #[test]
    fn errors_stay_within_their_budgets() {
        // (function, error in units of the last place, magnitude below which it is absolute).
        // The reduction of an angle leaves an absolute error, which shows beside a zero.
        let budgets = [
            (Exp, 1.5, 1e-30),
            (Expm1, 2.0, 0.0),
            (Log, 1.5, 0.0),
            (Log1p, 2.0, 0.0),
            (Softplus, 3.0, 1e-30),
            (Mish, 4.0, 1e-28),
            (Elu { gain: 1.05, depth: 1.67, width: 0.7 }, 3.0, 0.0),
            (Sin, 2.0, 1e-4),
            (Cos, 2.0, 1e-4),
            (Asin, 2.5, 0.0),
            (Acos, 2.5, 0.0),
            (Atan, 2.0, 0.0),
            (Round, 0.0, 0.0),
            (Floor, 0.0, 0.0),
            (Sign, 0.0, 0.0),
        ];
        let linear = (-50_000..50_000).flat_map(|step| [2e-4, 2.003].map(|by| step as f32 * by));
        let geometric = (-3000..3890).flat_map(|step| [-1.0, 1.0].map(|s| s * 1.023f32.powi(step)));
        let edges = [f32::NAN, f32::INFINITY, -f32::INFINITY, -1.0, 1.0, 88.72, 88.73, f32::MAX];
        let input = Vec::from_iter(linear.chain(geometric).chain(edges).chain([0.3]));
        let wide = Vec::from_iter(input.iter().map(|&x| f64::from(x)));
        each_cpu(|cpu| {
            for (function, ulps, floor) in budgets {
                let output = guarded(input.len(), |output| function.run(cpu, &input, output));
                let mut wanted = vec![0.0; input.len()];
                function.run_f64(cpu, &wide, &mut wanted);
                for ((&x, &got), &want) in input.iter().zip(&output).zip(&wanted) {
                    let allowed = ulps * f64::from(f32::EPSILON) * want.abs().max(floor);
                    let close = want.is_finite() && (f64::from(got) - want).abs() <= allowed;
                    let same = got == want as f32 || got.is_nan() && want.is_nan();
                    assert!(close || same, "{cpu:?} {function:?}({x}) = {got}, not {want}");
                }
            }
        });
    }
}

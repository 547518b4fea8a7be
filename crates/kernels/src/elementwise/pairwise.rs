//! Functions of two elements, and the choice between two.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use despina_tensor::DType;

use super::power::power;
use super::{Broadcast, map, vectorized};
use crate::{Cpu, Isa};

/// Integers wrap round, and a NaN goes through all the arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairwise {
    Add,
    Sub,
    Mul,
    /// Integers round towards zero.
    Div,
    /// The remainder with the sign of the divisor.
    Mod,
    /// The remainder with the sign of the dividend.
    Rem,
    /// The exponent may have a type of its own.
    Pow,
    Min,
    Max,
    /// The first, times the second where the first is negative.
    PRelu,
    /// On booleans, or on the bits of integers, as are the next two.
    And,
    Or,
    Xor,
    /// An amount out of range shifts every bit out.
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

use Pairwise::*;

type Line = fn(Pairwise, Isa, [&[u8]; 2], &mut [u8]);

impl Pairwise {
    pub fn compares(self) -> bool {
        matches!(self, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual)
    }

    /// With integers, the caller must see to it that no divisor is zero.
    pub fn divides(self) -> bool {
        matches!(self, Div | Mod | Rem)
    }

    /// `types` are those of the inputs: `f32`, `f64`, integers of whole bytes, or booleans.
    pub fn run(
        self,
        cpu: &Cpu,
        broadcast: &Broadcast<2>,
        types: [DType; 2],
        inputs: [&[u8]; 2],
        output: &mut [u8],
    ) {
        if self == Pow {
            return power(cpu, broadcast, types, inputs, output);
        }
        let (function, swapped) = match self {
            Greater => (Less, true),
            GreaterOrEqual => (LessOrEqual, true),
            _ => (self, false),
        };
        let (line, element) =
            (function.line(types[0]), if self.compares() { 1 } else { types[0].size() });
        let takes_scalars = types[0] == DType::F32;
        broadcast.for_each_line(
            cpu,
            inputs,
            (output, element),
            takes_scalars,
            &|[a, b], output| {
                line(function, cpu.isa, if swapped { [b, a] } else { [a, b] }, output)
            },
        );
    }

    fn line(self, dtype: DType) -> Line {
        let signless = matches!(self, Add | Sub | Mul | And | Or | Xor | ShiftLeft | Equal);
        match (dtype, dtype.size()) {
            (DType::F32, _) => singles,
            (DType::F64, _) => doubles,
            (DType::Bool, _) => booleans,
            (_, 1) if signless => bits_8,
            (_, 2) if signless => bits_16,
            (_, 4) if signless => bits_32,
            (_, 8) if signless => bits_64,
            (DType::U8, _) => unsigned_8,
            (DType::U16, _) => unsigned_16,
            (DType::U32, _) => unsigned_32,
            (DType::U64, _) => unsigned_64,
            (DType::I8, _) => signed_8,
            (DType::I16, _) => signed_16,
            (DType::I32, _) => signed_32,
            (DType::I64, _) => signed_64,
            _ => unreachable!("{self:?} of {dtype}"),
        }
    }
}

#[inline(always)]
fn zip_slices<A: Copy, T>(a: &[A], b: &[A], output: &mut [T], function: impl Fn(A, A) -> T) {
    for ((output, &a), &b) in output.iter_mut().zip(a).zip(b) {
        *output = function(a, b);
    }
}

/// For what has no vector instructions, and so needs no copy for each instruction set.
#[inline(always)]
pub(super) fn zip_plain<A: Pod>([a, b]: [&[u8]; 2], output: &mut [u8], f: impl Fn(A, A) -> A) {
    let (a, b) = (cast_slice::<_, A>(a), cast_slice::<_, A>(b));
    let (a_step, b_step) = (usize::from(a.len() > 1), usize::from(b.len() > 1));
    for (at, output) in cast_slice_mut(output).iter_mut().enumerate() {
        *output = f(a[at * a_step], b[at * b_step]);
    }
}

#[inline(always)]
fn zip<A: Pod, T: Pod>(isa: Isa, [a, b]: [&[u8]; 2], output: &mut [u8], f: impl Fn(A, A) -> T) {
    let (a, b, output) = (cast_slice(a), cast_slice(b), cast_slice_mut(output));
    vectorized(
        isa,
        #[inline(always)]
        || zip_slices(a, b, output, f),
    );
}

/// As [`zip`], where either input may be one element for all.
#[inline(always)]
fn zip_with_scalars<A: Pod, T: Pod>(
    isa: Isa,
    [a, b]: [&[u8]; 2],
    output: &mut [u8],
    f: impl Fn(A, A) -> T,
) {
    let (a, b, output) = (cast_slice(a), cast_slice(b), cast_slice_mut(output));
    vectorized(
        isa,
        #[inline(always)]
        || match (a, b) {
            (&[a], &[b]) => output.fill(f(a, b)),
            (&[a], _) => map(b, output, |b| f(a, b)),
            (_, &[b]) => map(a, output, |a| f(a, b)),
            _ => zip_slices(a, b, output, f),
        },
    );
}

macro_rules! floats {
    ($($name:ident: $T:ty, $zip:ident);+) => {$(
        fn $name(function: Pairwise, isa: Isa, inputs: [&[u8]; 2], output: &mut [u8]) {
            match function {
                Add => $zip(isa, inputs, output, |a: $T, b| a + b),
                Sub => $zip(isa, inputs, output, |a: $T, b| a - b),
                Mul => $zip(isa, inputs, output, |a: $T, b| a * b),
                Div => $zip(isa, inputs, output, |a: $T, b| a / b),
                Min => $zip(isa, inputs, output, |a: $T, b| if (a < b) | a.is_nan() { a } else { b }),
                Max => $zip(isa, inputs, output, |a: $T, b| if (a > b) | a.is_nan() { a } else { b }),
                PRelu => $zip(isa, inputs, output, |a: $T, b| if a < 0.0 { a * b } else { a }),
                Equal => $zip(isa, inputs, output, |a: $T, b| u8::from(a == b)),
                NotEqual => $zip(isa, inputs, output, |a: $T, b| u8::from(a != b)),
                Less => $zip(isa, inputs, output, |a: $T, b| u8::from(a < b)),
                LessOrEqual => $zip(isa, inputs, output, |a: $T, b| u8::from(a <= b)),
                Rem => zip_plain(inputs, output, |a: $T, b| a % b),
                Mod => zip_plain(inputs, output, |a: $T, b| match a % b {
                    0.0 => <$T>::copysign(0.0, b),
                    rest if (rest < 0.0) != (b < 0.0) => rest + b,
                    rest => rest,
                }),
                _ => unreachable!("{function:?} of floats"),
            }
        }
    )+};
}

floats!(singles: f32, zip_with_scalars; doubles: f64, zip);

/// What is the same with and without a sign.
macro_rules! bits {
    ($($name:ident: $T:ty),+) => {$(
        fn $name(function: Pairwise, isa: Isa, inputs: [&[u8]; 2], output: &mut [u8]) {
            match function {
                Add => zip(isa, inputs, output, <$T>::wrapping_add),
                Sub => zip(isa, inputs, output, <$T>::wrapping_sub),
                Mul => zip(isa, inputs, output, <$T>::wrapping_mul),
                And => zip(isa, inputs, output, |a: $T, b| a & b),
                Or => zip(isa, inputs, output, |a: $T, b| a | b),
                Xor => zip(isa, inputs, output, |a: $T, b| a ^ b),
                Equal => zip(isa, inputs, output, |a: $T, b| u8::from(a == b)),
                ShiftLeft => zip(isa, inputs, output, |a: $T, by| {
                    if by < <$T>::BITS as $T { a << by } else { 0 }
                }),
                _ => unreachable!("{function:?} of bits"),
            }
        }
    )+};
}

bits!(bits_8: u8, bits_16: u16, bits_32: u32, bits_64: u64);

macro_rules! integers {
    ($($name:ident: $T:ty),+) => {$(
        fn $name(function: Pairwise, isa: Isa, inputs: [&[u8]; 2], output: &mut [u8]) {
            let negative = |x: $T| i128::from(x) < 0;
            match function {
                Min => zip(isa, inputs, output, <$T>::min),
                Max => zip(isa, inputs, output, <$T>::max),
                Less => zip(isa, inputs, output, |a: $T, b| u8::from(a < b)),
                LessOrEqual => zip(isa, inputs, output, |a: $T, b| u8::from(a <= b)),
                ShiftRight => zip(isa, inputs, output, |a: $T, by| {
                    const BITS: $T = <$T>::BITS as $T;
                    if (0..BITS).contains(&by) { a >> by } else { a >> (BITS - 1) >> 1 }
                }),
                Div => zip_plain(inputs, output, <$T>::wrapping_div),
                Rem => zip_plain(inputs, output, <$T>::wrapping_rem),
                Mod => zip_plain(inputs, output, |a: $T, b| match a.wrapping_rem(b) {
                    rest if rest != 0 && negative(rest) != negative(b) => rest + b,
                    rest => rest,
                }),
                PRelu => zip_plain(inputs, output, |a: $T, b| {
                    if negative(a) { a.wrapping_mul(b) } else { a }
                }),
                _ => unreachable!("{function:?} of integers"),
            }
        }
    )+};
}

integers!(unsigned_8: u8, unsigned_16: u16, unsigned_32: u32, unsigned_64: u64);
integers!(signed_8: i8, signed_16: i16, signed_32: i32, signed_64: i64);

fn booleans(function: Pairwise, isa: Isa, inputs: [&[u8]; 2], output: &mut [u8]) {
    match function {
        And => zip(isa, inputs, output, |a: u8, b| u8::from((a != 0) & (b != 0))),
        Or => zip(isa, inputs, output, |a: u8, b| u8::from(a | b != 0)),
        Xor => zip(isa, inputs, output, |a: u8, b| u8::from((a != 0) != (b != 0))),
        Equal => zip(isa, inputs, output, |a: u8, b| u8::from((a != 0) == (b != 0))),
        _ => unreachable!("{function:?} of booleans"),
    }
}

/// Whether any of these integers of `element` bytes is zero.
pub fn has_zero(integers: &[u8], element: usize) -> bool {
    match element {
        1 => integers.contains(&0),
        2 => cast_slice::<_, u16>(integers).contains(&0),
        4 => cast_slice::<_, u32>(integers).contains(&0),
        _ => cast_slice::<_, u64>(integers).contains(&0),
    }
}

/// Takes elements of `element` bytes from the second input where the first is true, and from the
/// third elsewhere.
pub fn select(
    cpu: &Cpu,
    broadcast: &Broadcast<3>,
    element: usize,
    inputs: [&[u8]; 3],
    output: &mut [u8],
) {
    fn line<T: Pod>(isa: Isa, [condition, a, b]: [&[u8]; 3], output: &mut [u8]) {
        let (a, b, output) = (cast_slice::<_, T>(a), cast_slice(b), cast_slice_mut::<_, T>(output));
        vectorized(
            isa,
            #[inline(always)]
            || {
                for (((output, &condition), &a), &b) in
                    output.iter_mut().zip(condition).zip(a).zip(b)
                {
                    *output = std::hint::select_unpredictable(condition != 0, a, b);
                }
            },
        );
    }
    let line = match element {
        1 => line::<u8>,
        2 => line::<u16>,
        4 => line::<u32>,
        _ => line::<u64>,
    };
    broadcast.for_each_line(cpu, inputs, (output, element), false, &|inputs, output| {
        line(cpu.isa, inputs, output)
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{guarded, random, same_at_any_thread_count};

    #[test]
    fn arithmetic_matches_a_plain_loop_with_a_scalar_on_either_side() {
        type Plain = fn(f32, f32) -> f32;
        let functions: [(_, Plain); _] = [
            (Sub, |a, b| a - b),
            (Div, |a, b| a / b),
            (Max, f32::max),
            (Rem, |a, b| a % b),
            (PRelu, |a, b| if a < 0.0 { a * b } else { a }),
        ];
        let (a, b) = (random(9001), random(9001));
        for (function, plain) in functions {
            for [i, j] in [[1, 1], [1, 0], [0, 1], [0, 0]] {
                let broadcast = Broadcast::new(&[a.len()], [(&[i], 4), (&[j], 4)]);
                same_at_any_thread_count(|cpu| {
                    let got = guarded(a.len(), |output| {
                        let inputs = [cast_slice(&a), cast_slice(&b)];
                        function.run(
                            cpu,
                            &broadcast,
                            [DType::F32; 2],
                            inputs,
                            cast_slice_mut(output),
                        )
                    });
                    let want = Vec::from_iter((0..a.len()).map(|at| plain(a[at * i], b[at * j])));
                    assert!(got == want, "{cpu:?} {function:?} {i} {j}");
                    got
                });
            }
        }
    }
}

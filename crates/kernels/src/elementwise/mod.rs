//! Kernels that compute each element by itself, for every element type.
//!
//! They take bytes and a type, so that each loop exists once, here.

mod angles;
mod broadcast;
mod convert;
mod function;
pub(crate) mod halves;
mod pairwise;
mod power;
mod random;

use bytemuck::Pod;

use crate::Isa;
pub use broadcast::Broadcast;
pub use convert::Conversion;
pub use function::Function;
pub use pairwise::{Pairwise, has_zero, select};
pub use random::{Distribution, Stream};

/// Calls a plain loop, compiled for the vectors of `isa`. It must be `#[inline(always)]`.
/// Unlike `dispatch!`, this makes a single copy for all that the baseline covers.
#[inline(always)]
pub(crate) fn vectorized(isa: Isa, body: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    use crate::{isa::Token, simd::Simd};
    match isa.0 {
        #[cfg(target_arch = "x86_64")]
        Token::Avx512(simd) => simd.vectorize(body),
        #[cfg(target_arch = "x86_64")]
        Token::Avx2(simd) => simd.vectorize(body),
        _ => body(),
    }
}

#[inline(always)]
pub(crate) fn map<A: Copy, T>(input: &[A], output: &mut [T], function: impl Fn(A) -> T) {
    for (output, &x) in output.iter_mut().zip(input) {
        *output = function(x);
    }
}

#[inline(always)]
fn map_vectorized<A: Pod, T: Pod>(
    isa: Isa,
    input: &[u8],
    output: &mut [u8],
    function: impl Fn(A) -> T,
) {
    let (input, output) = (bytemuck::cast_slice(input), bytemuck::cast_slice_mut(output));
    vectorized(
        isa,
        #[inline(always)]
        || map(input, output, function),
    );
}

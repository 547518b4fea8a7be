//! The two 16-bit floats, to and from `f32`. Both round to the nearest, ties to even.

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::map_vectorized;
use crate::Isa;

pub(crate) fn widen_bf16(isa: Isa, input: &[u8], output: &mut [u8]) {
    map_vectorized(isa, input, output, |bits: u16| u32::from(bits) << 16);
}

pub(crate) fn narrow_bf16(isa: Isa, input: &[u8], output: &mut [u8]) {
    const QUIET: u32 = 1 << 22;
    map_vectorized(isa, input, output, |x: f32| {
        let bits = x.to_bits();
        let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
        (if x.is_nan() { bits | QUIET } else { rounded } >> 16) as u16
    });
}

pub(crate) fn widen_f16(input: &[u8], output: &mut [u8]) {
    let (input, output) = (cast_slice::<_, f16>(input), cast_slice_mut::<_, f32>(output));
    #[cfg(target_arch = "x86_64")]
    let (input, output) = x86::whole_vectors(input, output, x86::widen);
    input.convert_to_f32_slice(output);
}

pub(crate) fn narrow_f16(input: &[u8], output: &mut [u8]) {
    let (input, output) = (cast_slice::<_, f32>(input), cast_slice_mut::<_, f16>(output));
    #[cfg(target_arch = "x86_64")]
    let (input, output) = x86::whole_vectors(input, output, x86::narrow);
    output.convert_from_f32_slice(input);
}

/// `half` uses the same instructions, but makes a call for each vector.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;
    use half::f16;

    /// Needs F16C, and nothing else.
    type Convert<A, B> = unsafe fn(&[[A; 8]], &mut [[B; 8]]);

    /// Gives what is left to do.
    pub fn whole_vectors<'a, A, B>(
        input: &'a [A],
        output: &'a mut [B],
        convert: Convert<A, B>,
    ) -> (&'a [A], &'a mut [B]) {
        if !is_x86_feature_detected!("f16c") {
            return (input, output);
        }
        let ((input, input_tail), (output, output_tail)) =
            (input.as_chunks(), output.as_chunks_mut());
        // SAFETY: the CPU has F16C.
        unsafe { convert(input, output) };
        (input_tail, output_tail)
    }

    #[target_feature(enable = "f16c")]
    pub fn widen(input: &[[f16; 8]], output: &mut [[f32; 8]]) {
        for (output, &x) in output.iter_mut().zip(input) {
            *output = cast(_mm256_cvtph_ps(cast(x)));
        }
    }

    #[target_feature(enable = "f16c")]
    pub fn narrow(input: &[[f32; 8]], output: &mut [[f16; 8]]) {
        for (output, &x) in output.iter_mut().zip(input) {
            *output = cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(x)));
        }
    }
}

//! How one thread's scratch is divided.

use super::lattice::BLOCK;
use super::{CtcLoss, CtcSample};

/// Each part of the scratch starts on a cache line.
pub(super) const LINE: usize = 64;

/// The bytes of each part of a `Lattice`, in the order of its fields.
fn parts(ctc: &CtcLoss, sample: CtcSample, lanes: usize, for_gradient: bool) -> [usize; 11] {
    let real = ctc.dtype.size().max(size_of::<f32>());
    let positions = (sample.labels + 1).next_multiple_of(lanes);
    let (plain, padded) = (positions * real, (positions + lanes) * real);
    let (frames, blocks) = match for_gradient {
        true => (sample.frames, sample.frames.div_ceil(BLOCK)),
        false => (BLOCK, 0),
    };
    let buffer = if ctc.dtype.size() == 2 { ctc.classes.max(2 * positions) * real } else { 0 };
    [
        positions * size_of::<usize>(),    // labels
        plain,                             // repeats
        frames.saturating_mul(padded),     // gathered
        BLOCK * 2 * padded,                // emissions
        4 * plain,                         // alpha
        4 * plain,                         // beta
        blocks.saturating_mul(4 * plain),  // checkpoints
        blocks.min(1) * BLOCK * 4 * plain, // block
        plain,                             // shares
        buffer,                            // input_buffer
        buffer,                            // output_buffer
    ]
}

/// The scratch for one sample, on any instruction set.
pub(super) fn scratch_bytes(ctc: &CtcLoss, sample: CtcSample, for_gradient: bool) -> usize {
    let parts = parts(ctc, sample, crate::simd::MAX_LANES, for_gradient);
    parts.into_iter().fold(0, |sum: usize, part| sum.saturating_add(part).saturating_add(LINE))
}

/// Hands out the parts of the scratch in turn.
pub(super) struct Carver<'a> {
    rest: &'a mut [u8],
    parts: std::array::IntoIter<usize, 11>,
}

impl<'a> Carver<'a> {
    pub fn new(
        ctc: &CtcLoss,
        sample: CtcSample,
        lanes: usize,
        for_gradient: bool,
        scratch: &'a mut [u8],
    ) -> Self {
        Self { rest: scratch, parts: parts(ctc, sample, lanes, for_gradient).into_iter() }
    }

    /// # Safety
    /// Any bits must be a valid `T`.
    #[inline(always)]
    pub unsafe fn next<T>(&mut self) -> &'a mut [T] {
        let (rest, len) = (std::mem::take(&mut self.rest), self.parts.next().expect("a part"));
        let gap = rest.as_ptr().addr().wrapping_neg() % LINE;
        let part;
        (part, self.rest) = rest[gap..].split_at_mut(len);
        const { assert!(align_of::<T>() <= LINE) };
        // SAFETY: the part is aligned and ours alone, and the caller vouches for its bits.
        unsafe { std::slice::from_raw_parts_mut(part.as_mut_ptr().cast(), len / size_of::<T>()) }
    }
}

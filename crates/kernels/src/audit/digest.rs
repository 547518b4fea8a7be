//! Exact sums of memory, and the norm of floats.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::isa::dispatch;
use crate::simd::{Interleaved, Vector};
use crate::{Cpu, Isa};

/// The bytes that make a task worth handing to another thread.
const PART: usize = 64 << 10;

/// The sum of the 32-bit words. It changes with any change to one word, and with any changes in one
/// direction. That of a whole is the sum of its parts'.
pub fn digest(isa: Isa, bytes: &[u8]) -> u64 {
    dispatch!(isa, _simd => sum_of_words(bytes))
}

#[inline(always)]
pub(super) fn sum_of_words(bytes: &[u8]) -> u64 {
    // Two words at a time need no widening: the high ones are summed apart, and then put right.
    let (pairs, rest) = bytes.as_chunks::<8>();
    let (all, high) =
        pairs.iter().map(|&pair| u64::from_le_bytes(pair)).fold((0u64, 0u64), |sums, pair| {
            (sums.0.wrapping_add(pair), sums.1.wrapping_add(pair >> 32))
        });
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    rest.chunks(4)
        .map(word)
        .fold(all.wrapping_sub(high << 32).wrapping_add(high), u64::wrapping_add)
}

impl Cpu<'_> {
    /// The [`digest`], on all the threads.
    pub fn digest(&self, bytes: &[u8]) -> u64 {
        if bytes.len() <= PART {
            return digest(self.isa, bytes);
        }
        let total = AtomicU64::new(0);
        self.team.for_each(bytes.len().div_ceil(PART), &|task, _| {
            let part = &bytes[task * PART..];
            total.fetch_add(digest(self.isa, &part[..PART.min(part.len())]), Relaxed);
        });
        total.into_inner()
    }

    /// It is not finite if any value is not, or is above 1e19. Its last bits may vary.
    pub fn root_mean_square(&self, values: &[f32]) -> f32 {
        let (total, len) = (Mutex::new(0.0), PART / size_of::<f32>());
        self.team.for_each(values.len().div_ceil(len), &|task, _| {
            let part = values[task * len..].chunks(len).next().unwrap_or_default();
            let squares = dispatch!(self.isa, simd => {
                let wide = Interleaved(simd);
                let mut squares = wide.splat(0.0);
                wide.each(part.len(), #[inline(always)] |at| {
                    let x = wide.load(&part[at]);
                    squares = x.mul_add(x, squares);
                });
                squares.sum()
            });
            total.lock().into_iter().for_each(|mut total| *total += f64::from(squares));
        });
        (total.into_inner().unwrap_or(f64::NAN) / values.len().max(1) as f64).sqrt() as f32
    }
}

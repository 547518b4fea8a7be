//! Small unsigned codes, packed as a stream of bits along one axis.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::Cpu;

/// Each `group` of codes is a number in base `radix`, lowest digit first, and takes `bits`.
#[derive(Clone, Copy, Debug)]
pub struct Grouping {
    pub radix: u64,
    pub group: usize,
    pub bits: usize,
}

/// Blocks of `inner` interleaved streams, each of `codes` bytes or of `words` words.
#[derive(Clone, Copy, Debug)]
pub struct Streams {
    pub grouping: Grouping,
    pub codes: usize,
    pub words: usize,
    pub word_bytes: usize,
    pub inner: usize,
}

impl Streams {
    /// Where a block has a stream's `byte`.
    fn place(&self, stream: usize, byte: usize) -> usize {
        let (word, within) = (byte >> self.word_bytes.ilog2(), byte & (self.word_bytes - 1));
        (word * self.inner + stream) * self.word_bytes + within
    }

    /// Calls `body` with the two blocks and the number of each stream. False if any call was.
    fn all(
        &self,
        cpu: &Cpu,
        (input, input_len): (&[u8], usize),
        (output, output_len): (&mut [u8], usize),
        body: impl Fn(&[u8], &mut [u8], usize) -> bool + Sync,
    ) -> bool {
        let valid = AtomicBool::new(true);
        let (input_block, output_block) = (input_len * self.inner, output_len * self.inner);
        cpu.for_each_part(output, output_block, |first, output| {
            let inputs = input[first * input_block..].chunks_exact(input_block);
            for (input, output) in inputs.zip(output.chunks_exact_mut(output_block)) {
                if !(0..self.inner).all(|stream| body(input, output, stream)) {
                    valid.store(false, Relaxed);
                }
            }
        });
        valid.into_inner()
    }

    /// Whether every code was below the radix.
    pub fn pack(&self, cpu: &Cpu, input: &[u8], output: &mut [u8]) -> bool {
        let (Grouping { radix, group, bits }, bytes) =
            (self.grouping, self.words * self.word_bytes);
        self.all(cpu, (input, self.codes), (output, bytes), |input, output, stream| {
            let (mut pending, mut held, mut next, mut valid) = (0u128, 0, 0, true);
            for byte in 0..bytes {
                while held < 8 {
                    let digits = (next..self.codes.min(next + group)).rev();
                    let number = digits.fold(0u64, |number, at| {
                        let code = u64::from(input[at * self.inner + stream]);
                        valid &= code < radix;
                        number.wrapping_mul(radix).wrapping_add(code)
                    });
                    pending |= u128::from(number) << held;
                    (held, next) = (held + bits, next + group);
                }
                output[self.place(stream, byte)] = pending as u8;
                (pending, held) = (pending >> 8, held - 8);
            }
            valid
        })
    }

    /// Whether every number had no more digits than a group.
    pub fn unpack(&self, cpu: &Cpu, input: &[u8], output: &mut [u8]) -> bool {
        let (Grouping { radix, group, bits }, bytes) =
            (self.grouping, self.words * self.word_bytes);
        let limit = radix.pow(group as u32);
        self.all(cpu, (input, bytes), (output, self.codes), |input, output, stream| {
            let (mut pending, mut held, mut byte, mut valid) = (0u128, 0, 0, true);
            for first in (0..self.codes).step_by(group) {
                while held < bits {
                    pending |= u128::from(input[self.place(stream, byte)]) << held;
                    (held, byte) = (held + 8, byte + 1);
                }
                let mut number = pending as u64 & ((1 << bits) - 1);
                (pending, held) = (pending >> bits, held - bits);
                valid &= number < limit;
                for at in first..self.codes.min(first + group) {
                    let rest = if number < radix { 0 } else { number / radix };
                    output[at * self.inner + stream] = (number - rest * radix) as u8;
                    number = rest;
                }
            }
            valid
        })
    }
}

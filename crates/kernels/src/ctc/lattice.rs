//! The loss and the gradient of one sample, in one thread's scratch.
//!
//! Frames are taken in blocks. The gradient keeps alpha only at the start of each block, and
//! computes a block again when beta reaches it, so that what it works on stays in the cache.

use std::ops::Range;

use super::floats::{Floats, Real};
use super::probability::Probability;
use super::recursion::{Emissions, States, advance, apportion, log_likelihood};
use super::recursion::{normalize, retreat, start};
use super::scratch::{Carver, LINE};
use super::storage::{Rows, Storage};
use super::{CtcInputs, CtcLoss};
use crate::simd::prefetch;
use crate::threads::Disjoint;

/// A frame multiplies a mantissa by 0.6 to 5, so this many keep it within 2^20 of 1.
pub(super) const BLOCK: usize = 8;
/// The frames by which prefetching leads the gathering.
const LEAD: usize = 4;

pub(super) struct Lattice<'a, F: Floats> {
    floats: F,
    ctc: &'a CtcLoss,
    storage: Storage,
    log_probs: &'a [u8],
    rows: Rows,
    frames: usize,
    labels: &'a [usize],
    /// Negative where a label equals the one before it.
    repeats: &'a [F::V],
    /// For each frame, the log probability of each position's label, then a vector of the blank's.
    gathered: &'a mut [F::Real],
    /// The same for one block, as probabilities.
    emissions: &'a mut [Probability<F>],
    alpha: &'a mut [States<F>],
    /// Includes the emission of its frame.
    beta: &'a mut [States<F>],
    /// Alpha before each block.
    checkpoints: &'a mut [States<F>],
    /// Alpha at each frame of one block.
    block: &'a mut [States<F>],
    shares: &'a mut [F::Real],
    input_buffer: &'a mut [F::Real],
    output_buffer: &'a mut [F::Real],
}

impl<'a, F: Floats> Lattice<'a, F> {
    #[inline(always)]
    pub fn new(
        f: F,
        (ctc, storage, inputs): (&'a CtcLoss, Storage, CtcInputs<'a>),
        index: usize,
        scratch: &'a mut [u8],
        for_gradient: bool,
    ) -> Self {
        let sample = ctc.samples[index];
        let mut parts = Carver::new(ctc, sample, F::LANES, for_gradient, scratch);
        // SAFETY: these are numbers, vectors of numbers, and copies of the empty token `f`.
        let (labels, repeats, mut lattice) = unsafe {
            let (labels, repeats) = (parts.next::<usize>(), parts.next::<F::V>());
            let lattice = Self {
                floats: f,
                ctc,
                storage,
                log_probs: inputs.log_probs,
                rows: ctc.rows(index),
                frames: sample.frames,
                labels: &[],
                repeats: &[],
                gathered: parts.next(),
                emissions: parts.next(),
                alpha: parts.next(),
                beta: parts.next(),
                checkpoints: parts.next(),
                block: parts.next(),
                shares: parts.next(),
                input_buffer: parts.next(),
                output_buffer: parts.next(),
            };
            (&mut labels[..sample.labels], repeats, lattice)
        };
        for (label, value) in labels.iter_mut().zip(inputs.labels(sample)) {
            *label = value as usize;
        }
        let flags = &mut *lattice.shares;
        flags.fill(F::Real::of(0.0));
        for (flag, pair) in flags[1..].iter_mut().zip(labels.windows(2)) {
            *flag = F::Real::of(if pair[0] == pair[1] { -1.0 } else { 0.0 });
        }
        for (repeats, flags) in repeats.iter_mut().zip(flags.chunks_exact(F::LANES)) {
            *repeats = f.load(flags);
        }
        (lattice.labels, lattice.repeats) = (labels, repeats);
        lattice
    }

    /// Gives the loss, and writes the logarithm of alpha, which has a row for every frame.
    #[inline(always)]
    pub fn loss(mut self, log_alpha: Option<&mut [u8]>) -> f64 {
        let (f, size) = (self.floats, self.ctc.dtype.size());
        let mut rows = log_alpha.map(|rows| rows.chunks_exact_mut(rows.len() / self.ctc.frames));
        let used = (2 * self.labels.len() + 1) * size;
        start(f, self.alpha, 0);
        for frames in blocks(self.frames) {
            self.gather(frames.clone(), 0);
            self.emit(0..frames.len());
            for frame in 0..frames.len() {
                let emissions = emissions(self.emissions, self.repeats.len(), frame);
                advance(f, self.alpha, self.repeats, &emissions);
                if let Some(row) = rows.as_mut().and_then(Iterator::next) {
                    let (row, unused) = row.split_at_mut(used);
                    self.write_log_alpha(row);
                    self.storage.fill_with_ln_of_zero(unused);
                }
            }
            normalize(self.alpha);
        }
        rows.into_iter().flatten().for_each(|row| self.storage.fill_with_ln_of_zero(row));
        0.0 - log_likelihood(f, self.alpha, self.labels.len())
    }

    #[inline(always)]
    fn write_log_alpha(&mut self, row: &mut [u8]) {
        let f = self.floats;
        self.storage.write(
            row,
            self.output_buffer,
            #[inline(always)]
            |row| {
                for (states, pairs) in self.alpha.iter().zip(row.chunks_mut(2 * F::LANES)) {
                    let [low, high] = f.zip(states.blank.ln(), states.label.ln());
                    f.store(pairs, low);
                    if pairs.len() > F::LANES {
                        f.store(&mut pairs[F::LANES..], high);
                    }
                }
            },
        );
    }

    /// Writes this sample's rows of the gradient, for a loss that counts `weight` times.
    ///
    /// # Safety
    /// Nothing else may use those rows.
    #[inline(always)]
    pub unsafe fn gradient(mut self, weight: f64, gradient: Disjoint<u8>) {
        let (f, ctc, rows, vectors) = (self.floats, self.ctc, self.rows, self.repeats.len());
        let row = |frame: usize| {
            let bytes = rows.at(frame);
            // SAFETY: the caller gives us the sample's rows, and we hold one at a time.
            unsafe { gradient.slice(bytes.start, bytes.len()) }
        };

        start(f, self.alpha, 0);
        for frames in blocks(self.frames) {
            self.checkpoints[frames.start / BLOCK * vectors..][..vectors]
                .copy_from_slice(self.alpha);
            self.gather(frames.clone(), frames.start);
            self.emit(frames.clone());
            for frame in 0..frames.len() {
                advance(f, self.alpha, self.repeats, &emissions(self.emissions, vectors, frame));
            }
            normalize(self.alpha);
        }
        let impossible = log_likelihood(f, self.alpha, self.labels.len()) == f64::NEG_INFINITY;
        let counted = if impossible && ctc.zero_infinity { 0 } else { self.frames };
        (counted..ctc.frames).for_each(|frame| row(frame).fill(0));
        let weight = if impossible { f64::NAN } else { weight };

        start(f, self.beta, self.labels.len());
        for frames in blocks(counted).rev() {
            self.alpha
                .copy_from_slice(&self.checkpoints[frames.start / BLOCK * vectors..][..vectors]);
            self.emit(frames.clone());
            for (frame, kept) in self.block.chunks_exact_mut(vectors).enumerate().take(frames.len())
            {
                advance(f, self.alpha, self.repeats, &emissions(self.emissions, vectors, frame));
                kept.copy_from_slice(self.alpha);
            }
            for (within, frame) in frames.enumerate().rev() {
                let paths = &mut self.block[within * vectors..][..vectors];
                let emissions = emissions(self.emissions, vectors, within);
                let peak = retreat(f, self.beta, self.repeats, &emissions, paths);
                let blanks = apportion(f, weight, (paths, peak), self.shares);
                self.write_gradient(frame, weight, blanks, row(frame));
            }
            normalize(self.beta);
        }
    }

    /// Each class's probability times `weight`, less the shares of the states that emit it.
    #[inline(always)]
    fn write_gradient(&mut self, frame: usize, weight: f64, blanks: F::Real, row: &mut [u8]) {
        let (f, weight) = (self.floats, self.floats.splat(weight));
        let log_probs = &self.log_probs[self.rows.at(frame)];
        let log_probs = self.storage.read(log_probs, self.input_buffer);
        self.storage.write(
            row,
            self.output_buffer,
            #[inline(always)]
            |row: &mut [F::Real]| {
                // The frame before this one is the next to be written.
                let fetch_next = |here: *const F::Real| {
                    prefetch(here.wrapping_byte_sub(self.rows.stride).cast());
                };
                fetch_next(&log_probs[log_probs.len() - 1]);
                fetch_next(&row[row.len() - 1]);
                let mut outputs = row.chunks_exact_mut(F::LANES);
                let mut inputs = log_probs.chunks_exact(F::LANES);
                for (output, input) in (&mut outputs).zip(&mut inputs) {
                    fetch_next(input.as_ptr());
                    fetch_next(output.as_ptr());
                    f.store(output, Probability::from_ln(f, f.load(input)).plain() * weight);
                }
                let tail = Probability::from_ln(f, f.load(inputs.remainder())).plain();
                f.store(outputs.into_remainder(), tail * weight);
                row[self.ctc.blank] -= blanks;
                for (&label, &share) in self.labels.iter().zip(&*self.shares) {
                    row[label] -= share;
                }
            },
        );
    }

    /// Fills the rows of `gathered` from `first` on.
    #[inline(always)]
    fn gather(&mut self, frames: Range<usize>, first: usize) {
        let (f, positions) = (self.floats, self.shares.len());
        let width = positions + F::LANES;
        for (index, frame) in frames.enumerate() {
            self.prefetch_labels(frame + LEAD);
            let row = &mut self.gathered[(first + index) * width..][..width];
            let log_probs = &self.log_probs[self.rows.at(frame)];
            let log_probs = self.storage.read(log_probs, self.input_buffer);
            f.store(&mut row[positions - F::LANES..], f.splat(f64::NEG_INFINITY));
            f.store(&mut row[positions..], f.splat(log_probs[self.ctc.blank].into()));
            for (gathered, &label) in row.iter_mut().zip(self.labels) {
                *gathered = log_probs[label];
            }
        }
    }

    /// A sample's rows are too far apart for the CPU to foresee.
    #[inline(always)]
    fn prefetch_labels(&self, frame: usize) {
        let (row, size) = (self.rows.at(frame), self.storage.size::<F::Real>());
        let fetch = |byte: usize| prefetch(self.log_probs.as_ptr().wrapping_add(byte).cast());
        if self.rows.len <= self.labels.len() * LINE {
            (row.start..row.end + LINE - 1).step_by(LINE).for_each(fetch);
        } else {
            fetch(row.start + self.ctc.blank * size);
            self.labels.iter().for_each(|label| fetch(row.start + label * size));
        }
    }

    /// Fills `emissions` from rows of `gathered`.
    #[inline(always)]
    fn emit(&mut self, rows: Range<usize>) {
        let (f, width) = (self.floats, self.shares.len() + F::LANES);
        let gathered = self.gathered[rows.start * width..rows.end * width].chunks_exact(F::LANES);
        for (emission, logarithms) in self.emissions.iter_mut().zip(gathered) {
            *emission = Probability::from_ln(f, f.load(logarithms));
        }
    }
}

fn blocks(frames: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (0..frames.div_ceil(BLOCK)).map(move |block| block * BLOCK..frames.min((block + 1) * BLOCK))
}

#[inline(always)]
fn emissions<F: Floats>(
    block: &[Probability<F>],
    vectors: usize,
    frame: usize,
) -> Emissions<'_, F> {
    let row = &block[frame * (vectors + 1)..][..vectors + 1];
    Emissions { blank: row[vectors], labels: &row[..vectors] }
}

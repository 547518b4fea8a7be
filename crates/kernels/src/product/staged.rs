//! Products whose left operand was written for them, as Strassen's and Winograd's algorithms do.
//!
//! A staged matrix is a sequence of tiles, and a tile a sequence of chunks. A chunk has a cache
//! line of each row, so that the whole is read as one stream.

use std::ops::Range;

use super::TILE_ROWS;
use super::tiling::Tiling;
use crate::Isa;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector, prefetch};

/// The steps of depth in a chunk.
pub(super) const CHUNK_DEPTH: usize = 16;
pub(super) const CHUNK_LEN: usize = TILE_ROWS * CHUNK_DEPTH;

/// Staged tiles times panels. Each panel has a matrix of its own, and sums of its own.
pub(super) struct Stack<'a> {
    pub tiling: &'a Tiling,
    pub tiles: &'a Range<usize>,
    pub chunks: usize,
    /// A whole number of vectors.
    pub width: usize,
    /// The number of panels, and the distance between their matrices.
    pub repeats: (usize, usize),
    pub left: &'a [f32],
    /// The panels, one after the other.
    pub right: Right<'a>,
    /// For each panel and tile, [`TILE_ROWS`] rows. Those past a tile's height may become anything.
    pub sums: &'a mut [f32],
    /// Whether to start from zero instead of from the sums.
    pub first: bool,
    /// As many weights as the panels have are fetched from here on, for a later call.
    pub ahead: *const f32,
}

/// The first tile makes a sum or difference as it goes, and keeps it in the third for the others.
pub(super) enum Right<'a> {
    Ready(&'a [f32]),
    Sum([&'a [f32]; 2], &'a mut [f32]),
    Difference([&'a [f32]; 2], &'a mut [f32]),
}

const READY: u8 = 0;
const SUM: u8 = 1;
const DIFFERENCE: u8 = 2;

/// Where the next tile is. Moving these along costs far less than working them out for each tile.
struct Cursor {
    left: *const f32,
    panel: *mut f32,
    terms: [*const f32; 2],
    sums: *mut f32,
    ahead: *const f32,
    ahead_step: usize,
    chunks: usize,
    first: bool,
}

impl Stack<'_> {
    pub fn multiply(self, isa: Isa) {
        dispatch!(isa, simd => self.by_width(simd))
    }

    #[inline(always)]
    fn by_width<S: Simd>(self, simd: S) {
        match self.width / S::LANES {
            1 => self.panels::<S, 1>(simd),
            2 => self.panels::<S, 2>(simd),
            3 if S::PANEL_VECTORS >= 3 => self.panels::<S, 3>(simd),
            4 if S::PANEL_VECTORS >= 4 => self.panels::<S, 4>(simd),
            vectors => unreachable!("a panel of {vectors} vectors"),
        }
    }

    #[inline(always)]
    fn panels<S: Simd, const VECTORS: usize>(self, simd: S) {
        let Self { tiles, chunks, repeats: (repeats, left_stride), left, sums, .. } = self;
        let (width, count) = (VECTORS * S::LANES, tiles.len());
        let panel_len = chunks * CHUNK_DEPTH * width;
        let (form, terms, panel) = match self.right {
            Right::Ready(panels) => (READY, [panels; 2], std::ptr::from_ref(panels).cast_mut()),
            Right::Sum(terms, kept) => (SUM, terms, std::ptr::from_mut(kept)),
            Right::Difference(terms, kept) => (DIFFERENCE, terms, std::ptr::from_mut(kept)),
        };
        assert!(form == READY || (repeats == 1 && VECTORS == S::PANEL_VECTORS));
        assert!(repeats > 0 && count > 0 && repeats * count * TILE_ROWS * width <= sums.len());
        assert!((repeats - 1) * left_stride + count * chunks * CHUNK_LEN <= left.len());
        assert!(repeats * panel_len <= panel.len().min(terms[0].len()).min(terms[1].len()));

        let (taller, height) = self.tiling.heights(tiles);
        let mut cursor = Cursor {
            left: left.as_ptr(),
            panel: panel.cast(),
            terms: [terms[0].as_ptr(), terms[1].as_ptr()],
            sums: sums.as_mut_ptr(),
            ahead: self.ahead,
            ahead_step: width.div_ceil(count).min(16),
            chunks,
            first: self.first,
        };
        for repeat in 0..repeats {
            cursor.left = left.as_ptr().wrapping_add(repeat * left_stride);
            cursor.ahead = self.ahead.wrapping_add(repeat * panel_len);
            for tile in 0..count {
                let is_first = VECTORS == S::PANEL_VECTORS && tile == 0;
                // SAFETY: the assertions cover the last tile of the last panel, and only a panel
                // that is borrowed exclusively is written.
                unsafe {
                    match height + usize::from(tile < taller) {
                        _ if is_first && form == SUM => {
                            cursor.tile::<S, TILE_ROWS, VECTORS, SUM>(simd)
                        }
                        _ if is_first && form == DIFFERENCE => {
                            cursor.tile::<S, TILE_ROWS, VECTORS, DIFFERENCE>(simd)
                        }
                        // Fewer rows would take as long, waiting for each other's sums.
                        ..=4 => cursor.tile::<S, 4, VECTORS, READY>(simd),
                        5 => cursor.tile::<S, 5, VECTORS, READY>(simd),
                        _ => cursor.tile::<S, TILE_ROWS, VECTORS, READY>(simd),
                    }
                }
            }
            cursor.panel = cursor.panel.wrapping_add(panel_len);
        }
    }
}

// Constant index loops unroll, which keeps the arrays in registers.
#[allow(clippy::needless_range_loop)]
impl Cursor {
    /// # Safety
    /// There must be a tile at each of the places, and unless it is ready, the panel is written.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize, const FORM: u8>(
        &mut self,
        simd: S,
    ) {
        let (width, mut tile) = (VECTORS * S::LANES, [[simd.splat(0.0); VECTORS]; ROWS]);
        let place =
            |row: usize, vector: usize| self.sums.wrapping_add(row * width + vector * S::LANES);
        if !self.first {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    // SAFETY: the caller vouches for the sums.
                    tile[row][vector] = unsafe { simd.read(place(row, vector)) };
                }
            }
        }
        let (mut left, mut ahead) = (self.left, self.ahead);
        for chunk in 0..self.chunks {
            for step in 0..CHUNK_DEPTH {
                prefetch(ahead);
                ahead = ahead.wrapping_add(self.ahead_step);
                let mut right = [simd.splat(0.0); VECTORS];
                for vector in 0..VECTORS {
                    let at = (chunk * CHUNK_DEPTH + step) * width + vector * S::LANES;
                    // SAFETY: the caller vouches for the panel and its terms.
                    right[vector] = unsafe { self.weights::<S, FORM>(simd, at) };
                }
                for row in 0..ROWS {
                    // SAFETY: the caller vouches for the tile.
                    let left = simd.splat(unsafe { *left.add(row * CHUNK_DEPTH + step) });
                    for vector in 0..VECTORS {
                        tile[row][vector] = left.mul_add(right[vector], tile[row][vector]);
                    }
                }
            }
            left = left.wrapping_add(CHUNK_LEN);
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                // SAFETY: the caller vouches for the sums.
                unsafe { simd.write(place(row, vector), tile[row][vector]) };
            }
        }
        (self.left, self.ahead, self.sums) =
            (left, ahead, self.sums.wrapping_add(TILE_ROWS * width));
    }

    /// # Safety
    /// The panel and its terms must have a vector there.
    #[inline(always)]
    unsafe fn weights<S: Simd, const FORM: u8>(&self, simd: S, at: usize) -> S::V {
        // SAFETY: the caller vouches for the place.
        unsafe {
            if FORM == READY {
                return simd.read(self.panel.add(at));
            }
            let (a, b) = (simd.read(self.terms[0].add(at)), simd.read(self.terms[1].add(at)));
            let weights = if FORM == SUM { a + b } else { a - b };
            simd.write(self.panel.add(at), weights);
            weights
        }
    }
}

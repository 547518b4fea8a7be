//! From the pixels under a square to its points, and from its points to its part of the output.

// Constant index loops unroll, which keeps the arrays in registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use super::transforms::Transforms;
use crate::product::epilogue::Target;
use crate::product::finish::Finish;
use crate::product::staged::{CHUNK_DEPTH, CHUNK_LEN};
use crate::simd::Simd;
use crate::threads::Disjoint;
use crate::{Convolution, Cpu, Stage, Window};

pub(super) struct Squares<'a> {
    pub conv: &'a Convolution,
    pub input: &'a [f32],
    pub output: Disjoint<'a, f32>,
}

impl<'a> Squares<'a> {
    /// The image of a square, and its first row and column in the output.
    #[inline(always)]
    fn locate(&self, square: usize, side: usize) -> [usize; 3] {
        let window = &self.conv.window;
        let (down, across) = (window.y.output.div_ceil(side), window.x.output.div_ceil(side));
        [square / across / down, square / across % down * side, square % across * side]
    }

    /// Writes one staged row for each point, `stride` apart.
    #[inline(always)]
    pub fn read<S: Simd, T: Transforms<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        simd: S,
        square: usize,
        points: &mut [f32],
        stride: usize,
    ) {
        let (window, [image, top, left]) = (&self.conv.window, self.locate(square, OUT));
        let (top, left, channels) = (window.y.origin(top), window.x.origin(left), window.channels);
        // Padding is an empty pixel, of which every load gives zeros.
        let mut pixels = [[&[][..]; IN]; IN];
        for row in 0..IN {
            for column in 0..IN {
                if let (Some(y), Some(x)) = (window.y.tap(top, row), window.x.tap(left, column)) {
                    pixels[row][column] = &self.input[window.offset(image, 0, y, x)..][..channels];
                }
            }
        }
        let padded = channels.next_multiple_of(CHUNK_DEPTH);
        let reach = (IN * IN - 1) * stride + (padded / CHUNK_DEPTH - 1) * CHUNK_LEN + CHUNK_DEPTH;
        let start = points[..reach].as_mut_ptr();
        for channel in (0..padded).step_by(S::LANES) {
            let mut halfway = [[simd.splat(0.0); IN]; IN];
            for row in 0..IN {
                let mut line = [simd.splat(0.0); IN];
                for column in 0..IN {
                    if channel < pixels[row][column].len() {
                        line[column] = simd.load(&pixels[row][column][channel..]);
                    }
                }
                halfway[row] = T::input(simd, line);
            }
            let place = channel / CHUNK_DEPTH * CHUNK_LEN + channel % CHUNK_DEPTH;
            for column in 0..IN {
                let mut line = [simd.splat(0.0); IN];
                for row in 0..IN {
                    line[row] = halfway[row][column];
                }
                let line = T::input(simd, line);
                for row in 0..IN {
                    // SAFETY: this is before `reach`.
                    unsafe {
                        simd.write(start.add((column * IN + row) * stride + place), line[row])
                    };
                }
            }
        }
    }

    /// `points` has the sums of `columns` for each point, `stride` apart.
    ///
    /// # Safety
    /// Nothing else may be using those columns of the square's pixels.
    #[inline(always)]
    pub unsafe fn write<S: Simd, T: Transforms<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        simd: S,
        square: usize,
        (points, stride): (&[f32], usize),
        columns: &Range<usize>,
        finish: &Finish<'a>,
    ) {
        let (first, [height, width]) = self.pixels(square, OUT);
        assert!((IN * IN - 1) * stride + columns.len().next_multiple_of(S::LANES) <= points.len());
        simd.each(
            columns.len(),
            #[inline(always)]
            |at| {
                let mut halfway = [[simd.splat(0.0); OUT]; IN];
                for column in 0..IN {
                    let mut sums = [simd.splat(0.0); IN];
                    for row in 0..IN {
                        // SAFETY: the assertion covers the last vector of the last point.
                        sums[row] = unsafe {
                            simd.read(points.as_ptr().add((column * IN + row) * stride + at.start))
                        };
                    }
                    halfway[column] = T::output(simd, sums);
                }
                let early = finish
                    .columns(simd, columns.start + at.start..columns.start + at.start + at.len());
                for row in 0..height {
                    let (mut sums, target) =
                        ([simd.splat(0.0); IN], self.line(first, row, width, columns));
                    for column in 0..IN {
                        sums[column] = halfway[column][row];
                    }
                    let sums = T::output(simd, sums);
                    for column in 0..OUT {
                        if column < width {
                            // SAFETY: the pixel is the caller's.
                            unsafe { early.row(&target, target.rows.start + column) }
                                .store(0, sums[column]);
                        }
                    }
                }
            },
        );
    }

    /// Applies what is left of the epilogue.
    ///
    /// # Safety
    /// Nothing else may be using those columns of the square's pixels.
    pub unsafe fn complete(
        &self,
        cpu: &Cpu,
        square: usize,
        side: usize,
        columns: &Range<usize>,
        finish: &Finish,
    ) {
        let (first, [height, width]) = self.pixels(square, side);
        for row in 0..height {
            // SAFETY: the pixels are the caller's.
            unsafe {
                finish.complete(cpu, &self.line(first, row, width, columns), (Stage::Product, 0, 0))
            };
        }
    }

    /// A square's first pixel in the output, and its height and width there.
    #[inline(always)]
    fn pixels(&self, square: usize, side: usize) -> (usize, [usize; 2]) {
        let (Window { y, x, .. }, [image, top, left]) =
            (&self.conv.window, self.locate(square, side));
        let size = [side.min(y.output - top), side.min(x.output - left)];
        ((image * y.output + top) * x.output + left, size)
    }

    #[inline(always)]
    fn line(&self, first: usize, row: usize, width: usize, columns: &Range<usize>) -> Target<'a> {
        let (start, stride) = (first + row * self.conv.window.x.output, self.conv.filters);
        Target { output: self.output, stride, rows: start..start + width, columns: columns.clone() }
    }
}

//! Borders round a tensor.

use std::ops::Range;

use super::{cost, fill};
use crate::Cpu;

/// What lies outside a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    Constant,
    Edge,
    /// A mirror image, in which the edge is not repeated.
    Reflect,
    Wrap,
}

#[derive(Clone, Debug)]
pub struct PaddedAxis {
    pub output: usize,
    /// The output's places that the input fills. Only a constant border allows none.
    pub inside: Range<usize>,
    /// In the input.
    pub stride: usize,
}

impl PaddedAxis {
    /// The distance in the input from the first place inside to the source of `place`.
    #[inline(always)]
    fn source(&self, border: Border, place: usize) -> Option<usize> {
        let (at, len) = (place as isize - self.inside.start as isize, self.inside.len() as isize);
        let at = match border {
            _ if self.inside.contains(&place) => at,
            Border::Constant => return None,
            Border::Edge => at.clamp(0, len - 1),
            Border::Wrap => at.rem_euclid(len),
            Border::Reflect if at.abs() < len => -at,
            Border::Reflect if (len..2 * len - 1).contains(&at) => 2 * len - 2 - at,
            Border::Reflect => {
                let period = (2 * len - 2).max(1);
                let at = at.rem_euclid(period);
                at.min(period - at)
            }
        };
        Some(at as usize * self.stride)
    }

    /// Fills a line of the innermost axis, but for a constant border.
    #[inline(always)]
    fn copy(&self, border: Border, input: &[u8], output: &mut [u8]) {
        let (Range { start, end }, width) = (self.inside.clone(), self.stride);
        output[start * width..end * width].copy_from_slice(&input[..(end - start) * width]);
        if border != Border::Constant {
            by_width!(width => for place in (0..start).chain(end..self.output) {
                let at = self.source(border, place).expect("not a constant border");
                output[place * width..][..width].copy_from_slice(&input[at..][..width]);
            }, 4)
        }
    }
}

/// `input` begins at the first element inside, and is dense from the last of `axes` on.
pub fn pad(
    cpu: &Cpu,
    axes: &[PaddedAxis],
    (border, constant): (Border, &[u8]),
    input: &[u8],
    output: &mut [u8],
) {
    if axes.iter().any(|axis| axis.inside.is_empty()) {
        return fill(output, constant);
    }
    let (columns, outer) = axes.split_last().expect("an axis");
    let one_row = PaddedAxis { output: 1, inside: 0..1, stride: 0 };
    let (rows, outer) = outer.split_last().unwrap_or((&one_row, &[]));
    let plane_source = |mut plane: usize| {
        outer.iter().rev().try_fold(0, |at, axis| {
            let place;
            (place, plane) = (plane % axis.output, plane / axis.output);
            Some(at + axis.source(border, place)?)
        })
    };
    let line = columns.output * columns.stride;
    cpu.for_each_costly_part(output, line, cost(line), |first, output| {
        if border == Border::Constant {
            // One long fill costs less than two short ones for each row.
            fill(output, constant);
        }
        let (mut plane, mut row) = (first / rows.output, first % rows.output);
        let mut base = plane_source(plane);
        for output in output.chunks_exact_mut(line) {
            if row == rows.output {
                (plane, row, base) = (plane + 1, 0, plane_source(plane + 1));
            }
            if let Some((base, at)) = base.zip(rows.source(border, row)) {
                columns.copy(border, &input[base + at..], output);
            }
            row += 1;
        }
    });
}

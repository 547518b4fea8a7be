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
            Border::Reflect => {
                let period = (2 * len - 2).max(1);
                let at = at.rem_euclid(period);
                at.min(period - at)
            }
        };
        Some(at as usize * self.stride)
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
    let (inner, outer) = axes.split_last().expect("an axis");
    let (width, line) = (inner.stride, inner.output * inner.stride);
    let inside = inner.inside.start * width..inner.inside.end * width;
    let source = |mut line: usize| {
        outer.iter().rev().try_fold(0, |at, axis| {
            let place;
            (place, line) = (line % axis.output, line / axis.output);
            Some(at + axis.source(border, place)?)
        })
    };
    cpu.for_each_costly_part(output, line, cost(line), |first, output| {
        for (line, output) in (first..).zip(output.chunks_exact_mut(line)) {
            let Some(at) = source(line) else {
                fill(output, constant);
                continue;
            };
            let input = &input[at..][..inside.len()];
            output[inside.clone()].copy_from_slice(input);
            if border == Border::Constant {
                fill(&mut output[..inside.start], constant);
                fill(&mut output[inside.end..], constant);
                continue;
            }
            by_width!(width => for place in (0..inner.inside.start).chain(inner.inside.end..inner.output) {
                let at = inner.source(border, place).expect("not a constant border");
                output[place * width..][..width].copy_from_slice(&input[at..][..width]);
            }, 4)
        }
    });
}

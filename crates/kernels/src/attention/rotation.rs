//! Rotary position embeddings.

use crate::Cpu;
use crate::isa::dispatch;

/// Turns the first `pairs` pairs of elements of each head by its token's angles.
#[derive(Clone, Copy, Debug)]
pub struct Rotation {
    pub tokens: usize,
    pub heads: usize,
    pub width: usize,
    pub pairs: usize,
    /// Whether the tensor is `[batch, heads, tokens, width]`, and not token after token.
    pub heads_first: bool,
    /// Whether a pair is adjacent, and not `pairs` apart.
    pub interleaved: bool,
}

impl Rotation {
    /// `row` gives the row of the tables for a token of a sequence.
    pub fn run(
        &self,
        cpu: &Cpu,
        [input, cosines, sines]: [&[f32]; 3],
        row: &(dyn Fn(usize, usize) -> usize + Sync),
        output: &mut [f32],
    ) {
        let Self { tokens, heads, width, pairs, heads_first, interleaved } = *self;
        let together = if heads_first { 1 } else { heads };
        let per_sequence = tokens * heads / together.max(1);
        cpu.for_each_part(output, together * width, |first, output| {
            let units = (first..).zip(output.chunks_exact_mut(together * width));
            dispatch!(cpu.isa, _simd => for (unit, output) in units {
                let start = row(unit / per_sequence, unit % tokens) * pairs;
                let angles = [&cosines[start..][..pairs], &sines[start..][..pairs]];
                let input = input[unit * together * width..].chunks_exact(width);
                for (input, output) in input.zip(output.chunks_exact_mut(width)) {
                    let (turned, rest) = output.split_at_mut(2 * pairs);
                    turn(&input[..2 * pairs], angles, interleaved, turned);
                    rest.copy_from_slice(&input[2 * pairs..]);
                }
            })
        });
    }
}

#[inline(always)]
fn turn(input: &[f32], [cosines, sines]: [&[f32]; 2], interleaved: bool, output: &mut [f32]) {
    let angles = cosines.iter().zip(sines);
    if interleaved {
        let pairs = output.as_chunks_mut().0.iter_mut().zip(input.as_chunks().0);
        for ((turned, [x, y]), (cos, sin)) in pairs.zip(angles) {
            *turned = [cos * x - sin * y, sin * x + cos * y];
        }
    } else {
        let ((xs, ys), (new_xs, new_ys)) =
            (input.split_at(cosines.len()), output.split_at_mut(cosines.len()));
        let pairs = new_xs.iter_mut().zip(new_ys).zip(xs.iter().zip(ys));
        for (((new_x, new_y), (x, y)), (cos, sin)) in pairs.zip(angles) {
            (*new_x, *new_y) = (cos * x - sin * y, sin * x + cos * y);
        }
    }
}

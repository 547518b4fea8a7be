//! Copies whose sources come as data.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::indices::{Indices, OutOfRange, either, map_elements, resolve};
use super::{GRAIN, copy, cost};
use crate::{Cpu, Walk};

/// Fills the output's rows. `sources(row)` gives the input's rows for that and all that follow.
#[inline(always)]
fn pick<I: Iterator<Item = usize>>(
    cpu: &Cpu,
    width: usize,
    input: &[u8],
    output: &mut [u8],
    sources: impl Fn(usize) -> I + Sync,
) {
    if width > 8 * GRAIN {
        for (output, source) in output.chunks_exact_mut(width).zip(sources(0)) {
            copy(cpu, &input[source * width..], output);
        }
        return;
    }
    cpu.for_each_costly_part(output, width, cost(width), |first, output| {
        pick_here(width, input, output, sources(first))
    });
}

// Out of line, the compiler knows that a write changes nothing that the loop reads.
#[inline(never)]
fn pick_here(width: usize, input: &[u8], output: &mut [u8], sources: impl Iterator<Item = usize>) {
    by_width!(width => for (output, source) in output.chunks_exact_mut(width).zip(sources) {
        output.copy_from_slice(&input[source * width..][..width]);
    })
}

/// Picks the same rows of `width` bytes from each block of `size` rows.
pub fn gather(
    cpu: &Cpu,
    (size, width): (usize, usize),
    input: &[u8],
    indices: Indices,
    output: &mut [u8],
) -> Result<(), OutOfRange> {
    indices.check(cpu, size)?;
    either!(indices, indices => pick(cpu, width, input, output, |first| {
        let (mut block, mut at) = (first / indices.len() * size, first % indices.len());
        std::iter::repeat_with(move || {
            if at >= indices.len() {
                (block, at) = (block + size, 0);
            }
            at += 1;
            block + resolve(indices[at - 1], size) as usize
        })
    }));
    Ok(())
}

pub fn gather_rows(cpu: &Cpu, width: usize, input: &[u8], rows: &[usize], output: &mut [u8]) {
    pick(cpu, width, input, output, |first| rows[first..].iter().copied());
}

/// Picks an element of `width` bytes for each index. `walk` goes through the indices, and through
/// the input on all axes but the indexed one, whose size and stride are `axis`.
pub fn gather_elements(
    cpu: &Cpu,
    (walk, axis): (&Walk<2>, (usize, usize)),
    width: usize,
    input: &[u8],
    indices: Indices,
    output: &mut [u8],
) -> Result<(), OutOfRange> {
    fn typed<T: Pod + Send + Sync>(
        cpu: &Cpu,
        (walk, axis): (&Walk<2>, (usize, usize)),
        input: &[u8],
        indices: Indices,
        output: &mut [u8],
    ) -> Result<(), OutOfRange> {
        let input: &[T] = if input.is_empty() { &[] } else { cast_slice(input) };
        map_elements(cpu, walk, axis, indices, cast_slice_mut(output), move |at| input[at])
    }
    let typed = match width {
        1 => typed::<u8>,
        2 => typed::<u16>,
        4 => typed::<u32>,
        8 => typed::<u64>,
        _ => unreachable!("an element of {width} bytes"),
    };
    typed(cpu, (walk, axis), input, indices, output)
}

/// Reverses the first `lengths[i]` of the `steps` rows of each sequence. None may be longer.
pub fn reverse_sequences(
    cpu: &Cpu,
    (steps, width): (usize, usize),
    time_major: bool,
    input: &[u8],
    lengths: &[i64],
    output: &mut [u8],
) {
    let batch = lengths.len();
    let source = move |row: usize| {
        let (sequence, step, stride) = match time_major {
            true => (row % batch, row / batch, batch),
            false => (row / steps, row % steps, 1),
        };
        let mirrored = (lengths[sequence] as usize).checked_sub(step + 1).unwrap_or(step);
        row - step * stride + mirrored * stride
    };
    pick(cpu, width, input, output, |first| (first..).map(source));
}

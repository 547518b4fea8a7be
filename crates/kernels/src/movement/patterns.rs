//! Tensors with a regular pattern: triangles, counts, and marks on a plain ground.

use super::indices::resolve;
use super::{cost, fill};
use crate::Cpu;

/// The part of each matrix that lies on one side of a diagonal, or on it.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    pub upper: bool,
    pub rows: usize,
    pub columns: usize,
    /// The bytes of an element.
    pub width: usize,
}

impl Triangle {
    /// Makes the rest zero. The main diagonal is 0, and those above it are positive.
    pub fn keep(&self, cpu: &Cpu, diagonal: i64, input: &[u8], output: &mut [u8]) {
        let Self { upper, rows, columns, width } = *self;
        let line = columns * width;
        cpu.for_each_costly_part(output, line, cost(line), |first, output| {
            for (row, output) in (first..).zip(output.chunks_exact_mut(line)) {
                let edge = diagonal.saturating_add((row % rows) as i64 + i64::from(!upper));
                let edge = edge.clamp(0, columns as i64) as usize * width;
                let (kept, cleared) =
                    if upper { (edge..line, 0..edge) } else { (0..edge, edge..line) };
                output[kept.clone()].copy_from_slice(&input[row * line..][kept]);
                output[cleared].fill(0);
            }
        });
    }
}

/// Writes `start`, `start + step` and so on, in the low `width` bytes of each.
pub fn count_from(cpu: &Cpu, [start, step]: [i64; 2], width: usize, output: &mut [u8]) {
    cpu.for_each_costly_part(output, width, 1, |first, output| {
        by_width!(width => for (at, output) in (first as i64..).zip(output.chunks_exact_mut(width)) {
            let value = start.wrapping_add(at.wrapping_mul(step));
            output.copy_from_slice(&value.to_le_bytes()[..width]);
        }, 4 8)
    });
}

/// Writes `start`, `start + step` and so on, as floats of `width` bytes.
pub fn count_floats_from(cpu: &Cpu, [start, step]: [f64; 2], width: usize, output: &mut [u8]) {
    cpu.for_each_costly_part(output, width, 1, |first, output| {
        for (at, output) in (first..).zip(output.chunks_exact_mut(width)) {
            let value = start + at as f64 * step;
            match width {
                4 => output.copy_from_slice(&(value as f32).to_le_bytes()),
                _ => output.copy_from_slice(&value.to_le_bytes()),
            }
        }
    });
}

/// Fills blocks of `depth` rows of `inner` elements with the first of the two `values`, and puts
/// the second in the row that each column's index names, if there is one.
pub fn one_hot(
    cpu: &Cpu,
    (depth, inner): (usize, usize),
    (indices, from_the_end): (&[i64], bool),
    values: &[u8],
    output: &mut [u8],
) {
    let (off, on) = values.split_at(values.len() / 2);
    let block = depth * inner * on.len();
    cpu.for_each_costly_part(output, block, cost(block), |first, output| {
        fill(output, off);
        let indices = indices[first * inner..].chunks_exact(inner);
        for (output, indices) in output.chunks_exact_mut(block).zip(indices) {
            for (column, &index) in indices.iter().enumerate() {
                let row = if from_the_end { resolve(index, depth) } else { index as u64 };
                if row < depth as u64 {
                    let at = (row as usize * inner + column) * on.len();
                    output[at..][..on.len()].copy_from_slice(on);
                }
            }
        }
    });
}

//! Copies whose pattern follows from the shapes alone.

use super::transpose::Transposition;
use super::{GRAIN, cost, fill};
use crate::threads::Disjoint;
use crate::walk::lines;
use crate::{Cpu, Walk};

pub fn copy(cpu: &Cpu, input: &[u8], output: &mut [u8]) {
    cpu.for_each_part(output, 4, |first, output| {
        output.copy_from_slice(&input[first * 4..][..output.len()])
    });
}

/// Rows of one width, which lie at other distances in the input than in the output.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub count: usize,
    pub width: usize,
    pub input_stride: usize,
    pub output_stride: usize,
}

impl Rows {
    /// Leaves what lies between the output's rows alone.
    pub fn copy(&self, cpu: &Cpu, input: &[u8], output: &mut [u8]) {
        let Self { count, width, input_stride, output_stride } = *self;
        if width == 0 {
            return;
        }
        assert!(width <= output_stride);
        // A task has several whole rows, or a piece of one.
        let (rows, pieces) = ((GRAIN / width).max(1), width.div_ceil(GRAIN));
        let output = Disjoint::new(output);
        cpu.team.for_each(count.div_ceil(rows) * pieces, &|task, _| {
            let (first, start) = (task / pieces * rows, task % pieces * GRAIN);
            let (width, rows) = (GRAIN.min(width - start), rows.min(count - first));
            let input = &input[first * input_stride + start..];
            let span = (rows - 1) * output_stride + width;
            // SAFETY: tasks have different rows, or different pieces of one, and rows lie apart.
            let output = unsafe { output.slice(first * output_stride + start, span) };
            copy_strided(rows, width, (input, 0, input_stride as isize), (output, output_stride));
        });
    }
}

impl Walk<1> {
    /// Copies elements of `size` bytes, to which both slices are aligned.
    pub fn copy(&self, cpu: &Cpu, size: usize, input: &[u8], output: &mut [u8]) {
        if output.is_empty() {
            return;
        }
        if let Some(transposition) = Transposition::of(self) {
            return transposition.copy(cpu, size, input, output);
        }
        // A run of adjacent elements moves as one, unless it is long enough to be shared out.
        let (axes, width) = match &self.axes[..] {
            [run, outer @ ..] if run.strides == [1] && run.size * size <= GRAIN => {
                (outer, run.size * size)
            }
            axes => (axes, size),
        };
        let stride = axes[0].strides[0] * size as isize;
        cpu.for_each_costly_part(output, width, cost(width), |first, output| {
            lines(axes, self.starts(), (first, width), output, |[at], output| {
                copy_line(input, at * size, stride, width, output)
            })
        });
    }
}

#[inline(always)]
fn copy_line(input: &[u8], at: usize, stride: isize, width: usize, output: &mut [u8]) {
    if stride == 0 {
        fill(output, &input[at..][..width]);
    } else if stride == width as isize {
        output.copy_from_slice(&input[at..][..output.len()]);
    } else {
        copy_strided(output.len() / width, width, (input, at, stride), (output, width));
    }
}

/// Copies `count` pieces of `width` bytes, at least one. Bounds are checked for the ends alone,
/// since for a narrow piece they would cost more than the copy.
fn copy_strided(
    count: usize,
    width: usize,
    (input, first, stride): (&[u8], usize, isize),
    (output, output_stride): (&mut [u8], usize),
) {
    let fits = |first: usize, stride: isize, len: usize| {
        let last = first as i128 + stride as i128 * (count - 1) as i128;
        last >= 0 && last.max(first as i128) + width as i128 <= len as i128
    };
    let output_stride = output_stride as isize;
    assert!(count > 0 && fits(first, stride, input.len()) && fits(0, output_stride, output.len()));
    let (mut from, mut to) = (input.as_ptr().wrapping_add(first), output.as_mut_ptr());
    by_width!(width => for _ in 0..count {
        // SAFETY: every piece lies between the first and the last, which are inside both slices.
        unsafe { to.copy_from_nonoverlapping(from, width) };
        (from, to) = (from.wrapping_offset(stride), to.wrapping_offset(output_stride));
    })
}

#[cfg(test)]
mod tests {
    use despina_tensor::shape::{offset, strides};

    use super::*;
    use crate::testing::each_cpu;

    #[test]
    fn permuted_sliced_and_broadcast_copies_match_a_plain_loop() {
        let mut rng = fastrand::Rng::with_seed(5);
        let source = Vec::from_iter((0..1 << 18).map(|_| rng.u64(..)));
        let source: &[u8] = bytemuck::cast_slice(&source);
        for _ in 0..400 {
            let sizes = [1, 2, 3, 4, 5, 16, 17, 33, 64, 150, 9000];
            let stored = Vec::from_iter((0..rng.usize(1..5)).map(|_| rng.choice(sizes).unwrap()));
            if stored.iter().product::<usize>() > 1 << 17 {
                continue;
            }
            let mut axes = Vec::from_iter(stored.iter().copied().zip(strides(&stored)));
            match (rng.u8(..4), rng.usize(..axes.len())) {
                (0, axis) => axes[axis].1 = 0,
                (1, axis) => axes[axis].0 = axes[axis].0.div_ceil(2),
                _ => {}
            }
            rng.shuffle(&mut axes);
            let (shape, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
            let (size, count) = (rng.choice([1, 2, 4, 4, 4, 8]).unwrap(), shape.iter().product());
            let element = |at| &source[offset(at, &shape, &strides) * size..][..size];
            let want = Vec::from_iter((0..count).flat_map(element).copied());
            each_cpu(|cpu| {
                let mut got = vec![0u64; count];
                let got = &mut bytemuck::cast_slice_mut(&mut got)[..count * size];
                Walk::new(&shape, [&strides]).copy(cpu, size, source, got);
                assert!(got == want, "{cpu:?} {size} {shape:?} {strides:?}");
            });
        }
    }

    #[test]
    fn rows_of_any_width_leave_the_gaps_alone() {
        for (count, width) in [(9000, 4), (700, 100), (3, 2 * GRAIN + 5)] {
            let rows = Rows { count, width, input_stride: width + 1, output_stride: width + 3 };
            let input = Vec::from_iter((0..count * (width + 1)).map(|at| (at % 251) as u8));
            let want = input.chunks(width + 1).flat_map(|row| [&row[..width], &[255; 3]].concat());
            let want = Vec::from_iter(want);
            each_cpu(|cpu| {
                let mut got = vec![255; want.len()];
                rows.copy(cpu, &input, &mut got);
                assert!(got == want, "{rows:?}");
            });
        }
    }
}

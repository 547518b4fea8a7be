//! Loops that fill a dense output from strided inputs: copies, slices, transposes and broadcasts.

use crate::Cpu;

/// Each axis of a walk at least doubles the size of its output.
const MAX_AXES: usize = usize::BITS as usize;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis<const N: usize> {
    pub size: usize,
    pub strides: [isize; N],
}

/// The positions in `N` inputs of each element of an output.
#[derive(Clone, Debug)]
pub struct Walk<const N: usize> {
    /// Innermost first; at least two, and none that could be merged with its neighbour.
    pub(crate) axes: Vec<Axis<N>>,
    starts: [usize; N],
}

impl<const N: usize> Walk<N> {
    pub fn new(shape: &[usize], strides: [&[usize]; N]) -> Self {
        Self::signed(shape, |axis| strides.map(|strides| strides[axis] as isize), [0; N])
    }

    /// A walk that begins at `starts`, and may go backwards.
    pub fn signed(
        shape: &[usize],
        strides: impl Fn(usize) -> [isize; N],
        starts: [usize; N],
    ) -> Self {
        let mut axes = Vec::<Axis<N>>::with_capacity(shape.len().max(2));
        for (axis, &size) in shape.iter().enumerate().rev().filter(|(_, size)| **size != 1) {
            let strides = strides(axis);
            match axes.last_mut() {
                Some(inner) if inner.strides.map(|s| s * inner.size as isize) == strides => {
                    inner.size *= size
                }
                _ => axes.push(Axis { size, strides }),
            }
        }
        axes.resize(axes.len().max(2), Axis { size: 1, strides: [1; N] });
        Self { axes, starts }
    }

    /// The size of each axis and its stride in each input, innermost first.
    pub fn axes(&self) -> impl ExactSizeIterator<Item = (usize, [isize; N])> {
        self.axes.iter().map(|axis| (axis.size, axis.strides))
    }

    pub fn starts(&self) -> [usize; N] {
        self.starts
    }

    /// Calls `line` for each stretch of the innermost axis, with its first position in each input.
    #[inline(always)]
    pub(crate) fn for_each_line<T: Send>(
        &self,
        cpu: &Cpu,
        output: &mut [T],
        line: impl Fn([usize; N], &mut [T]) + Sync,
    ) {
        cpu.for_each_part(output, 1, |first, output| {
            lines(&self.axes, self.starts, (first, 1), output, &line)
        });
    }
}

/// Walks `axes` from their `first` position until `output` is full, at `width` elements for each.
#[inline(always)]
pub(crate) fn lines<const N: usize, T>(
    axes: &[Axis<N>],
    starts: [usize; N],
    (mut first, width): (usize, usize),
    mut output: &mut [T],
    mut line: impl FnMut([usize; N], &mut [T]),
) {
    let step = |at: [usize; N], axis: &Axis<N>, count: isize| {
        std::array::from_fn(|input| at[input].wrapping_add_signed(axis.strides[input] * count))
    };
    let (mut index, mut at) = ([0; MAX_AXES], starts);
    for (index, axis) in index.iter_mut().zip(axes) {
        (*index, first) = (first % axis.size, first / axis.size);
        at = step(at, axis, *index as isize);
    }
    let (inner, mut skipped) = (axes[0], index[0]);
    while !output.is_empty() {
        let stretch;
        (stretch, output) = output.split_at_mut(output.len().min((inner.size - skipped) * width));
        line(at, stretch);
        at = step(at, &inner, -(std::mem::take(&mut skipped) as isize));
        for (index, axis) in index.iter_mut().zip(axes).skip(1) {
            (*index, at) = (*index + 1, step(at, axis, 1));
            if *index < axis.size {
                break;
            }
            (*index, at) = (0, step(at, axis, -(axis.size as isize)));
        }
    }
}

#[inline(always)]
fn nth<T: Copy>(input: &[T], start: usize, stride: isize, index: usize) -> T {
    input[start.wrapping_add_signed(stride * index as isize)]
}

impl Walk<2> {
    pub fn combine<A: Copy + Sync, B: Copy + Sync, T: Send>(
        &self,
        cpu: &Cpu,
        (a, b): (&[A], &[B]),
        output: &mut [T],
        combine: impl Fn(A, B) -> T + Sync,
    ) {
        let strides = self.axes[0].strides;
        self.for_each_line(cpu, output, |[i, j], output| {
            let output = output.iter_mut();
            match strides {
                [1, 1] => output
                    .zip(&a[i..])
                    .zip(&b[j..])
                    .for_each(|((out, &a), &b)| *out = combine(a, b)),
                [1, 0] => {
                    let b = b[j];
                    output.zip(&a[i..]).for_each(|(out, &a)| *out = combine(a, b));
                }
                [0, 1] => {
                    let a = a[i];
                    output.zip(&b[j..]).for_each(|(out, &b)| *out = combine(a, b));
                }
                [of_a, of_b] => (0..).zip(output).for_each(|(index, out)| {
                    *out = combine(nth(a, i, of_a, index), nth(b, j, of_b, index));
                }),
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use despina_tensor::shape::{broadcast_strides, offset, strides};

    use super::*;
    use crate::{Isa, Team};

    #[test]
    fn permuted_and_broadcast_walks_visit_the_right_elements() {
        let (mut rng, team) = (fastrand::Rng::with_seed(3), Team::new(2));
        let cpu = Cpu::new(Isa::best(), &team);
        let positions = Vec::from_iter(0..1 << 20);
        for _ in 0..200 {
            let shape = Vec::from_iter(
                (0..rng.usize(..5)).map(|_| [0, 1, 1, 2, 3, 7, 7, 31][rng.usize(..8)]),
            );
            let mut order = Vec::from_iter(0..shape.len());
            if rng.bool() {
                rng.shuffle(&mut order);
            }
            let mut permuted = vec![0; shape.len()];
            let stored = Vec::from_iter(order.iter().map(|&axis| shape[axis]));
            order.iter().zip(strides(&stored)).for_each(|(&axis, stride)| permuted[axis] = stride);
            let narrow =
                Vec::from_iter(shape.iter().map(|&size| if rng.bool() { size } else { 1 }));
            let mut both = [permuted, broadcast_strides(&narrow, shape.len())];
            rng.shuffle(&mut both);

            let mut got = vec![[usize::MAX; 2]; shape.iter().product()];
            Walk::new(&shape, [&both[0], &both[1]]).combine(
                &cpu,
                (&positions, &positions),
                &mut got,
                |a, b| [a, b],
            );
            let want = |at| both.each_ref().map(|strides| offset(at, &shape, strides));
            assert!(got.iter().enumerate().all(|(at, got)| *got == want(at)), "{shape:?} {both:?}");
        }
    }

    #[test]
    fn a_walk_can_go_backwards() {
        let (team, mut got) = (Team::new(1), [0u8; 4]);
        let walk = Walk::signed(&[2, 2], |axis| [[-3], [-2]][axis], [5]);
        walk.copy(&Cpu::new(Isa::best(), &team), 1, &[0, 1, 2, 3, 4, 5], &mut got);
        assert_eq!(got, [5, 3, 2, 0]);
    }
}

//! Feeds dense loops from inputs that are broadcast, or stored in another order than the output.
//!
//! Long stretches are read where they lie. The rest is laid out in a small buffer, and a pattern
//! that repeats stays there, so a short inner axis does not shorten the loops.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use despina_tensor::shape::MAX_RANK;

use crate::{Cpu, Walk};

/// The elements that are worth a call of their own.
const LONG: usize = 128;
const BUFFER_BYTES: usize = 4096;
/// Short lines are written this many elements at a time, past their ends.
const CHUNK: usize = 8;

type Buffer = [u64; BUFFER_BYTES / 8 + CHUNK];
type Line<'a, const N: usize> = dyn Fn([&[u8]; N], &mut [u8]) + Sync + 'a;

/// Where each of `N` inputs has the elements of an output.
#[derive(Clone, Debug)]
pub struct Broadcast<const N: usize>([Source; N]);

#[derive(Clone, Debug)]
struct Source {
    /// Sizes and strides, innermost first.
    axes: Vec<(usize, usize)>,
    element: usize,
    access: Access,
}

#[derive(Clone, Copy, Debug)]
enum Access {
    InPlace,
    /// Each `span` elements of the output read the same `period` elements over and over.
    Repeated {
        period: usize,
        span: usize,
    },
    Gathered,
}

impl<const N: usize> Broadcast<N> {
    /// Each input has its strides, and the bytes of one element.
    pub fn new(shape: &[usize], inputs: [(&[usize], usize); N]) -> Self {
        Self(inputs.map(|(strides, element)| Source::new(shape, strides, element)))
    }

    /// Calls `line` with matching parts of the inputs and of an output of `element` bytes each.
    /// If it `takes_scalars`, one element may stand for a part that only repeats it.
    pub(super) fn for_each_line(
        &self,
        cpu: &Cpu,
        inputs: [&[u8]; N],
        (output, element): (&mut [u8], usize),
        takes_scalars: bool,
        line: &Line<N>,
    ) {
        cpu.for_each_costly_part(output, element, 1, |mut first, mut output| {
            let mut buffers = [const { None }; N];
            let mut buffers = buffers.iter_mut();
            let mut readers: [_; N] = std::array::from_fn(|index| {
                let (source, buffer) = (&self.0[index], buffers.next().expect("one for each"));
                Reader { source, input: inputs[index], takes_scalars, buffer, held: 0..0 }
            });
            let end = first + output.len() / element;
            while first < end {
                let reaches = self.0.iter().map(|source| source.reach(first, takes_scalars));
                let len = reaches.fold(end - first, usize::min);
                let parts = readers.each_mut().map(|reader| reader.read(first, len));
                let stretch;
                (stretch, output) = output.split_at_mut(len * element);
                line(parts, stretch);
                first += len;
            }
        });
    }
}

/// The quotient and the remainder, without a division where that is easy.
#[inline(always)]
fn divide(a: usize, b: usize) -> (usize, usize) {
    if a < b { (0, a) } else { (a / b, a % b) }
}

impl Source {
    fn new(shape: &[usize], strides: &[usize], element: usize) -> Self {
        let walk = Walk::new(shape, [strides]);
        let axes = Vec::from_iter(walk.axes().map(|(size, [stride])| (size, stride as usize)));
        let count = |axes: &[(usize, usize)]| axes.iter().map(|axis| axis.0).product::<usize>();
        let is_long = |len: usize| len >= LONG || len == count(&axes);
        let repeated = axes.iter().position(|&(_, stride)| stride == 0);
        let access = match repeated.map(|axis| (count(&axes[..axis]), count(&axes[..=axis]))) {
            Some((period, span)) if period * element <= BUFFER_BYTES / 4 && is_long(span) => {
                Access::Repeated { period, span }
            }
            _ if axes[0].1 == 1 && is_long(axes[0].0) => Access::InPlace,
            _ => Access::Gathered,
        };
        Self { axes, element, access }
    }

    fn capacity(&self) -> usize {
        BUFFER_BYTES >> self.element.trailing_zeros()
    }

    /// How many elements from `first` on can be read at once.
    #[inline]
    fn reach(&self, first: usize, takes_scalars: bool) -> usize {
        let rest_of = |len: usize| len - divide(first, len).1;
        match self.access {
            Access::InPlace => rest_of(self.axes[0].0),
            Access::Repeated { period: 1, span } if takes_scalars => rest_of(span),
            // The buffer has room for this many at any phase.
            Access::Repeated { span, .. } => rest_of(span).min(self.capacity() / 4 * 3),
            Access::Gathered => self.capacity(),
        }
    }

    /// In bytes.
    #[inline]
    fn offset(&self, mut position: usize) -> usize {
        let mut offset = 0;
        for &(size, stride) in &self.axes {
            let index;
            (position, index) = divide(position, size);
            offset += index * stride;
        }
        offset * self.element
    }

    fn gather(&self, input: &[u8], first: usize, len: usize, buffer: &mut Buffer) {
        match self.element {
            1 => self.gather_as::<u8>(input, first, len, cast_slice_mut(buffer)),
            2 => self.gather_as::<u16>(cast_slice(input), first, len, cast_slice_mut(buffer)),
            4 => self.gather_as::<u32>(cast_slice(input), first, len, cast_slice_mut(buffer)),
            _ => self.gather_as::<u64>(cast_slice(input), first, len, buffer),
        }
    }

    fn gather_as<T: Pod>(&self, input: &[T], first: usize, len: usize, buffer: &mut [T]) {
        let ((width, step), outer) = (self.axes[0], &self.axes[1..]);
        let (mut rest, mut skipped) = divide(first, width);
        let (mut indices, mut line, mut done) = ([0; MAX_RANK], 0, 0);
        for (index, &(size, stride)) in indices.iter_mut().zip(outer) {
            (rest, *index) = divide(rest, size);
            line += *index * stride;
        }
        while done < len {
            let count = (width - skipped).min(len - done);
            let (source, target) = (&input[line + skipped * step..], &mut buffer[done..]);
            match step {
                0 if count <= CHUNK => target[..CHUNK].fill(source[0]),
                0 => target[..count.next_multiple_of(CHUNK)].fill(source[0]),
                1 if count <= CHUNK && source.len() >= CHUNK => {
                    target[..CHUNK].copy_from_slice(&source[..CHUNK])
                }
                1 => target[..count].copy_from_slice(&source[..count]),
                _ => (0..).zip(&mut target[..count]).for_each(|(at, x)| *x = source[at * step]),
            }
            (done, skipped) = (done + count, 0);
            for (index, &(size, stride)) in indices.iter_mut().zip(outer) {
                (*index, line) = (*index + 1, line + stride);
                if *index < size {
                    break;
                }
                (*index, line) = (0, line - size * stride);
            }
        }
    }
}

struct Reader<'a> {
    source: &'a Source,
    input: &'a [u8],
    takes_scalars: bool,
    /// Borrowed, so that it is neither cleared nor moved unless it is needed.
    buffer: &'a mut Option<Buffer>,
    /// The positions in the output for which the buffer holds a repeated pattern.
    held: Range<usize>,
}

impl Reader<'_> {
    /// `len` is within the source's reach, and `first` never goes back.
    #[inline]
    fn read(&mut self, first: usize, len: usize) -> &[u8] {
        let (source, element) = (self.source, self.source.element);
        let in_place = |len: usize| &self.input[source.offset(first)..][..len * element];
        let repeated = match source.access {
            Access::InPlace => return in_place(len),
            Access::Repeated { period: 1, .. } if self.takes_scalars => return in_place(1),
            Access::Repeated { period, span } => Some((period, span)),
            Access::Gathered => None,
        };
        let buffer = self.buffer.get_or_insert_with(|| [0; _]);
        let Some((period, span)) = repeated else {
            source.gather(self.input, first, len, buffer);
            return &cast_slice(buffer)[..len * element];
        };
        if !self.held.contains(&first) {
            self.held = first..first + span - divide(first, span).1;
            let needed = self.held.len().min(source.capacity());
            let mut filled = needed.min(period * (LONG / 4).div_ceil(period));
            source.gather(self.input, first, filled, buffer);
            while filled < needed {
                let more = filled.min(needed - filled);
                cast_slice_mut::<_, u8>(buffer).copy_within(..more * element, filled * element);
                filled += more;
            }
        }
        let phase = divide(first - self.held.start, period).1;
        &cast_slice(buffer)[phase * element..][..len * element]
    }
}

#[cfg(test)]
mod tests {
    use despina_tensor::shape::{broadcast_strides, offset, strides};

    use super::*;
    use crate::{Isa, Team};

    #[test]
    fn every_line_gets_the_elements_of_its_positions() {
        let (mut rng, team) = (fastrand::Rng::with_seed(5), Team::new(2));
        let cpu = Cpu::new(Isa::best(), &team);
        for case in 0..1500 {
            let sizes = [1, 2, 3, 7, 9, 50, 129, 256, 257, 1100];
            let shape = Vec::from_iter((0..rng.usize(..5)).map(|_| sizes[rng.usize(..10)]));
            let len = shape.iter().product::<usize>();
            if len > 40_000 {
                continue;
            }
            let mut layout = || {
                let own = Vec::from_iter(shape.iter().map(|&n| if rng.bool() { n } else { 1 }));
                if rng.u8(..4) > 0 {
                    return (broadcast_strides(&own, shape.len()), own.iter().product::<usize>());
                }
                let reversed = strides(&Vec::from_iter(shape.iter().rev().copied()));
                (reversed.into_iter().rev().collect(), len)
            };
            let ((of_a, a_len), (of_b, b_len)) = (layout(), layout());
            let (a, b) = (Vec::from_iter(0..a_len as u16), Vec::from_iter(0..b_len as u64));
            let mut got = vec![[u64::MAX; 2]; len];
            Broadcast::new(&shape, [(&of_a, 2), (&of_b, 8)]).for_each_line(
                &cpu,
                [cast_slice(&a), cast_slice(&b)],
                (cast_slice_mut(&mut got), 16),
                case % 2 == 0,
                &|[a, b], output| {
                    let (a, b) = (cast_slice::<_, u16>(a), cast_slice::<_, u64>(b));
                    for (at, pair) in cast_slice_mut::<_, [u64; 2]>(output).iter_mut().enumerate() {
                        *pair = [a[at % a.len()].into(), b[at % b.len()]];
                    }
                },
            );
            let want = |at| [&of_a, &of_b].map(|strides| offset(at, &shape, strides) as u64);
            let right = got.iter().enumerate().all(|(at, got)| *got == want(at));
            assert!(right, "{shape:?} {of_a:?} {of_b:?}");
        }
    }
}

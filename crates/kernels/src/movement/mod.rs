//! Kernels that move elements of any type. Unless they say otherwise, they count in bytes.

/// Gives `$body` a copy of its own for each short `$width`, in which a move is one instruction.
macro_rules! by_width {
    ($width:ident => $body:expr) => {
        by_width!($width => $body, 1 2 4 8 16)
    };
    ($width:ident => $body:expr, $($short:literal)+) => {
        match $width {
            $($short => {
                let $width: usize = $short;
                $body
            })+
            _ => $body,
        }
    };
}

mod codes;
mod copy;
mod gather;
mod indices;
mod pad;
mod patterns;
mod scatter;
mod search;
mod suppression;
mod transpose;

pub use codes::{Grouping, Streams};
pub use copy::{Rows, copy};
pub use gather::{gather, gather_elements, gather_rows, reverse_sequences};
pub use indices::{Indices, OutOfRange, Tuples, element_positions};
pub use pad::{Border, PaddedAxis, pad};
pub use patterns::{Triangle, count_floats_from, count_from, one_hot};
pub use scatter::{Merge, NOWHERE, scatter, scatter_mean};
pub use search::{count_nonzero, locate_nonzero};
pub use suppression::{Corners, Suppression};
pub(crate) use transpose::transpose_block;

/// The bytes that make a task worth handing to another thread.
const GRAIN: usize = 32 << 10;

/// What a copy of `width` bytes costs, in the elements that [`Cpu`](crate::Cpu) counts.
fn cost(width: usize) -> usize {
    width.div_ceil(4)
}

/// Fills `output` with copies of `element`.
#[inline(always)]
fn fill(output: &mut [u8], element: &[u8]) {
    match *element {
        [byte] => output.fill(byte),
        [a, b] => output.as_chunks_mut().0.fill([a, b]),
        [a, b, c, d] => output.as_chunks_mut().0.fill([a, b, c, d]),
        [a, b, c, d, e, f, g, h] => output.as_chunks_mut().0.fill([a, b, c, d, e, f, g, h]),
        _ => output.chunks_exact_mut(element.len()).for_each(|x| x.copy_from_slice(element)),
    }
}

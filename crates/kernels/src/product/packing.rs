//! The form in which the microkernel reads the right operand.
//!
//! A packed matrix is a sequence of panels, each of them all the depth of a few columns, row by
//! row. The last panel may be narrower, and is padded with zeros to whole vectors.

use super::strassen::survey;
use super::winograd::{Winograd, WinogradWeights};
use crate::bf16::PairedPanel;
use crate::integer::Quads;
use crate::movement::transpose_block;
use crate::threads::Disjoint;
use crate::{Cpu, Isa};

/// The width of the panel that starts `columns` before the end of a matrix.
#[inline]
pub(crate) fn packed_width(isa: Isa, columns: usize) -> usize {
    let lanes = isa.lanes();
    isa.panel_width().min((columns + lanes - 1) & !(lanes - 1))
}

/// A size and a stride.
type Strided = (usize, usize);

/// Where the elements of some matrices lie before packing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    /// The number of matrices, one after the other.
    matrices: usize,
    /// Depth is two nested axes, each a size and a stride.
    depth: [(usize, usize); 2],
    /// So are the columns.
    columns: [(usize, usize); 2],
    element: Element,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Element {
    Float,
    /// One matrix of floats, and after it the [`survey`] of each column.
    Surveyed,
    /// Floats, transformed as [`WinogradWeights`] are.
    Points(Winograd),
    /// Two to a word, in the form of a [`PairedPanel`].
    Bf16 {
        run: usize,
    },
    /// For the integer kernels, whose form is that of [`Quads`].
    Byte {
        run: usize,
        signed: bool,
    },
}

impl Packing {
    /// Row-major matrices of `depth` by `columns`, or with `transposed`, of `columns` by `depth`.
    pub fn matrices(matrices: usize, depth: usize, columns: usize, transposed: bool) -> Self {
        let strides = if transposed { [1, depth] } else { [columns, 1] };
        Self { matrices, ..Self::strided([depth, columns], strides) }
    }

    /// Convolution weights of the shape `[groups, filters, channels, taps]`.
    pub fn filters(groups: usize, filters: usize, channels: usize, taps: usize) -> Self {
        let depth = [(taps, 1), (channels, taps)];
        Self {
            matrices: groups,
            depth,
            columns: [(1, 0), (filters, channels * taps)],
            element: Element::Float,
        }
    }

    /// Weights of the shape `[groups, channels, filters, taps]`, with the filters of each tap together.
    pub(crate) fn transposed_filters([groups, channels, filters, taps]: [usize; 4]) -> Self {
        let plain = Self::matrices(groups, channels, filters * taps, false);
        if filters == 1 { plain } else { Self { columns: [(taps, 1), (filters, taps)], ..plain } }
    }

    pub(crate) fn strided([depth, columns]: [usize; 2], strides: [usize; 2]) -> Self {
        let (depth, columns) = ([(1, 0), (depth, strides[0])], [(1, 0), (columns, strides[1])]);
        Self { matrices: 1, depth, columns, element: Element::Float }
    }

    /// The same matrices or filters, of bytes. The left operand has `run` steps of depth together.
    pub fn of_bytes(self, run: usize, signed: bool) -> Self {
        Self { element: Element::Byte { run, signed }, ..self }
    }

    /// The same matrices or filters, rounded. The left operand has `run` steps of depth together.
    pub(crate) fn of_bf16(self, run: usize) -> Self {
        Self { element: Element::Bf16 { run }, ..self }
    }

    pub fn is_bf16(&self) -> bool {
        matches!(self.element, Element::Bf16 { .. })
    }

    /// The depth and the columns, and the steps of depth in a run, if it is one matrix of floats.
    pub(super) fn as_one_matrix(&self) -> Option<([usize; 2], usize)> {
        let is_one = self.matrices == 1 && self.element == Element::Float;
        is_one.then(|| ([self.depth(), self.columns()], self.depth[1].0))
    }

    /// Their number, and the sizes and strides of the depth and of the columns, unless they are bytes.
    pub(crate) fn float_matrices(&self) -> Option<(usize, [Strided; 3])> {
        let Self { matrices, depth: [outer, inner], columns: [(blocks, _), columns], .. } = *self;
        let is_plain = blocks == 1 && self.quads().is_none();
        (is_plain && self.depth() * self.columns() > 0)
            .then_some((matrices, [outer, inner, columns]))
    }

    pub(super) fn surveyed(self) -> Self {
        Self { element: Element::Surveyed, ..self }
    }

    pub fn is_surveyed(&self) -> bool {
        self.element == Element::Surveyed
    }

    /// The same filters, which are of one group and 3 by 3, for Winograd's convolution.
    pub fn for_winograd(self, form: Winograd) -> Self {
        Self { element: Element::Points(form), ..self }
    }

    pub fn winograd(&self) -> Option<Winograd> {
        if let Element::Points(form) = self.element { Some(form) } else { None }
    }

    fn points(&self) -> Option<WinogradWeights> {
        let form = self.winograd()?;
        Some(WinogradWeights { form, filters: self.columns(), channels: self.depth[1].0 })
    }

    fn quads(&self) -> Option<Quads> {
        let Element::Byte { run, signed } = self.element else { return None };
        let Self { matrices, depth, columns: [_, columns], .. } = *self;
        Some(Quads { matrices, depth, columns, run, signed })
    }

    /// In bytes, for any element. It saturates.
    pub fn packed_size(&self, isa: Isa) -> usize {
        let floats = || self.packed_len(isa).saturating_mul(size_of::<f32>());
        self.quads().map_or_else(floats, |quads| quads.packed_size())
    }

    /// As [`pack`](Self::pack), for any element.
    pub fn pack_bytes(&self, cpu: &Cpu, source: &[u8], packed: &mut [u8]) {
        match self.quads() {
            Some(quads) => quads.pack(cpu, source, packed),
            None if source.is_empty() => {}
            None => self.pack(cpu, bytemuck::cast_slice(source), bytemuck::cast_slice_mut(packed)),
        }
    }

    fn columns(&self) -> usize {
        self.columns[0].0 * self.columns[1].0
    }

    fn depth(&self) -> usize {
        self.depth[0].0 * self.depth[1].0
    }

    /// The elements of one packed column.
    fn words(&self) -> usize {
        match self.element {
            Element::Bf16 { run } => PairedPanel::words(self.depth(), run),
            _ => self.depth(),
        }
    }

    /// The elements of one packed matrix. It saturates, so that a limit refuses an overflow.
    pub(crate) fn matrix_len(&self, isa: Isa) -> usize {
        self.words().saturating_mul(self.columns().next_multiple_of(isa.lanes()))
    }

    /// The elements of all the packed matrices.
    pub fn packed_len(&self, isa: Isa) -> usize {
        let notes =
            if self.is_surveyed() { self.columns().next_multiple_of(isa.lanes()) } else { 0 };
        let plain = || self.matrices.saturating_mul(self.matrix_len(isa)).saturating_add(notes);
        self.points().map_or_else(plain, |points| points.packed_len(isa))
    }

    pub fn pack(&self, cpu: &Cpu, source: &[f32], packed: &mut [f32]) {
        let (isa, depth, columns) = (cpu.isa, self.depth(), self.columns());
        if self.packed_len(isa) == 0 {
            return;
        }
        if let Some(points) = self.points() {
            return points.pack(cpu, source, packed);
        }
        let (panels, packed) = (columns.div_ceil(isa.panel_width()), Disjoint::new(packed));
        cpu.team.for_each(self.matrices * panels, &|task, _| {
            let (matrix, column) = (task / panels, task % panels * isa.panel_width());
            let (words, width) = (self.words(), packed_width(isa, columns - column));
            // SAFETY: each task has a panel of its own.
            let panel = unsafe {
                packed.slice(matrix * self.matrix_len(isa) + column * words, width * words)
            };
            self.pack_panel(isa, &source[matrix * depth * columns..], column, width, panel);
            if self.is_surveyed() {
                // SAFETY: so it has its columns' notes.
                survey(isa, panel, unsafe { packed.slice(self.matrix_len(isa) + column, width) });
            }
        });
    }

    /// Packs one matrix on this thread.
    pub(crate) fn pack_one(&self, isa: Isa, source: &[f32], packed: &mut [f32]) {
        let (depth, columns) = (self.depth(), self.columns());
        for column in (0..columns).step_by(isa.panel_width()).filter(|_| depth > 0) {
            let width = packed_width(isa, columns - column);
            self.pack_panel(
                isa,
                source,
                column,
                width,
                &mut packed[column * depth..][..width * depth],
            );
        }
    }

    fn pack_panel(&self, isa: Isa, source: &[f32], column: usize, width: usize, panel: &mut [f32]) {
        let [(_, outer_stride), (inner, inner_stride)] = self.depth;
        let [(_, piece_stride), (piece_len, column_stride)] = self.columns;
        let used = width.min(self.columns() - column);
        if let Element::Bf16 { run } = self.element {
            let (source, columns) = (&source[column * column_stride..], (used, column_stride));
            return PairedPanel { source, depth: self.depth, columns, run }.pack(isa, width, panel);
        }
        if used < width {
            panel.fill(0.0);
        }
        // So few rows at a time that a transposition stays in the first-level cache.
        const ROWS: usize = 16;
        let mut done = 0;
        while done < used {
            let (piece, within) = ((column + done) / piece_len, (column + done) % piece_len);
            let source = &source[piece * piece_stride + within * column_stride..];
            let len = (used - done).min(piece_len - within);
            for (outer, rows) in panel.chunks_exact_mut(inner * width).enumerate() {
                for (block, rows) in rows.chunks_mut(ROWS * width).enumerate() {
                    let source = &source[outer * outer_stride + block * ROWS * inner_stride..];
                    if column_stride == 1 {
                        for (row, packed) in rows.chunks_exact_mut(width).enumerate() {
                            packed[done..][..len]
                                .copy_from_slice(&source[row * inner_stride..][..len]);
                        }
                    } else if inner_stride == 1 && rows.len() == ROWS * width {
                        let target = (&mut rows[done..], width);
                        transpose_block(isa, [ROWS, len], (source, column_stride), target);
                    } else {
                        transpose(
                            source,
                            [inner_stride, column_stride],
                            len,
                            &mut rows[done..],
                            width,
                        );
                    }
                }
            }
            done += len;
        }
    }
}

/// Fills the first `columns` of each row of `target`, a column at a time.
fn transpose(
    source: &[f32],
    strides: [usize; 2],
    columns: usize,
    target: &mut [f32],
    width: usize,
) {
    let rows = target.len().div_ceil(width);
    assert!(rows > 0 && columns > 0 && (rows - 1) * width + columns <= target.len());
    assert!((rows - 1) * strides[0] + (columns - 1) * strides[1] < source.len());
    for column in 0..columns {
        for row in 0..rows {
            // SAFETY: the assertions cover the last row and column of both slices.
            unsafe {
                let value = *source.get_unchecked(row * strides[0] + column * strides[1]);
                *target.get_unchecked_mut(row * width + column) = value;
            }
        }
    }
}

//! Strided tensors, and the copies between them and dense ones.

use std::cmp::Reverse;
use std::fmt;
use std::iter::once;

use despina_kernels::movement::Rows;
use despina_kernels::{Cpu, Walk};
use despina_ops::{Fact, Host, Kernel, Op, Operand, Operands, Site};
use despina_tensor::shape::{byte_size, offset};
use despina_tensor::{DType, Result, Tensor, ensure, error};

/// Where a tensor's elements lie, counted from its first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    dtype: DType,
    shape: Vec<usize>,
    /// In elements. Zero where no step is ever taken.
    strides: Vec<usize>,
    /// The elements from the first to the last, gaps included.
    span: usize,
}

impl View {
    pub fn new(dtype: DType, shape: Vec<usize>, mut strides: Vec<usize>) -> Result<Self> {
        assert_eq!(shape.len(), strides.len());
        let is_empty = byte_size(dtype, &shape)? == 0;
        for (stride, _) in strides.iter_mut().zip(&shape).filter(|(_, n)| is_empty || **n == 1) {
            *stride = 0;
        }
        // A walk steps once past the end of an axis, so that must not overflow either.
        let reach = shape.iter().zip(&strides).try_fold(1usize, |reach, (&size, &stride)| {
            reach.checked_add(size.checked_mul(stride)?)
        });
        let reach = reach.filter(|&reach| byte_size(dtype, &[reach]).is_ok());
        let reach =
            reach.ok_or_else(|| error!(InvalidInput, "the strides {strides:?} overflow"))?;
        let span = if is_empty { 0 } else { reach - strides.iter().sum::<usize>() };
        Ok(Self { dtype, shape, strides, span })
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes from the start of the first element to the end of the last.
    pub fn extent(&self) -> usize {
        self.span * self.dtype.size()
    }

    /// A dense copy of the elements, from the bytes of its [extent](Self::extent).
    pub fn gather(&self, bytes: &[u8]) -> Result<Tensor> {
        let (mut tensor, size) = (Tensor::zeros(self.dtype, &self.shape)?, self.dtype.size());
        if self.is_dense() {
            tensor.bytes_mut().copy_from_slice(bytes);
            return Ok(tensor);
        }
        for (index, element) in tensor.bytes_mut().chunks_exact_mut(size).enumerate() {
            let start = offset(index, &self.shape, &self.strides) * size;
            element.copy_from_slice(&bytes[start..][..size]);
        }
        Ok(tensor)
    }

    pub(crate) fn span(&self) -> usize {
        self.span
    }

    /// The bytes between neighbours along an axis.
    pub(crate) fn step(&self, axis: usize) -> usize {
        self.strides[axis] * self.dtype.size()
    }

    /// Whether it is row-major, with no gaps.
    pub(crate) fn is_dense(&self) -> bool {
        let mut axes = self.shape.iter().zip(&self.strides).rev().filter(|(size, _)| **size > 1);
        let count = axes.try_fold(1, |run, (size, &stride)| (stride == run).then(|| run * size));
        self.span == 0 || count.is_some()
    }

    /// The axes from the longest stride to the shortest. Those of size 1 keep their places.
    pub(crate) fn stored_order(&self) -> Vec<usize> {
        let moves = |axis: &usize| self.shape[*axis] > 1;
        let mut sorted = Vec::from_iter((0..self.shape.len()).filter(moves));
        sorted.sort_by_key(|&axis| Reverse(self.strides[axis]));
        let mut sorted = sorted.into_iter();
        let place = |axis| if moves(&axis) { sorted.next() } else { Some(axis) };
        (0..self.shape.len()).filter_map(place).collect()
    }

    /// Its span stays, even if the order leaves axes out.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        let permuted = |values: &[usize]| order.iter().map(|&axis| values[axis]).collect();
        Self { shape: permuted(&self.shape), strides: permuted(&self.strides), ..*self }
    }

    fn walk(&self) -> Walk<1> {
        Walk::new(&self.shape, [&self.strides])
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// Gathers the elements of a view from its span.
#[derive(Debug)]
pub(crate) struct Compact(pub View);

impl Op for Compact {
    fn infer(&self, _: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::sized(self.0.dtype, &self.0.shape)])
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let (walk, size) = (self.0.walk(), self.0.dtype.size());
        Kernel::new(move |call| walk.copy(call.cpu, size, call.inputs.get(0), call.outputs[0]))
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Moved
    }
}

/// Copies dense elements into the span of a view, and leaves its gaps alone. It counts in bytes.
pub(crate) struct Spread {
    rows: Rows,
    outer_shape: Vec<usize>,
    outer_strides: Vec<usize>,
}

impl Spread {
    /// The view has elements, and its axes are in their stored order.
    pub fn new(view: &View) -> Result<Self> {
        let (walk, element) = (view.walk(), view.dtype.size());
        let axes = walk.axes().map(|(size, [stride])| (size, stride as usize * element));
        let mut axes = axes.filter(|&(size, _)| size > 1).peekable();
        let run = axes.next_if(|&(_, stride)| stride == element);
        let width = run.map_or(element, |(size, _)| size * element);
        let (count, output_stride) = axes.next().unwrap_or((1, width));
        let (mut outer_shape, mut outer_strides): (Vec<_>, Vec<_>) = axes.unzip();
        let outer = outer_shape.iter().copied().zip(outer_strides.iter().copied());
        let extent =
            once((count, output_stride)).chain(outer).try_fold(width, |inside, (size, stride)| {
                (stride >= inside).then(|| inside + (size - 1) * stride)
            });
        ensure!(
            extent.is_some(),
            InvalidInput,
            "it cannot be written, because its rows overlap or interleave"
        );
        outer_shape.reverse();
        outer_strides.reverse();
        let rows = Rows { count, width, input_stride: width, output_stride };
        Ok(Self { rows, outer_shape, outer_strides })
    }

    pub fn run(&self, cpu: &Cpu, dense: &[u8], span: &mut [u8]) {
        for (index, block) in dense.chunks_exact(self.rows.count * self.rows.width).enumerate() {
            let start = offset(index, &self.outer_shape, &self.outer_strides);
            self.rows.copy(cpu, block, &mut span[start..]);
        }
    }
}

//! Operators that make their own outputs, because only computing them tells their sizes, or
//! because they are strings or containers. A model that has one cannot be planned ahead.

use std::fmt::Debug;

use despina_kernels::Cpu;
use despina_tensor::shape::byte_size;
use despina_tensor::{DType, Datum, DatumView, Result, Tensor, TensorView, ensure};

use crate::{Fact, Host, Kernel, Op, Operands, Site};

pub trait Eager: Debug + Send + Sync + 'static {
    /// As [`Op::infer`]. A run calls it on concrete shapes before `compute`, and it may still give
    /// unknown axes then.
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>>;

    /// As [`Op::types`].
    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        inputs.iter().flatten().take(1).copied().collect()
    }

    /// Whether `infer` is given containers and tensors of unknown rank too.
    fn takes_any_fact(&self) -> bool {
        false
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>>;
}

/// Tensors come in the model's own layout.
pub struct EagerCall<'a> {
    pub cpu: &'a Cpu<'a>,
    pub inputs: &'a [Option<DatumView<'a>>],
    /// The bytes that the run may still take.
    pub room: usize,
}

impl<'a> EagerCall<'a> {
    pub(crate) fn input(&self, index: usize) -> Option<DatumView<'a>> {
        *self.inputs.get(index)?
    }

    pub(crate) fn tensor(&self, index: usize) -> Result<TensorView<'a>> {
        self.input(index).expect("a mandatory input").as_tensor()
    }

    pub(crate) fn optional(&self, index: usize) -> Result<Option<TensorView<'a>>> {
        self.input(index).map(DatumView::as_tensor).transpose()
    }

    /// For an output that can be much larger than the inputs: it observes the memory limit.
    pub(crate) fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let (needed, room) = (byte_size(dtype, shape)?, self.room);
        ensure!(
            needed <= room,
            OutOfMemory,
            "{dtype}{shape:?} needs {needed} bytes, and the memory limit leaves {room}"
        );
        Tensor::zeros(dtype, shape)
    }
}

/// An [`Eager`] operator among the others.
#[derive(Debug)]
pub(crate) struct Unplanned<T>(pub T);

impl<T: Eager> Op for Unplanned<T> {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        self.0.infer(inputs)
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        self.0.types(inputs)
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        unreachable!("{self:?} has no kernel")
    }

    fn is_foldable(&self) -> bool {
        false
    }

    fn eager(&self) -> Option<&dyn Eager> {
        Some(&self.0)
    }
}

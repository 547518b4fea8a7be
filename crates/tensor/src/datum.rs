//! All that a model can take or give: tensors, and ONNX's containers of them.

use std::fmt;
use std::sync::Arc;

use crate::{DType, Result, Tensor, TensorView, error};

/// What holds the elements of an input or an output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Container {
    /// A [`Datum::Tensor`].
    #[default]
    Tensor,
    /// A [`Datum::Sequence`] of tensors.
    Sequence,
    /// A tensor, or [`Datum::None`].
    OptionalTensor,
    /// A sequence of tensors, or [`Datum::None`].
    OptionalSequence,
    /// A [`Datum::Map`] with keys of this type.
    Map(DType),
    /// A sequence of such maps, as classifiers give their probabilities.
    MapSequence(DType),
}

impl Container {
    /// Names the container with its `contents`, as in `sequence of float32`.
    pub fn describe(self, contents: impl fmt::Display) -> String {
        match self {
            Self::Tensor => contents.to_string(),
            Self::Sequence => format!("sequence of {contents}"),
            Self::OptionalTensor => format!("optional {contents}"),
            Self::OptionalSequence => format!("optional sequence of {contents}"),
            Self::Map(keys) => format!("map from {keys} to {contents}"),
            Self::MapSequence(keys) => format!("sequence of maps from {keys} to {contents}"),
        }
    }
}

/// An input or an output of any kind. Cloning one copies no elements.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Datum {
    /// One tensor.
    Tensor(Arc<Tensor>),
    /// Tensors of one type and any shapes, or maps.
    Sequence(Vec<Datum>),
    /// Two tensors of one axis and the same length.
    Map {
        /// Integers or strings.
        keys: Arc<Tensor>,
        /// One for each key.
        values: Arc<Tensor>,
    },
    /// An optional that holds nothing.
    None,
}

impl From<Tensor> for Datum {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(Arc::new(tensor))
    }
}

impl Datum {
    /// Borrows it, if it is a tensor.
    pub fn as_tensor(&self) -> Result<TensorView<'_>> {
        match self {
            Self::Tensor(tensor) => Ok(tensor.view()),
            other => Err(other.is_no("tensor")),
        }
    }

    /// Takes the tensor out, and copies it only if it is shared.
    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => {
                Arc::try_unwrap(tensor).or_else(|shared| shared.view().to_tensor())
            }
            other => Err(other.is_no("tensor")),
        }
    }

    /// The items, if it is a sequence.
    pub fn as_sequence(&self) -> Result<&[Self]> {
        match self {
            Self::Sequence(items) => Ok(items),
            other => Err(other.is_no("sequence")),
        }
    }

    fn is_no(&self, wanted: &str) -> crate::Error {
        let found = match self {
            Self::Tensor(_) => "a tensor",
            Self::Sequence(_) => "a sequence",
            Self::Map { .. } => "a map",
            Self::None => "an empty optional",
        };
        error!(InvalidInput, "a {wanted} is needed, and this is {found}")
    }
}

/// An input of any kind, in someone else's memory.
#[derive(Clone, Copy, Debug)]
pub enum DatumView<'a> {
    /// A tensor.
    Tensor(TensorView<'a>),
    /// Anything.
    Datum(&'a Datum),
}

impl<'a> DatumView<'a> {
    /// The tensor, if it is one.
    pub fn as_tensor(self) -> Result<TensorView<'a>> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Datum(datum) => datum.as_tensor(),
        }
    }

    /// An owned datum. Only a borrowed tensor is copied.
    pub fn to_datum(self) -> Result<Datum> {
        match self {
            Self::Tensor(tensor) => tensor.to_tensor().map(Datum::from),
            Self::Datum(datum) => Ok(datum.clone()),
        }
    }
}

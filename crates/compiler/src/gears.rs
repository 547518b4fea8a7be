//! Gears: the few sets of input shapes that a model was compiled for.

use std::fmt;

/// What the numbers of a gear stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GearKind {
    /// One number: the size of the one open axis of each input that has any.
    Batch,
    /// A height and a width: the sizes of the two open axes of each input that has any.
    ImageSize,
    /// One number for each open axis of each input.
    Dims,
}

impl GearKind {
    pub(crate) const ALL: [Self; 3] = [Self::Batch, Self::ImageSize, Self::Dims];

    /// How many numbers a gear has, if the kind decides that.
    pub(crate) fn count(self) -> Option<usize> {
        match self {
            Self::Batch => Some(1),
            Self::ImageSize => Some(2),
            Self::Dims => None,
        }
    }
}

impl fmt::Display for GearKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Batch => "batch",
            Self::ImageSize => "image size",
            Self::Dims => "dims",
        })
    }
}

/// The only sets of input shapes that a model takes. They display as `1;2;4` or `416,416;832,832`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gears {
    pub(crate) kind: GearKind,
    pub(crate) values: Vec<Vec<usize>>,
    /// By gear, and then by input.
    pub(crate) shapes: Vec<Vec<Vec<usize>>>,
}

impl Gears {
    /// The most gears that a model may have.
    pub const MAX: usize = 100;

    /// What the numbers stand for.
    pub fn kind(&self) -> GearKind {
        self.kind
    }

    /// The numbers of each gear, as they were given. There is at least one gear.
    pub fn values(&self) -> &[Vec<usize>] {
        &self.values
    }

    /// The shape of every input in one gear, in the model's order. It panics if there is no gear of
    /// that index.
    pub fn shapes(&self, gear: usize) -> Vec<&[usize]> {
        self.shapes[gear].iter().map(Vec::as_slice).collect()
    }
}

/// Such as `416,416`.
pub(crate) fn numbers(gear: &[usize]) -> String {
    Vec::from_iter(gear.iter().map(usize::to_string)).join(",")
}

impl fmt::Display for Gears {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.values.iter().map(|gear| numbers(gear))).join(";"))
    }
}

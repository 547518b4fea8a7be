//! What a model demands of its inputs beyond their declared shapes: gears, ranges and formats.

use std::fmt;
use std::str::FromStr;

use despina_tensor::shape::List;
use despina_tensor::{Error, Result, bail, ensure, error};

use crate::{Axis, Gears, TensorInfo};

/// The sizes that an axis may have. It displays as `3`, `8~20` or `1~`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AxisRange {
    /// The smallest size.
    pub least: usize,
    /// The largest size, if there is one.
    pub most: Option<usize>,
}

impl AxisRange {
    /// Any size at all.
    pub const ANY: Self = Self { least: 0, most: None };

    /// This size and no other.
    pub fn exactly(size: usize) -> Self {
        Self { least: size, most: Some(size) }
    }

    pub(crate) fn fixed(self) -> Option<usize> {
        self.most.filter(|&most| most == self.least)
    }

    pub(crate) fn contains(self, size: usize) -> bool {
        self.least <= size && self.most.is_none_or(|most| size <= most)
    }
}

impl fmt::Display for AxisRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.fixed(), self.most) {
            (Some(size), _) => write!(f, "{size}"),
            (None, Some(most)) => write!(f, "{}~{most}", self.least),
            (None, None) => write!(f, "{}~", self.least),
        }
    }
}

/// What the axes of an input mean. It is a label, and moves no data. It parses from, and displays
/// as, its name in capitals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Nothing is said about the axes.
    #[default]
    Nd,
    /// Batch, channels, height, width.
    Nchw,
    /// Batch, height, width, channels.
    Nhwc,
    /// Batch, channels, depth, height, width.
    Ncdhw,
    /// Batch, depth, height, width, channels.
    Ndhwc,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Nd => "ND",
            Self::Nchw => "NCHW",
            Self::Nhwc => "NHWC",
            Self::Ncdhw => "NCDHW",
            Self::Ndhwc => "NDHWC",
        }
    }

    /// Itself, if it names that many axes.
    pub(crate) fn for_rank(self, rank: usize) -> Self {
        if self.name().len() == rank { self } else { Self::Nd }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = [Self::Nchw, Self::Nhwc, Self::Nd, Self::Ncdhw, Self::Ndhwc];
        let found = all.into_iter().find(|format| format.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| error!(InvalidInput, "{name:?} is none of the formats {}", List(&all)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Contract {
    pub gears: Option<Gears>,
    /// One for each input, or none at all.
    pub inputs: Vec<InputTerms>,
}

#[derive(Clone, Debug, Default)]
pub struct InputTerms {
    /// One for each axis.
    pub range: Option<Vec<AxisRange>>,
    pub format: Format,
}

impl Contract {
    /// Refuses the shapes of a run, if they are outside the gears or a range.
    pub(crate) fn check<'a>(
        &self,
        names: impl Iterator<Item = &'a str> + Clone,
        shapes: &[&[usize]],
    ) -> Result<()> {
        if let Some(gears) = &self.gears
            && !gears.shapes.iter().any(|gear| gear.iter().eq(shapes))
        {
            let listed = |shapes: &[&[usize]]| {
                let each = names.clone().zip(shapes).map(|(name, s)| format!("{name:?} {s:?}"));
                Vec::from_iter(each).join(", ")
            };
            bail!(
                InvalidInput,
                "the input shapes {} are in none of the model's {} gears, {gears}; the first takes {}",
                listed(shapes),
                gears.kind,
                listed(&gears.shapes(0))
            );
        }
        for ((terms, name), shape) in self.inputs.iter().zip(names).zip(shapes) {
            let Some(range) = &terms.range else { continue };
            ensure!(
                range.len() == shape.len() && range.iter().zip(*shape).all(|(r, &s)| r.contains(s)),
                InvalidInput,
                "input {name:?} has the shape {shape:?}, outside its range {}",
                List(range)
            );
        }
        Ok(())
    }

    /// Keeps what agrees with `inputs`, whose axes may have been fixed since it was drawn up.
    pub(crate) fn narrow(&mut self, inputs: &[TensorInfo]) -> Result<()> {
        for (terms, TensorInfo { name, shape, .. }) in self.inputs.iter_mut().zip(inputs) {
            let Some(range) = &mut terms.range else { continue };
            ensure!(
                fits(shape, range.iter().copied()),
                InvalidInput,
                "input {name:?} has the shape {}, outside its range {}",
                List(shape),
                List(range)
            );
            for (range, axis) in range.iter_mut().zip(shape) {
                if let Axis::Fixed(size) = axis {
                    *range = AxisRange::exactly(*size);
                }
            }
            terms.range.take_if(|range| range.iter().all(|axis| axis.fixed().is_some()));
        }
        let Some(gears) = &mut self.gears else { return Ok(()) };
        let agrees = |(_, shapes): &(Vec<usize>, Vec<Vec<usize>>)| {
            shapes.len() == inputs.len()
                && shapes.iter().zip(inputs).all(|(shape, input)| {
                    fits(&input.shape, shape.iter().copied().map(AxisRange::exactly))
                })
        };
        let all = gears.values.iter().cloned().zip(gears.shapes.iter().cloned());
        let (values, shapes): (Vec<_>, _) = all.filter(agrees).unzip();
        ensure!(
            !values.is_empty(),
            InvalidInput,
            "the shapes that were fixed are in none of the model's {} gears, {gears}",
            gears.kind
        );
        (gears.values, gears.shapes) = (values, shapes);
        Ok(())
    }
}

fn fits(axes: &[Axis], range: impl ExactSizeIterator<Item = AxisRange>) -> bool {
    axes.len() == range.len()
        && axes.iter().zip(range).all(|(axis, range)| match axis {
            Axis::Fixed(size) => range.contains(*size),
            Axis::Open(_) => true,
        })
}

//! The shapes that the inputs are to have: fixed, in a range, or in gears.

use std::collections::HashMap;

use despina_ops::onnx_type_code;
use despina_tensor::shape::List;
use despina_tensor::{DType, Result, bail, ensure, error};

use super::Interface;
use crate::contract::InputTerms;
use crate::gears::numbers;
use crate::onnx::{Dimension, ShapeProto, ValueInfoProto};
use crate::{Axis, AxisRange, Contract, Format, GearKind, Gears};

/// ONNX's sizes are signed, and AIPP multiplies them.
const LARGEST_SIZE: usize = 1 << 48;

#[derive(Clone, PartialEq)]
pub(super) enum Extent {
    Fixed(usize),
    /// With the model's name for the axis.
    Open(AxisRange, Option<String>),
    /// The size in each gear.
    Geared(Vec<usize>),
}

pub(super) struct Input {
    pub name: String,
    /// `None` unless it is a tensor of a type that we know.
    pub dtype: Option<DType>,
    /// `None` if not even the rank is known.
    pub shape: Option<Vec<Extent>>,
    pub format: Format,
    /// Its place among the shapes that the user gave.
    listed: Option<usize>,
    is_converted: bool,
}

impl Input {
    pub fn dtype(&self) -> Result<DType> {
        let refusal = || error!(InvalidInput, "input {:?} is no tensor of numbers", self.name);
        self.dtype.ok_or_else(refusal)
    }

    /// Changes the type, and gives the model's own.
    pub fn convert(&mut self, arriving: DType) -> Result<DType> {
        ensure!(
            !std::mem::replace(&mut self.is_converted, true),
            InvalidInput,
            "input {:?} is converted twice; it can have one type, or one aipp_op",
            self.name
        );
        let own = self.dtype()?;
        self.dtype = Some(arriving);
        Ok(own)
    }
}

pub(super) struct Inputs {
    pub all: Vec<Input>,
    gears: Option<(GearKind, Vec<Vec<usize>>)>,
    /// Whether a size that the model fixes has been changed.
    pub overrides_the_model: bool,
}

impl Inputs {
    pub fn new(declared: &[ValueInfoProto], interface: &Interface) -> Result<Self> {
        let extent = |axis| match axis {
            Axis::Fixed(size) => Extent::Fixed(size),
            Axis::Open(name) => Extent::Open(AxisRange::ANY, name),
        };
        let all = declared.iter().map(|info| Input {
            name: info.name.clone(),
            dtype: info.dtype(),
            shape: info.axes().map(|axes| axes.into_iter().map(extent).collect()),
            format: Format::Nd,
            listed: None,
            is_converted: false,
        });
        let mut this = Self { all: all.collect(), gears: None, overrides_the_model: false };
        this.reshape(&interface.input_shapes)?;
        if let Some((kind, values)) = &interface.gears {
            check_gears(*kind, values)?;
            this.fill(*kind, values)?;
            this.gears.clone_from(&interface.gears);
        }
        for input in &mut this.all {
            input.format =
                interface.input_format.for_rank(input.shape.as_ref().map_or(0, Vec::len));
        }
        Ok(this)
    }

    pub fn named(&mut self, name: &str) -> Result<&mut Input> {
        let Some(index) = self.all.iter().position(|input| input.name == name) else {
            let names = Vec::from_iter(self.all.iter().map(|input| &input.name));
            bail!(InvalidInput, "the model has no input {name:?}; its inputs are {names:?}");
        };
        Ok(&mut self.all[index])
    }

    fn reshape(&mut self, shapes: &[(String, Vec<AxisRange>)]) -> Result<()> {
        let (mut by_name, mut overrides) = (HashMap::new(), false);
        for (place, (name, ranges)) in shapes.iter().enumerate() {
            let input = self.named(name)?;
            input.dtype()?;
            let repeated = input.listed.replace(place).is_some();
            ensure!(!repeated, InvalidInput, "input {name:?} is given two shapes");
            let any = Extent::Open(AxisRange::ANY, None);
            let shape = input.shape.get_or_insert_with(|| vec![any; ranges.len()]);
            let refusal = |why| error!(InvalidInput, "input {name:?} as {}: {why}", List(ranges));
            if shape.len() != ranges.len() {
                return Err(refusal(format!("the model gives it {} axes", shape.len())));
            }
            for (extent, &range) in shape.iter_mut().zip(ranges) {
                let most = range.most.unwrap_or(range.least);
                if range.least > most || most > LARGEST_SIZE {
                    return Err(refusal(format!("no axis can have the size {range}")));
                }
                // Axes stay tied by their name only while they are given the same sizes.
                let axis = if let Extent::Open(_, axis) = extent { axis.clone() } else { None };
                let axis =
                    axis.filter(|axis| *by_name.entry(axis.clone()).or_insert(range) == range);
                let new = range.fixed().map_or(Extent::Open(range, axis), Extent::Fixed);
                overrides |= matches!(extent, Extent::Fixed(_)) && *extent != new;
                *extent = new;
            }
        }
        let others = self.all.iter_mut().filter(|input| input.listed.is_none());
        for extent in others.filter_map(|input| input.shape.as_mut()).flatten() {
            if let Extent::Open(_, Some(axis)) = extent
                && let Some(size) = by_name.get(axis).and_then(|range| range.fixed())
            {
                *extent = Extent::Fixed(size);
            }
        }
        self.overrides_the_model = overrides;
        Ok(())
    }

    /// Gives every open axis its size in each gear.
    fn fill(&mut self, kind: GearKind, values: &[Vec<usize>]) -> Result<()> {
        let mut inputs = Vec::from_iter(&mut self.all);
        inputs.sort_by_key(|input| input.listed.unwrap_or(usize::MAX));
        let mut open = Vec::new();
        for Input { name, shape, .. } in inputs {
            let Some(shape) = shape else {
                bail!(InvalidInput, "gears need a shape for every input, and {name:?} has none");
            };
            let axes = shape.iter_mut().filter(|extent| matches!(extent, Extent::Open(..)));
            let (axes, first) = (Vec::from_iter(axes), open.len());
            if let Some(count) = kind.count().filter(|&count| ![0, count].contains(&axes.len())) {
                bail!(
                    InvalidInput,
                    "{kind} gears fill {count} of an input's axes, and {name:?} has {} open",
                    axes.len()
                );
            }
            let first = if kind == GearKind::Dims { first } else { 0 };
            open.extend(axes.into_iter().zip(first..).map(|(extent, at)| (&*name, extent, at)));
        }
        ensure!(
            !open.is_empty(),
            InvalidInput,
            "there are gears, and no input has an open axis (-1) for them to fill"
        );
        let count = kind.count().unwrap_or(open.len());
        if let Some(gear) = values.iter().find(|gear| gear.len() != count) {
            let mut names = Vec::from_iter(open.iter().map(|(name, ..)| name));
            names.dedup();
            bail!(
                InvalidInput,
                "the {kind} gear {} has {} sizes, and needs {count} for the open axes of {names:?}",
                numbers(gear),
                gear.len()
            );
        }
        for (name, extent, at) in open {
            ensure!(
                matches!(extent, Extent::Open(AxisRange::ANY, _)),
                InvalidInput,
                "input {name:?} has a range, and a model has either gears or ranges"
            );
            *extent = Extent::Geared(values.iter().map(|gear| gear[at]).collect());
        }
        Ok(())
    }

    /// Writes the types and shapes into the model's declarations.
    pub fn declare(self, declared: &mut [ValueInfoProto]) -> Contract {
        // Axes that are equal in every gear get one name, so that the compiler knows it.
        let mut distinct = Vec::new();
        let mut dimension = |extent: &Extent| match extent {
            Extent::Fixed(size) => Dimension { dim_value: Some(*size as i64), dim_param: None },
            Extent::Open(_, name) => Dimension { dim_value: None, dim_param: name.clone() },
            Extent::Geared(sizes) => {
                let index = distinct.iter().position(|other| other == sizes).unwrap_or_else(|| {
                    distinct.push(sizes.clone());
                    distinct.len() - 1
                });
                Dimension { dim_value: None, dim_param: Some(format!("gear{index}")) }
            }
        };
        for (input, info) in self.all.iter().zip(declared) {
            let tensor = info.kind.as_mut().and_then(|kind| kind.tensor_type.as_mut());
            let (Some(tensor), Some(dtype)) = (tensor, input.dtype) else { continue };
            tensor.elem_type = onnx_type_code(dtype);
            tensor.shape = (input.shape.as_ref())
                .map(|shape| ShapeProto { dim: shape.iter().map(&mut dimension).collect() });
        }
        let terms = |input: &Input| {
            let range = input.shape.iter().flatten().map(Extent::range).collect();
            let ranged = input.listed.is_some() && self.gears.is_none();
            InputTerms { range: ranged.then_some(range), format: input.format }
        };
        let inputs = self.all.iter().map(terms).collect();
        let shapes = |gear| {
            let size = |extent: &Extent| match extent {
                Extent::Geared(sizes) => sizes[gear],
                other => other.range().least,
            };
            self.all.iter().map(|input| input.shape.iter().flatten().map(size).collect()).collect()
        };
        let gears = self.gears.clone().map(|(kind, values)| Gears {
            kind,
            shapes: (0..values.len()).map(shapes).collect(),
            values,
        });
        Contract { gears, inputs }
    }
}

impl Extent {
    pub fn range(&self) -> AxisRange {
        match self {
            Self::Fixed(size) => AxisRange::exactly(*size),
            Self::Open(range, _) => *range,
            Self::Geared(_) => AxisRange::ANY,
        }
    }
}

fn check_gears(kind: GearKind, values: &[Vec<usize>]) -> Result<()> {
    ensure!(
        (1..=Gears::MAX).contains(&values.len()),
        InvalidInput,
        "there are {} gears, and a model has from 1 to {}",
        values.len(),
        Gears::MAX
    );
    for (index, gear) in values.iter().enumerate() {
        let name = || format!("the {kind} gear {}", numbers(gear));
        ensure!(!values[..index].contains(gear), InvalidInput, "{} is given twice", name());
        let possible = gear.iter().all(|size| (1..=LARGEST_SIZE).contains(size));
        ensure!(possible, InvalidInput, "{} has a size that is zero or too large", name());
    }
    Ok(())
}

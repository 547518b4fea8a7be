//! A model's declared inputs and outputs, and the symbols for their open axes.

use std::collections::{BTreeMap, HashMap};

use despina_ops::{Fact, onnx_dtype};
use despina_tensor::shape::List;
use despina_tensor::{Container, DType, Dim, Result, bail, ensure};

use super::{Dimension, TensorType, ValueInfoProto};
use crate::{Axis, FixedShapes, Settings, TensorInfo};

/// Exporters write these for "any size", and do not mean that such axes are equal.
const NO_NAMES: [&str; 5] = ["", "?", "-1", "None", "none"];

impl ValueInfoProto {
    fn tensor_type(&self) -> Option<&TensorType> {
        self.kind.as_ref()?.tensor_type.as_ref()
    }

    /// `None` unless it is a tensor of a type that we know.
    pub(crate) fn dtype(&self) -> Option<DType> {
        onnx_dtype(self.tensor_type()?.elem_type.into()).ok()
    }

    /// `None` if not even the rank is declared.
    pub(crate) fn axes(&self) -> Option<Vec<Axis>> {
        let axis = |dim: &Dimension| match dim.dim_value.map(usize::try_from) {
            Some(Ok(size)) => Axis::Fixed(size),
            _ => {
                Axis::Open(dim.dim_param.clone().filter(|name| !NO_NAMES.contains(&name.as_str())))
            }
        };
        Some(self.tensor_type()?.shape.as_ref()?.dim.iter().map(axis).collect())
    }
}

/// Gives the inputs their shapes. Axes of the same name have the same size, unless they are untied.
pub(super) struct Symbols<'a> {
    shapes: &'a FixedShapes,
    untied: bool,
    fixed: BTreeMap<String, usize>,
    named: HashMap<String, Dim>,
    pub count: usize,
}

impl<'a> Symbols<'a> {
    pub fn new(inputs: &[ValueInfoProto], settings: &'a Settings) -> Result<Self> {
        let Settings { shapes, untied, .. } = settings;
        let mut fixed = shapes.by_axis_name.clone();
        for (name, sizes) in &shapes.by_input {
            let Some(input) = inputs.iter().find(|input| input.name == *name) else {
                let names = Vec::from_iter(inputs.iter().map(|input| &input.name));
                bail!(InvalidInput, "the model has no input {name:?}; its inputs are {names:?}");
            };
            let Some(axes) = input.axes() else { continue };
            let refusal = || {
                format!(
                    "input {name:?} has the shape {}, which {sizes:?} does not fit",
                    List(&axes)
                )
            };
            ensure!(axes.len() == sizes.len(), InvalidInput, "{}", refusal());
            for (axis, &size) in axes.iter().zip(sizes) {
                match axis {
                    Axis::Fixed(own) => ensure!(*own == size, InvalidInput, "{}", refusal()),
                    Axis::Open(Some(axis)) => {
                        let other = *fixed.entry(axis.clone()).or_insert(size);
                        ensure!(
                            other == size,
                            InvalidInput,
                            "axis {axis:?} is given both {other} and {size}"
                        );
                    }
                    Axis::Open(None) => {}
                }
            }
        }
        Ok(Self { shapes, untied: *untied, fixed, named: HashMap::new(), count: 0 })
    }

    pub fn input(&mut self, input: &ValueInfoProto) -> Result<Fact> {
        let (container, dtype) = input.kind.clone().unwrap_or_default().read()?;
        if container != Container::Tensor {
            return Ok(Fact::unranked(dtype).within(container));
        }
        let fact = match (self.shapes.by_input.get(&input.name), input.axes()) {
            (Some(sizes), _) => Fact::sized(dtype, sizes),
            (None, Some(axes)) => {
                Fact::new(dtype, axes.iter().map(|axis| self.dim(axis)).collect())
            }
            (None, None) => Fact::unranked(dtype),
        };
        fact.validate()?;
        Ok(fact)
    }

    fn dim(&mut self, axis: &Axis) -> Dim {
        let mut fresh = |name: &str| {
            self.count += 1;
            Dim::symbol(self.count - 1, name)
        };
        match axis {
            Axis::Fixed(size) => Dim::of(*size),
            Axis::Open(None) => fresh(""),
            Axis::Open(Some(name)) => match self.fixed.get(name) {
                Some(&size) => Dim::of(size),
                None if self.untied => fresh(name),
                None => self.named.entry(name.clone()).or_insert_with(|| fresh(name)).clone(),
            },
        }
    }
}

/// What inference found, with the model's own names for the axes that are still open.
pub(super) fn describe(declared: &ValueInfoProto, fact: &Fact) -> Result<TensorInfo> {
    if let Some(&TensorType { elem_type: code @ 1.., .. }) = declared.tensor_type() {
        let dtype = onnx_dtype(code.into())?;
        ensure!(
            dtype == fact.dtype,
            InvalidModel,
            "it is declared as {dtype}, and computed as {}",
            fact.dtype
        );
    }
    let (name, dtype, container) = (declared.name.clone(), fact.dtype, fact.container);
    if !fact.is_shaped() {
        let axes = declared.axes().filter(|_| container == Container::Tensor);
        let (ranked, shape) = (axes.is_some(), axes.unwrap_or_default());
        return Ok(TensorInfo { name, dtype, shape, ranked, container });
    }
    let axes = declared.axes().filter(|axes| axes.len() == fact.rank()).unwrap_or_default();
    let axis = |(index, dim): (usize, &Dim)| match (dim.size(), axes.get(index)) {
        (Some(size), _) => Axis::Fixed(size),
        (None, Some(named @ Axis::Open(Some(_)))) => named.clone(),
        (None, _) => Axis::Open(
            dim.as_symbol().filter(|(_, name)| !name.is_empty()).map(|(_, name)| name.into()),
        ),
    };
    let shape = fact.shape.iter().enumerate().map(axis).collect();
    Ok(TensorInfo { name, dtype, shape, ranked: true, container })
}

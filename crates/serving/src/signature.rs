//! What a served model takes and gives, and the check of each request against that.

use bytes::Bytes;
use despina::DType;

use crate::{NamedTensor, Quoted, Request, Result, datatype, failure, require, strings};

/// In a shape, an axis of any size.
pub(crate) const ANY: i64 = -1;

/// An input or output of a served model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorSpec {
    pub name: String,
    pub dtype: DType,
    /// As clients see it: the batch axis first, if there is one, and -1 for any size.
    pub shape: Vec<i64>,
    /// As the model sees it. It has as many open axes as `shape`, and as many elements.
    pub(crate) model_shape: Vec<i64>,
    /// Whether a request may leave this input out.
    pub is_optional: bool,
    /// Whether requests may share a batch though this input's shape differs between them.
    pub(crate) is_ragged: bool,
}

impl TensorSpec {
    /// The model's shape for one that a client sent, unless that does not fit.
    pub(crate) fn to_model(&self, shape: &[usize]) -> Option<Vec<usize>> {
        translate(shape, &self.shape, &self.model_shape)
    }

    /// The clients' shape for one that the model made, unless that does not fit.
    pub(crate) fn to_client(&self, shape: &[usize]) -> Option<Vec<usize>> {
        translate(shape, &self.model_shape, &self.shape)
    }
}

/// Matches `shape` against `from`, and carries the sizes of the open axes into `to`, in order.
fn translate(shape: &[usize], from: &[i64], to: &[i64]) -> Option<Vec<usize>> {
    let axes = || from.iter().zip(shape);
    let fits = |(&wanted, &size): (&i64, &usize)| wanted == ANY || wanted as usize == size;
    if shape.len() != from.len() || !axes().all(fits) {
        return None;
    }
    let mut open = axes().filter(|axis| *axis.0 == ANY).map(|axis| *axis.1);
    to.iter().map(|&size| if size == ANY { open.next() } else { Some(size as usize) }).collect()
}

/// The inputs and outputs of a served model.
#[derive(Clone, Debug)]
pub struct Signature {
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
    /// Zero when the tensors have no batch axis.
    pub max_batch_size: usize,
    /// What the model returns to be given it back at a sequence's next request.
    pub(crate) state_outputs: Vec<TensorSpec>,
}

/// What the check of a request found.
#[derive(Debug)]
pub(crate) struct Checked {
    /// Positions in [`Signature::outputs`].
    pub outputs: Vec<usize>,
    pub batch_size: Option<usize>,
}

impl Signature {
    /// Leaves the inputs in the order of [`Self::inputs`], and in the shapes that the model sees.
    pub(crate) fn check(&self, request: &mut Request) -> Result<Checked> {
        self.check_with(request, |input| input.check_data("input"))
    }

    /// Checks the names, types and shapes of a request whose data is yet to come.
    pub fn check_without_data(&self, mut request: Request) -> Result<()> {
        self.check_with(&mut request, |_| Ok(())).map(drop)
    }

    fn check_with(
        &self,
        request: &mut Request,
        check_data: impl Fn(&NamedTensor) -> Result<()>,
    ) -> Result<Checked> {
        let inputs = &mut request.inputs;
        let mut is_given = vec![false; self.inputs.len()];
        let mut batch_size = None;
        for input in &mut *inputs {
            let index = position(&self.inputs, "input", &input.name)?;
            require!(!is_given[index], "input {} is given twice", Quoted(&input.name));
            is_given[index] = true;
            let model_shape = self.check_input(input, &self.inputs[index], &mut batch_size)?;
            check_data(input)?;
            input.shape = model_shape;
        }
        let required = || self.inputs.iter().zip(&is_given).filter(|(spec, _)| !spec.is_optional);
        let missing = || required().filter(|(_, is_given)| !**is_given).map(|(spec, _)| spec);
        require!(
            missing().next().is_none(),
            "the model takes {} inputs, but the request has {}; missing: {}",
            required().count(),
            inputs.len(),
            names(missing())
        );
        inputs.sort_by_cached_key(|input| {
            self.inputs.iter().position(|spec| spec.name == input.name)
        });
        Ok(Checked { outputs: self.select_outputs(&request.outputs)?, batch_size })
    }

    pub fn input(&self, name: &str) -> Result<&TensorSpec> {
        Ok(&self.inputs[position(&self.inputs, "input", name)?])
    }

    pub fn output(&self, name: &str) -> Result<&TensorSpec> {
        Ok(&self.outputs[position(&self.outputs, "output", name)?])
    }

    pub(crate) fn is_ragged(&self, input: &str) -> bool {
        self.inputs.iter().any(|spec| spec.is_ragged && spec.name == input)
    }

    /// Returns the shape that the model sees.
    fn check_input(
        &self,
        input: &NamedTensor,
        spec: &TensorSpec,
        batch_size: &mut Option<usize>,
    ) -> Result<Vec<usize>> {
        let (name, shape) = (Quoted(&input.name), &input.shape);
        let (given, expected) = (datatype::name(input.dtype), datatype::name(spec.dtype));
        require!(given == expected, "input {name} is {given}, but the model takes {expected}");
        let limit = self.max_batch_size;
        let model_shape = spec.to_model(shape).ok_or_else(|| {
            let (expected, hint) = (&spec.shape, if limit > 0 { ", the batch first" } else { "" });
            failure!(
                InvalidArgument,
                "input {name} has shape {shape:?}, but the model takes {expected:?}{hint}"
            )
        })?;
        if limit > 0 {
            let rows = shape[0];
            require!(
                (1..=limit).contains(&rows),
                "input {name} has a batch of {rows}, but the model takes 1 to {limit} \
                 (max_batch_size in its config.pbtxt)"
            );
            let others = *batch_size.get_or_insert(rows);
            require!(rows == others, "input {name} has a batch of {rows}, but others of {others}");
        }
        Ok(model_shape)
    }

    fn select_outputs(&self, wanted: &[String]) -> Result<Vec<usize>> {
        if wanted.is_empty() {
            return Ok((0..self.outputs.len()).collect());
        }
        let mut selected = Vec::new();
        for name in wanted {
            let index = position(&self.outputs, "output", name)?;
            if !selected.contains(&index) {
                selected.push(index);
            }
        }
        Ok(selected)
    }

    /// Takes bare `data` as one item of the model's only input, and works out its shape.
    /// Text is one string, with no length before it.
    pub fn sole_input(&self, data: Bytes) -> Result<NamedTensor> {
        let [spec] = &self.inputs[..] else {
            let count = self.inputs.len();
            return Err(failure!(InvalidArgument, "bare data needs one input, not {count}"));
        };
        let (name, batch_axes) = (Quoted(&spec.name), usize::from(self.max_batch_size > 0));
        let mut open = (batch_axes..spec.shape.len()).filter(|&axis| spec.shape[axis] == ANY);
        let (deduced, another) = (open.next(), open.next());
        require!(another.is_none(), "bare data cannot give the shape of {name}, {:?}", spec.shape);
        // The absolute value starts each open axis at 1.
        let shape = spec.shape.iter().map(|size| size.unsigned_abs() as usize).collect();
        let mut input = NamedTensor { name: spec.name.clone(), dtype: spec.dtype, shape, data };
        if spec.dtype == DType::String {
            let mut element = Vec::new();
            strings::push(&mut element, &input.data)?;
            input.data = element.into();
        } else if let Some(axis) = deduced {
            input.shape[axis] = input.data.len().checked_div(input.byte_size()?).unwrap_or(0);
        }
        Ok(input)
    }
}

fn position(specs: &[TensorSpec], role: &str, name: &str) -> Result<usize> {
    specs.iter().position(|spec| spec.name == name).ok_or_else(|| {
        let (name, known) = (Quoted(name), names(specs.iter()));
        failure!(InvalidArgument, "the model has no {role} {name}; its {role}s are {known}")
    })
}

fn names<'a>(specs: impl Iterator<Item = &'a TensorSpec>) -> String {
    specs.map(|spec| Quoted(&spec.name).to_string()).collect::<Vec<_>>().join(", ")
}

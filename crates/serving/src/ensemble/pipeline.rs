//! An ensemble's steps and the tensors between them, checked at load.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::gate::Gate;
use super::order::Sequences;
use crate::backend::Loading;
use crate::config::model_ensembling;
use crate::repository::Peers;
use crate::signature::ANY;
use crate::{Code, Error, Limits, Model, Quoted, Result, Signature, TensorSpec};
use crate::{datatype, failure, require};

pub(super) struct Pipeline {
    /// Each comes after those that feed it.
    pub steps: Vec<Step>,
    pub inputs: Vec<Link>,
    pub outputs: Vec<Link>,
    pub tensor_count: usize,
    pub is_decoupled: bool,
    pub limits: Limits,
    pub sequences: Sequences,
}

pub(super) struct Step {
    pub name: String,
    /// Negative for the highest.
    pub version: i64,
    pub inputs: Vec<Link>,
    pub outputs: Vec<Link>,
    pub gate: Option<Gate>,
    peers: Peers,
}

/// A model's input or output, and the tensor of the pipeline that it is.
pub(super) struct Link {
    pub name: String,
    pub tensor: usize,
    /// Whether the model that makes the tensor has a batch axis.
    pub is_source_batched: bool,
}

impl Step {
    pub fn model(&self) -> Result<Arc<Model>> {
        let found = self.peers.model(&self.name, self.version);
        // The client named the ensemble, which does exist.
        found.map_err(|error| self.blame(Error { code: Code::Unavailable, ..error }))
    }

    pub fn blame(&self, error: Error) -> Error {
        error.at(format_args!("the ensemble's step {}", Quoted(&self.name)))
    }
}

/// The tensors that have a source so far, by name.
#[derive(Default)]
struct Tensors(BTreeMap<String, Tensor>);

struct Tensor {
    number: usize,
    source: Use,
    /// The decoupled step for each of whose responses it has a value. None if it has just one.
    stream: Option<usize>,
    is_used: bool,
}

/// A tensor as one model has it.
struct Use {
    model: String,
    dtype: despina::DType,
    shape: Vec<i64>,
    is_batched: bool,
}

impl Use {
    fn new(model: &str, signature: &Signature, spec: &TensorSpec, shape: &[i64]) -> Self {
        let is_batched = signature.max_batch_size > 0;
        Self { model: model.to_owned(), dtype: spec.dtype, shape: shape.to_vec(), is_batched }
    }

    /// Between a model that batches and one that does not, the batch axis may come or go.
    fn fits(&self, other: &Self) -> bool {
        let agree = |a: &[i64], b: &[i64]| {
            a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| a == b || a == ANY || b == ANY)
        };
        let [ours, theirs] = [self, other].map(|of| &of.shape[usize::from(of.is_batched)..]);
        self.dtype == other.dtype && (agree(&self.shape, &other.shape) || agree(ours, theirs))
    }

    fn describe(&self) -> String {
        format!("{} {:?} in {}", datatype::name(self.dtype), self.shape, Quoted(&self.model))
    }
}

impl Tensors {
    fn produce(
        &mut self,
        tensor: &str,
        name: &str,
        source: Use,
        stream: Option<usize>,
    ) -> Result<Link> {
        require!(!self.0.contains_key(tensor), "the tensor {} has two sources", Quoted(tensor));
        let (number, is_source_batched) = (self.0.len(), source.is_batched);
        self.0.insert(tensor.to_owned(), Tensor { number, source, stream, is_used: false });
        Ok(Link { name: name.to_owned(), tensor: number, is_source_batched })
    }

    fn consume(&mut self, tensor: &str, name: &str, wanted: &Use) -> Result<Link> {
        let quoted = Quoted(tensor);
        let found = self.0.get_mut(tensor);
        let found = found.ok_or_else(|| failure!(InvalidArgument, "no step makes {quoted}"))?;
        require!(
            found.source.fits(wanted),
            "the tensor {quoted} is {}, but {}",
            found.source.describe(),
            wanted.describe()
        );
        found.is_used = true;
        Ok(Link {
            name: name.to_owned(),
            tensor: found.number,
            is_source_batched: found.source.is_batched,
        })
    }
}

impl Pipeline {
    pub fn new(loading: &Loading, signature: &Signature) -> Result<Self> {
        let config = loading.config.ensemble().cloned().unwrap_or_default();
        require!(!config.step.is_empty(), "ensemble_scheduling has no step");
        let own =
            |spec: &TensorSpec| Use::new(&loading.config.name, signature, spec, &spec.model_shape);
        let mut tensors = Tensors::default();
        let inputs = signature
            .inputs
            .iter()
            .map(|spec| tensors.produce(&spec.name, &spec.name, own(spec), None));
        let inputs = inputs.collect::<Result<_>>()?;

        let (mut pending, mut steps, mut is_decoupled) = (config.step, Vec::new(), false);
        while let Some(first) = pending.first() {
            let missing = |step: &model_ensembling::Step| {
                step.input_map.values().find(|tensor| !tensors.0.contains_key(*tensor)).cloned()
            };
            let Some(ready) = pending.iter().position(|step| missing(step).is_none()) else {
                return Err(failure!(
                    InvalidArgument,
                    "the step {} waits for {}, which is no input, and which no step can make first",
                    Quoted(&first.model_name),
                    Quoted(&missing(first).unwrap_or_default())
                ));
            };
            let described = pending.remove(ready);
            let limit = config.max_inflight_requests as usize;
            let mut step = Step {
                name: described.model_name.clone(),
                version: described.model_version,
                inputs: Vec::new(),
                outputs: Vec::new(),
                gate: (limit > 0).then(|| Gate::new(limit)),
                peers: loading.peers.within(&described.model_namespace)?,
            };
            let model = step.model()?;
            let own_stream = model.config().is_decoupled().then_some(steps.len());
            is_decoupled |= own_stream.is_some();
            let linked =
                link(&mut step, &described, model.signature(), signature, own_stream, &mut tensors);
            linked.map_err(|error| step.blame(error))?;
            steps.push(step);
        }

        let outputs = signature
            .outputs
            .iter()
            .map(|spec| tensors.consume(&spec.name, &spec.name, &own(spec)));
        let outputs = outputs.collect::<Result<_>>()?;
        for (name, tensor) in &tensors.0 {
            require!(
                tensor.is_used,
                "the tensor {} goes to no step, and is no output",
                Quoted(name)
            );
        }
        let (tensor_count, limits) = (tensors.0.len(), loading.context.settings.limits);
        let sequences = Sequences::default();
        Ok(Self { steps, inputs, outputs, tensor_count, is_decoupled, limits, sequences })
    }
}

fn link(
    step: &mut Step,
    described: &model_ensembling::Step,
    model: &Signature,
    ensemble: &Signature,
    own_stream: Option<usize>,
    tensors: &mut Tensors,
) -> Result<()> {
    let (takes, needed) = (model.max_batch_size, ensemble.max_batch_size);
    require!(
        takes == 0 || takes >= needed,
        "its max_batch_size is {takes}, below the ensemble's {needed}"
    );
    require!(!described.input_map.is_empty(), "it has no input_map");
    require!(!described.output_map.is_empty(), "it has no output_map");
    for (name, tensor) in &described.input_map {
        let spec = model.input(name)?;
        step.inputs.push(tensors.consume(
            tensor,
            name,
            &Use::new(&step.name, model, spec, &spec.shape),
        )?);
    }
    for spec in model.inputs.iter().filter(|spec| !spec.is_optional) {
        let is_fed = described.input_map.contains_key(&spec.name);
        require!(is_fed, "its input_map lacks the input {}", Quoted(&spec.name));
    }
    let mut streams = described.input_map.values().map(|name| (name, tensors.0[name].stream));
    let stream = streams.clone().find_map(|(_, stream)| stream);
    if let Some((name, _)) = streams.find(|(_, other)| *other != stream) {
        return Err(failure!(
            InvalidArgument,
            "it runs for each response of a decoupled model, but {} does not come with each; \
             pass that through the decoupled model",
            Quoted(name)
        ));
    }
    for (name, tensor) in &described.output_map {
        let spec = model.output(name)?;
        step.outputs.push(tensors.produce(
            tensor,
            name,
            Use::new(&step.name, model, spec, &spec.shape),
            own_stream.or(stream),
        )?);
    }
    Ok(())
}

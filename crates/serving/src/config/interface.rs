//! Completes a configuration from its model's graph, and holds it to the graph.

use despina::{Axis, DType};

use super::model_config::SchedulingChoice;
use super::{DataType, ModelConfig, ModelDynamicBatching, ModelTensorReshape};
use super::{ModelInput, ModelOutput};
use crate::signature::ANY;
use crate::{Quoted, Result, Signature, TensorSpec, datatype, failure, require};

/// The inputs and outputs of a graph.
pub(crate) struct Interface {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// False if data may decide a size, as it does the number of a detector's boxes.
    pub sizes_follow_inputs: bool,
}

pub(crate) struct Port {
    pub name: String,
    /// An error if the protocol cannot carry it.
    pub dtype: Result<DType>,
    /// None if the graph does not say how many axes it has.
    pub shape: Option<Vec<Axis>>,
}

/// The fields that a configured input and a configured output have in common.
struct Entry<'a> {
    name: &'a str,
    data_type: &'a mut i32,
    dims: &'a mut Vec<i64>,
    reshape: &'a mut Option<ModelTensorReshape>,
}

macro_rules! entries {
    ($tensors:expr) => {
        $tensors.iter_mut().map(|tensor| Entry {
            name: &tensor.name,
            data_type: &mut tensor.data_type,
            dims: &mut tensor.dims,
            reshape: &mut tensor.reshape,
        })
    };
}

impl Interface {
    /// A model that can batch gets `default_max_batch_size`, unless `config` decides otherwise.
    pub fn complete(&self, config: &mut ModelConfig, default_max_batch_size: i32) -> Result<()> {
        // As in Triton, a configuration that lists both is taken to list all.
        if config.input.is_empty() || config.output.is_empty() {
            self.complete_batching(config, default_max_batch_size);
            for port in &self.inputs {
                let is_listed = config.input.iter().any(|input| input.name == port.name);
                if !is_listed && config.inputs_of_the_server().all(|name| name != port.name) {
                    config.input.push(ModelInput { name: port.name.clone(), ..<_>::default() });
                }
            }
        }
        if config.output.is_empty() {
            let is_public =
                |port: &&Port| config.states().iter().all(|s| s.output_name != port.name);
            let named = |port: &Port| ModelOutput { name: port.name.clone(), ..<_>::default() };
            config.output = self.outputs.iter().filter(is_public).map(named).collect();
        }
        let is_batched = config.max_batch_size > 0;
        let inputs = entries!(config.input).map(|entry| ("input", entry, &self.inputs));
        let outputs = entries!(config.output).map(|entry| ("output", entry, &self.outputs));
        for (role, entry, ports) in inputs.chain(outputs) {
            let port = find(role, entry.name, ports)?;
            port.complete(entry, is_batched).map_err(|error| port.blame(role, error))?;
        }
        Ok(())
    }

    fn complete_batching(&self, config: &mut ModelConfig, default: i32) {
        // A container is either left out of the configuration, or refused later.
        let outputs = || self.outputs.iter().filter(|port| port.dtype.is_ok());
        let ports = || self.inputs.iter().chain(outputs());
        let can_batch = ports().all(|port| matches!(port.first_axis(), Some(Axis::Open(_))))
            && !self.inputs.is_empty()
            && outputs().all(|output| self.follows_the_inputs(output));
        let lists_every_axis = entries!(config.input).chain(entries!(config.output)).any(|entry| {
            let rank = entry.reshape.as_ref().map_or(&*entry.dims, |reshape| &reshape.shape).len();
            ports().any(|port| port.name == entry.name && port.rank() == Some(rank))
        });
        if config.max_batch_size == 0 && can_batch && !lists_every_axis {
            config.max_batch_size = default;
        }
        if config.max_batch_size > 1 && config.scheduling_choice.is_none() {
            let batching = ModelDynamicBatching::default();
            config.scheduling_choice = Some(SchedulingChoice::DynamicBatching(batching));
        }
    }

    /// Whether an open first axis can be taken for the batch. Where data can decide a size, only an
    /// input's name for the axis shows that.
    fn follows_the_inputs(&self, output: &Port) -> bool {
        let first = output.first_axis().filter(|axis| matches!(axis, Axis::Open(Some(_))));
        self.sizes_follow_inputs
            || first.is_some() && self.inputs.iter().any(|input| input.first_axis() == first)
    }

    /// `signature` is that of `config`.
    pub fn check(&self, config: &ModelConfig, signature: &Signature) -> Result<()> {
        let limit = signature.max_batch_size;
        let check = |role, spec: &TensorSpec, ports, is_flat: bool| {
            let port = find(role, &spec.name, ports)?;
            port.check(spec, limit, is_flat).map_err(|error| port.blame(role, error))
        };
        for spec in &signature.inputs {
            check("input", spec, &self.inputs, spec.is_ragged)?;
        }
        for spec in &signature.outputs {
            let mut scattered = config.batch_output.iter().flat_map(|output| &output.target_name);
            check("output", spec, &self.outputs, scattered.any(|name| *name == spec.name))?;
        }
        for (state, spec) in config.states().iter().zip(&signature.state_outputs) {
            check("state output", spec, &self.outputs, false)?;
            let as_input = TensorSpec { name: state.input_name.clone(), ..spec.clone() };
            check("state input", &as_input, &self.inputs, false)?;
        }
        for name in config.inputs_of_the_server() {
            find("input", name, &self.inputs)?;
        }
        for port in &self.inputs {
            let is_listed = signature.input(&port.name).is_ok()
                || config.inputs_of_the_server().any(|name| name == port.name);
            require!(
                is_listed,
                "config.pbtxt does not list the model's input {}",
                Quoted(&port.name)
            );
        }
        Ok(())
    }
}

/// The protocol has no tensor of rank 0, so a graph's scalar goes as `[1]`.
pub(crate) fn mark_scalars(config: &mut ModelConfig, interface: &Interface) {
    let inputs = entries!(config.input).map(|entry| (entry, &interface.inputs));
    let outputs = entries!(config.output).map(|entry| (entry, &interface.outputs));
    for (entry, ports) in inputs.chain(outputs) {
        let is_scalar = ports.iter().any(|port| port.name == entry.name && port.rank() == Some(0));
        if is_scalar && entry.dims.iter().all(|&size| size == 1) {
            *entry.reshape = Some(ModelTensorReshape::default());
        }
    }
}

fn find<'a>(role: &str, name: &str, ports: &'a [Port]) -> Result<&'a Port> {
    ports.iter().find(|port| port.name == name).ok_or_else(|| {
        let known: Vec<_> = ports.iter().map(|port| Quoted(&port.name).to_string()).collect();
        let (name, known) = (Quoted(name), known.join(", "));
        failure!(InvalidArgument, "config.pbtxt lists {role} {name}, but the model has {known}")
    })
}

impl Port {
    fn rank(&self) -> Option<usize> {
        self.shape.as_ref().map(Vec::len)
    }

    fn first_axis(&self) -> Option<&Axis> {
        self.shape.as_ref()?.first()
    }

    fn sizes(&self) -> Option<Vec<i64>> {
        let size = |axis: &Axis| if let Axis::Fixed(size) = axis { *size as i64 } else { ANY };
        self.shape.as_ref().map(|shape| shape.iter().map(size).collect())
    }

    fn blame(&self, role: &str, error: crate::Error) -> crate::Error {
        error.at(format_args!("{role} {}", Quoted(&self.name)))
    }

    fn complete(&self, entry: Entry<'_>, is_batched: bool) -> Result<()> {
        if *entry.data_type == i32::from(DataType::TypeInvalid) {
            *entry.data_type = datatype::in_config(self.dtype.clone()?).unwrap_or_default().into();
        }
        if entry.dims.is_empty() {
            let sizes = self.sizes().ok_or_else(|| {
                failure!(
                    InvalidArgument,
                    "the model does not say how many axes it has, so config.pbtxt must give its dims"
                )
            })?;
            let item = sizes.get(usize::from(is_batched)..).unwrap_or_default();
            *entry.dims = if item.is_empty() { vec![1] } else { item.to_vec() };
            if item.is_empty() {
                entry.reshape.get_or_insert_default();
            }
        }
        Ok(())
    }

    /// A flat tensor holds a whole ragged batch, so its shape is not that of `spec`.
    fn check(&self, spec: &TensorSpec, max_batch_size: usize, is_flat: bool) -> Result<()> {
        let types = [spec.dtype, self.dtype.clone()?];
        let [ours, theirs] =
            types.map(|t| datatype::in_config(t).unwrap_or_default().as_str_name());
        require!(ours == theirs, "config.pbtxt gives it {ours}, but the model has {theirs}");
        let Some(actual) = self.sizes() else { return Ok(()) };
        if is_flat {
            require!(
                !spec.is_ragged || actual == [ANY],
                "a ragged batch is one flat tensor, but the model has {actual:?}"
            );
            return Ok(());
        }
        if max_batch_size > 0 && actual.is_empty() && spec.model_shape == [ANY] {
            // One value stands for the whole batch.
            return Ok(());
        }
        require!(
            matches!((max_batch_size, actual.first()), (0, _) | (1, Some(1)) | (_, Some(&ANY))),
            "its shape {actual:?} has no variable first axis to batch on, so max_batch_size must be 0"
        );
        let shape = &spec.model_shape;
        let agree = |(&ours, &theirs): (&i64, &i64)| ours == theirs || ours == ANY || theirs == ANY;
        require!(
            shape.len() == actual.len() && shape.iter().zip(&actual).all(agree),
            "config.pbtxt gives it the shape {shape:?}, but the model has {actual:?}; \
             dims leave out the first axis when max_batch_size is above 0, and only then"
        );
        Ok(())
    }
}

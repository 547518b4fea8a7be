//! Runs ONNX and `.om` models on Despina's engine. All instances share one session, and so one copy
//! of the weights.

use std::num::NonZero;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Once, OnceLock};
use std::thread;

use bytes::Bytes;
use despina::{
    Container, DType, Dump, DumpLabel, Outcome, RunOptions, Session, Tensor, TensorInfo, TensorView,
};

use parking_lot::Mutex;

use super::graph::{self, Graph};
use super::{IncidentCounts, Loaded, Loading};
use crate::config::{Interface, ModelConfig, Port};
use crate::job::Run;
use crate::{NamedTensor, Quoted, Result, Settings, datatype, failure, memory, require, strings};

struct Engine {
    session: Arc<Session>,
    dump: Option<Arc<OnceLock<Dump>>>,
    name: String,
    version: u64,
    incidents: Mutex<IncidentCounts>,
}

/// A graph's inputs, by name.
pub(crate) type Views<'a> = [(&'a str, TensorView<'a>)];

/// The server's options, with the model's own precision, check and limit on the threads of one run. A limit
/// written for a larger machine is cut down.
pub(crate) fn options(config: &ModelConfig, settings: &Settings) -> Result<despina::Options> {
    let mut options = settings.engine.clone();
    if let Some(precision) = config.parameters.get("precision") {
        options = options.precision(precision.string_value.trim().parse()?);
    }
    if let Some(check) = config.parameters.get("check") {
        options = options.check(check.string_value.parse()?);
    }
    Ok(match super::count_parameter(config, "intra_op_thread_count")? {
        None | Some(0) => options,
        Some(count) => {
            options.threads(count.min(thread::available_parallelism().map_or(1, NonZero::get)))
        }
    })
}

/// Compiles the model, without reading its weights.
pub(super) fn open(loading: &Loading) -> Result<despina::Model> {
    let options = options(&loading.config, &loading.context.settings)?;
    Ok(despina::Model::open(&loading.file, &options)?)
}

pub(super) fn load(model: &despina::Model, loading: &mut Loading) -> Result<Loaded> {
    let interface = Interface {
        inputs: model.inputs().iter().map(port).collect(),
        outputs: model.outputs().iter().map(port).collect(),
        sizes_follow_inputs: model.obstacle_to_planning().is_none(),
    };
    if let Some(warning) = model.precision_warning() {
        loading.warn(warning);
    }
    let (dump, name, version) =
        (loading.context.settings.dump.clone(), loading.config.name.clone(), loading.version);
    graph::load(loading, &interface, || {
        let session = memory::enrol(model.load()?);
        Ok(Engine { session, dump, name, version, incidents: Mutex::default() })
    })
}

fn port(info: &TensorInfo) -> Port {
    let is_carried =
        info.container == Container::Tensor && datatype::in_config(info.dtype).is_some();
    let dtype = is_carried.then_some(info.dtype).ok_or_else(|| {
        let hint = match info.container {
            Container::MapSequence(_) => {
                "; export the model with zipmap=False, or list only its other outputs in config.pbtxt"
            }
            _ => "",
        };
        failure!(Unsupported, "the protocol cannot carry {}{hint}", info.container.describe(info.dtype))
    });
    Port { name: info.name.clone(), dtype, shape: info.ranked.then(|| info.shape.clone()) }
}

impl Engine {
    fn report_incidents(&self) {
        for incident in self.session.take_incidents() {
            let level = match incident.outcome {
                Outcome::FalseAlarm => log::Level::Info,
                Outcome::Failed => log::Level::Error,
                _ => log::Level::Warn,
            };
            log::log!(level, "model {} version {}: {incident}", Quoted(&self.name), self.version);
            let (symptom, outcome) = (incident.symptom.to_string(), incident.outcome.to_string());
            let core = incident.core.map(|core| core.to_string()).unwrap_or_default();
            *self
                .incidents
                .lock()
                .entry([incident.operator, core, symptom, outcome])
                .or_default() += 1;
        }
    }
}

impl Graph for Engine {
    fn run(
        &self,
        inputs: &[&NamedTensor],
        outputs: &[&str],
        cancel: &AtomicBool,
        clock: &Run,
    ) -> Result<Vec<NamedTensor>> {
        run_on_views(inputs, outputs, self.session.model().memory_limit(), clock, |views| {
            let mut options = RunOptions::new().outputs(outputs).cancel(cancel);
            if let Some(dump) = self.dump.as_deref().and_then(OnceLock::get) {
                warn_once_of_trouble(dump);
                let label =
                    DumpLabel { model: &self.name, model_id: self.version, device: 0, stream: 0 };
                options = options.dump_as(dump, label);
            }
            let result = self.session.run_with(views, options);
            self.report_incidents();
            Ok(result?)
        })
    }

    fn is_healthy(&self) -> bool {
        !self.session.is_failing()
    }

    fn incidents(&self) -> IncidentCounts {
        self.incidents.lock().clone()
    }

    fn has_steady_cost(&self) -> bool {
        self.dump.is_none() && self.session.model().obstacle_to_planning().is_none()
    }
}

/// The dump's end reports it too, but a server may run for months before that.
fn warn_once_of_trouble(dump: &Dump) {
    static WARNED: Once = Once::new();
    if let Some(error) = (!WARNED.is_completed()).then(|| dump.error()).flatten() {
        WARNED.call_once(|| log::error!("{error}"));
    }
}

/// Has `compute` make `outputs`, with the tensors on either side in the engine's form.
pub(super) fn run_on_views(
    inputs: &[&NamedTensor],
    outputs: &[&str],
    memory_limit: usize,
    clock: &Run,
    compute: impl FnOnce(&Views<'_>) -> Result<Vec<Tensor>>,
) -> Result<Vec<NamedTensor>> {
    let copies = inputs.iter().map(|input| copy_if_needed(input, memory_limit));
    let copies = copies.collect::<Result<Vec<_>>>()?;
    let mut views = Vec::with_capacity(copies.len());
    for (input, copy) in inputs.iter().zip(&copies) {
        let view = match copy {
            Some(copy) => copy.view(),
            None => TensorView::from_bytes(input.dtype, &input.shape, &input.data)?,
        };
        views.push((&*input.name, view));
    }
    clock.mark_inputs_ready();
    let tensors = compute(&views)?;
    clock.mark_computed();
    outputs.iter().zip(tensors).map(|(name, tensor)| named(name, tensor)).collect()
}

fn copy_if_needed(input: &NamedTensor, memory_limit: usize) -> Result<Option<Tensor>> {
    if input.dtype == DType::String {
        let name = Quoted(&input.name);
        // Short strings take many times the room that they did in the request.
        let needed = input.count()? * (size_of::<String>() + input.dtype.size()) + input.data.len();
        require!(
            needed <= memory_limit,
            "the strings of input {name} need {needed} bytes, and the memory limit is {memory_limit}"
        );
        let _share = memory::Share::of(needed)?;
        let texts = strings::split(&input.data).map(|text| text.map(String::from));
        let texts = texts.collect::<Result<_>>().map_err(|e| e.at(format_args!("input {name}")))?;
        return Ok(Some(Tensor::from_strings(&input.shape, texts)?));
    }
    // Tensors lie in a request's body wherever the text before them happens to end.
    if input.data.as_ptr().addr().is_multiple_of(input.dtype.size()) {
        return Ok(None);
    }
    Ok(Some(Tensor::from_bytes(input.dtype, &input.shape, &input.data)?))
}

fn named(name: &str, tensor: Tensor) -> Result<NamedTensor> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
    let data = if dtype == DType::String {
        let mut data = Vec::new();
        tensor.strings()?.try_for_each(|text| strings::push(&mut data, text.as_bytes()))?;
        data.into()
    } else {
        Bytes::from_owner(tensor)
    };
    Ok(NamedTensor { name: name.to_owned(), dtype, shape, data })
}

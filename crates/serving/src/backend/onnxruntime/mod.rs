//! Serves a model that the engine refuses, with ONNX Runtime.

mod library;
mod session;

use std::path::Path;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::graph::{self, Graph};
use super::{Loaded, Loading, engine};
use crate::config::{self, Interface, ModelConfig};
use crate::job::Run;
use crate::{Error, NamedTensor, Result};
pub(crate) use library::Library;
pub(crate) use session::Session;

struct Fallback {
    /// One for each instance, as a session takes one run at a time.
    sessions: Vec<Mutex<Session>>,
    memory_limit: usize,
}

pub(super) fn load(
    loading: &mut Loading,
    library: Option<&Path>,
    refusal: &Error,
) -> Result<Loaded> {
    let also = |error: Error| Error { message: format!("{refusal}; and {error}"), ..error };
    let library = Library::get(library, &loading.context.settings.python).map_err(also)?;
    let options = engine::options(&loading.config, &loading.context.settings)?;
    let (threads, memory_limit) = options.limits()?;
    let file = loading.file.clone();
    let open = || Session::open(library, &file, threads).map_err(also);
    let first = open()?;
    let mut interface = first.interface();
    doubt_scalars(&mut interface, &loading.config);
    // Each instance has its own copy of the weights, so there is one unless more are asked for.
    config::complete_instances(&mut loading.config, 1)?;
    let instances: i32 = loading.config.instance_group.iter().map(|group| group.count).sum();
    let loaded = graph::load(loading, &interface, || {
        let sessions = [Ok(first)].into_iter().chain((1..instances).map(|_| open()));
        let sessions = sessions.map(|session| session.map(Mutex::new)).collect::<Result<_>>()?;
        Ok(Fallback { sessions, memory_limit })
    })?;
    for name in ["precision", "check"] {
        if loading.config.parameters.contains_key(name) {
            loading.ignored.insert(format!("parameter '{name}'"));
        }
    }
    loading.warn(format!("ONNX Runtime serves it, as the engine refuses it: {refusal}"));
    Ok(Loaded { is_fallback: true, ..loaded })
}

/// ONNX Runtime shows a tensor of unknown rank as a scalar, so there the configuration is believed.
fn doubt_scalars(interface: &mut Interface, config: &ModelConfig) {
    let inputs = config.input.iter().map(|input| (&input.name, &input.dims));
    let outputs = config.output.iter().map(|output| (&output.name, &output.dims));
    for (name, dims) in inputs.chain(outputs) {
        let has_axes = !dims.is_empty() && (*dims != [1] || config.max_batch_size > 0);
        for port in interface.inputs.iter_mut().chain(&mut interface.outputs) {
            port.shape.take_if(|shape| has_axes && shape.is_empty() && port.name == *name);
        }
    }
}

impl Graph for Fallback {
    fn run(
        &self,
        inputs: &[&NamedTensor],
        outputs: &[&str],
        _cancel: &AtomicBool,
        clock: &Run,
    ) -> Result<Vec<NamedTensor>> {
        let free = self.sessions.iter().find_map(Mutex::try_lock);
        let mut session = free.unwrap_or_else(|| self.sessions[0].lock());
        let compute = |views: &engine::Views<'_>| session.run(views, outputs);
        engine::run_on_views(inputs, outputs, self.memory_limit, clock, compute)
    }
}

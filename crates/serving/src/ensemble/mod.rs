//! Ensembles: models that only pass tensors between other models.
//!
//! Each request looks the models up as it arrives, and keeps them. So a reloaded model takes over
//! without a gap, and no load or unload affects a request that is under way.

mod flow;
mod gate;
mod order;
mod pipeline;

use std::sync::Arc;

use self::flow::Flow;
use self::pipeline::Pipeline;
use crate::backend::Loading;
use crate::job::Job;
use crate::{Model, Quoted, Result, Signature, failure, require};

pub(crate) struct Ensemble(Arc<Pipeline>);

/// The models that serve one request, by step, each with the cast of its own steps.
#[derive(Clone, Default)]
pub(crate) struct Cast(Vec<(Arc<Model>, Cast)>);

impl Cast {
    fn check_pace(&self) -> Result<()> {
        self.0.iter().try_for_each(|(model, own)| {
            let step = format_args!("its step {}", Quoted(model.name()));
            model.check_pace().and_then(|()| own.check_pace()).map_err(|error| error.at(step))
        })
    }

    /// Tells apart the loads of all its models.
    pub fn serials(&self) -> Vec<u64> {
        self.0
            .iter()
            .flat_map(|(model, own)| [own.serials(), vec![model.serial()]].concat())
            .collect()
    }
}

impl Ensemble {
    /// Checks the steps against each other, and against their models as those are now.
    pub fn load(loading: &mut Loading, signature: &Signature) -> Result<Self> {
        let pipeline = Pipeline::new(loading, signature)?;
        if pipeline.is_decoupled {
            loading.config.model_transaction_policy.get_or_insert_default().decoupled = true;
        }
        let ensemble = Self(Arc::new(pipeline));
        ensemble.refuse_cycle(loading)?;
        Ok(ensemble)
    }

    /// A reload can close a circle among ensembles that were each sound when they were loaded.
    fn refuse_cycle(&self, loading: &Loading) -> Result<()> {
        let (name, steps) = (&loading.config.name, self.steps());
        let is_namesake = |model: &Arc<Model>| {
            let is_elsewhere = model.folder_path() != loading.folder.path;
            model.name() == name && loading.context.settings.namespacing && is_elsewhere
        };
        let configs = steps.iter().map(|model| model.config()).chain([&loading.config]);
        let mut called = configs.filter_map(|config| config.ensemble()).flat_map(|e| &e.step);
        let is_called = called.any(|step| step.model_name == *name);
        require!(!is_called || steps.iter().any(is_namesake), "the ensemble contains itself");
        Ok(())
    }

    /// The models that it now calls, and those that they call.
    pub fn steps(&self) -> Vec<Arc<Model>> {
        let models = self.0.steps.iter().filter_map(|step| step.model().ok());
        models.flat_map(|model| [model.steps(), vec![model]].concat()).collect()
    }

    pub fn cast(&self) -> Result<Cast> {
        let find = |step: &pipeline::Step| {
            let model = step.model()?;
            let own = model.cast().map_err(|error| step.blame(error))?;
            Ok((model, own))
        };
        self.0.steps.iter().map(find).collect::<Result<_>>().map(Cast)
    }

    /// `under_way` counts the ensemble's requests, this one too.
    pub fn submit(&self, job: Job, cast: Cast, under_way: usize) -> Result<()> {
        let limit = self.0.limits.queued_requests;
        if under_way > limit {
            return Err(failure!(
                Unavailable,
                "the ensemble already has {limit} requests under way"
            ));
        }
        // Or the first steps would be run for requests that a later one refuses.
        cast.check_pace()?;
        Flow::start(Arc::clone(&self.0), cast, job);
        Ok(())
    }

    pub fn check_health(&self) -> Result<()> {
        let check = |step: &pipeline::Step| step.model()?.check_health().map_err(|e| step.blame(e));
        self.0.steps.iter().try_for_each(check)
    }

    /// Those of the step that makes `output`.
    pub fn labels(&self, output: &str) -> Arc<[String]> {
        let find = || {
            let tensor = self.0.outputs.iter().find(|link| link.name == output)?.tensor;
            self.0.steps.iter().find_map(|step| {
                let link = step.outputs.iter().find(|link| link.tensor == tensor)?;
                Some(step.model().ok()?.labels(&link.name))
            })
        };
        find().unwrap_or_default()
    }
}

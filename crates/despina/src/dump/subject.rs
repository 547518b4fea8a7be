//! One session under one dump, with the copy without fusion that the dump may need of it.

use std::sync::OnceLock;

use despina_dump::{Choice, Overflow, Script, Take, Watcher};
use despina_runtime::Watchers;
use despina_tensor::{Context, DatumView, Error, ErrorKind, Result, Tensor};

use crate::{DumpConfig, DumpContent, Model, Session};

const UNFUSED: &str = "the run without fusion";

pub(super) struct Subject {
    script: Script,
    choice: Choice,
    /// For the runs that are not dumped, and may yet fail.
    nothing: Choice,
    /// What the run itself cannot give, if there is any such.
    rest: Option<Choice>,
    /// The model read again, since a session lets go of constants.
    source: OnceLock<Result<Model>>,
    unfused: OnceLock<Result<Unfused>>,
}

/// It is read again and not only lowered again, so that it shares no random operator's state.
struct Unfused {
    model: Model,
    script: Script,
    session: OnceLock<Result<Session>>,
}

impl Subject {
    pub fn new(model: &Model, config: &DumpConfig, layers: &[&str], take: &Take) -> Self {
        let script = model.script();
        let all_nodes = config.all_nodes && model.is_fused();
        let choice = match config.content {
            DumpContent::Overflow => Choice::every_entry(&script),
            _ => Choice::of_real_run(&script, layers, all_nodes),
        };
        let (nothing, source, unfused) =
            (Choice::nothing(&script), OnceLock::new(), OnceLock::new());
        let mut this = Self { script, choice, nothing, rest: None, source, unfused };
        if model.is_fused() && this.choice.leaves_any(&this.script, layers) {
            let unfused = take.report(this.unfused(model));
            let rest =
                unfused.map(|own| this.choice.rest(&this.script, &own.script, layers, all_nodes));
            this.rest = rest.filter(Choice::has_entries);
        }
        this
    }

    pub fn has_layer(&self, layer: &str) -> bool {
        let mut rest = self.rest.iter().zip(self.unfused.get().into_iter().flatten());
        self.choice.has_layer(&self.script, layer)
            || rest.any(|(choice, unfused)| choice.has_layer(&unfused.script, layer))
    }

    /// Calls `run` under a watcher, and then runs without fusion for what that has not seen.
    pub fn watch<T>(
        &self,
        model: &Model,
        take: &mut Take,
        is_dumped: bool,
        inputs: &[DatumView],
        run: impl FnOnce(&mut Watcher) -> Result<T>,
    ) -> Result<T> {
        let choice = if is_dumped { &self.choice } else { &self.nothing };
        let constants = |name: &str| self.constant(model, name);
        let mut watcher = Watcher::new(take, (&self.script, choice), &constants, false);
        watcher.begin(inputs);
        let result = run(&mut watcher);
        let Overflow { mut record, suspects } = watcher.end();

        let failure = result.as_ref().err().map(Error::kind);
        let goes_on = is_dumped && failure != Some(ErrorKind::Cancelled);
        if goes_on && (self.rest.is_some() || !suspects.is_empty()) {
            let second = self.unfused(model).and_then(|unfused| {
                let suspects = Choice::of_nodes(&unfused.script, &suspects);
                unfused.run(take, self.rest.as_ref().unwrap_or(&suspects), inputs)
            });
            // Where the first run has failed, the second fails too.
            if second.is_ok() || failure.is_none() {
                record = take.report(second).and_then(|found| found.record).or(record);
            }
        }
        record.into_iter().for_each(|record| take.submit(record));
        result
    }

    fn constant(&self, model: &Model, name: &str) -> Result<Tensor> {
        model
            .constant(name)
            .or_else(|_| shared(&self.source, || model.reopened(true))?.constant(name))
    }

    fn unfused(&self, model: &Model) -> Result<&Unfused> {
        shared(&self.unfused, || {
            let model = model.reopened(false).context(|| UNFUSED)?;
            Ok(Unfused { script: model.script(), model, session: OnceLock::new() })
        })
    }
}

impl Unfused {
    fn run(&self, take: &mut Take, choice: &Choice, inputs: &[DatumView]) -> Result<Overflow> {
        let session = shared(&self.session, || self.model.load().context(|| UNFUSED))?;
        let constants = |name: &str| self.model.constant(name);
        let mut watcher = Watcher::new(take, (&self.script, choice), &constants, true);
        let watchers = Watchers { observer: Some(&mut watcher), ..Watchers::default() };
        session.compute(inputs, watchers).context(|| UNFUSED)?;
        Ok(watcher.end())
    }
}

fn shared<T>(cell: &OnceLock<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(make).as_ref().map_err(Error::clone)
}

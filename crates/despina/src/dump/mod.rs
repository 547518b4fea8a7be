//! Dumps of a session's runs.

mod subject;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};

use despina_dump::{Disk, Files, Outlet, Queue, Side, Sink, Take};
use despina_kernels::Isa;
use despina_runtime::Watchers;
use despina_tensor::{DatumView, Error, Result, Tensor};
use parking_lot::Mutex;

use crate::{DumpConfig, DumpRecord, DumpRun, DumpSummary, Session};
use subject::Subject;

/// Records the operators of the runs that are [given it](crate::RunOptions::dump), of any number of
/// sessions and threads. It changes no bit of an answer, and fails no run.
///
/// ```
/// use despina::{Dump, DumpConfig, DumpFile, Options, RunOptions, Session, TensorView};
///
/// # let folder = tempfile::tempdir()?;
/// let session = Session::open("tests/models/convnet.onnx", &Options::new())?;
/// let dump = Dump::to_folder(&folder, DumpConfig::default())?;
/// let pixels = [0.5f32; 3 * 16 * 16];
/// let image = TensorView::from_slice(&[1, 3, 16, 16], &pixels)?;
/// session.run_with(&[("image", image)], RunOptions::new().dump(&dump))?;
/// dump.finish()?;
///
/// let first = DumpFile::list(&folder)?.remove(0).read()?;
/// assert_eq!(first.outputs[0].name, "image");
/// # Ok::<(), despina::Error>(())
/// ```
///
/// Weights and layers that are fused away are read from the model's source again. For a model from
/// memory, keep the [`Model`](crate::Model) that was opened.
pub struct Dump {
    config: DumpConfig,
    queue: Queue,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// What is needed to dump each session that still lives. It is `None` if that is not chosen.
    subjects: Vec<(Weak<()>, Option<Arc<Subject>>)>,
    /// The numbers of the sessions that have no label.
    ids: Vec<Weak<()>>,
    /// How often each model has run, by its name and number.
    runs: HashMap<(String, u64), u64>,
    single_operators: u64,
    /// The selections that a model has matched, by their places, and the layers that one has had.
    met_models: HashSet<usize>,
    met_layers: HashSet<String>,
}

/// What a door calls a run, in the place of the file's stem and a number in the order of first runs.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct DumpLabel<'a> {
    pub model: &'a str,
    pub model_id: u64,
    pub device: u32,
    pub stream: u32,
}

pub(crate) type Labelled<'a> = (&'a Dump, Option<DumpLabel<'a>>);

impl Dump {
    /// Writes files under `path`, in a new folder that is named after the time.
    pub fn to_folder(path: impl AsRef<Path>, config: DumpConfig) -> Result<Self> {
        Self::to_outlet(Disk, path.as_ref(), config)
    }

    /// Gives each record to `receive`, in order, on a thread of the dump's own.
    pub fn to_callback(
        receive: impl FnMut(DumpRecord) -> Result<()> + Send + 'static,
        config: DumpConfig,
    ) -> Result<Self> {
        Self::new(Box::new(receive), config)
    }

    #[doc(hidden)]
    pub fn to_outlet(
        outlet: impl Outlet + 'static,
        path: &Path,
        config: DumpConfig,
    ) -> Result<Self> {
        let is_named = !path.as_os_str().is_empty();
        despina_tensor::ensure!(is_named, InvalidInput, "the path of the dump's folder is empty");
        Self::new(Box::new(Files::new(outlet, path)?), config)
    }

    fn new(sink: Box<dyn Sink>, config: DumpConfig) -> Result<Self> {
        config.check()?;
        Ok(Self { config, queue: Queue::new(sink)?, known: Mutex::default() })
    }

    /// What has gone wrong so far.
    pub fn error(&self) -> Option<Error> {
        self.queue.error()
    }

    /// Waits for the runs that are under way, and until all their data has arrived. It fails if any
    /// was lost. Later runs are not dumped.
    ///
    /// A dump that is only dropped goes on writing what it has, and nobody learns of a failure.
    pub fn finish(&self) -> Result<DumpSummary> {
        let summary = self.queue.finish();
        if self.queue.has_ended() {
            self.known.lock().subjects.clear();
        }
        let (mut summary, known) = (summary?, self.known.lock());
        for (index, selection) in self.config.selections.iter().enumerate() {
            if !known.met_models.contains(&index) {
                let named = selection.model.iter();
                summary
                    .warnings
                    .extend(named.map(|name| format!("no model named {name:?} has run")));
                continue;
            }
            let missed = selection.layers.iter().filter(|layer| !known.met_layers.contains(*layer));
            summary.warnings.extend(missed.map(|layer| {
                format!("no model computes a layer {layer:?}; it may be misspelt, or be folded into a constant")
            }));
        }
        Ok(summary)
    }

    /// Runs an operator that is part of no model. `read` copies its inputs or its outputs.
    #[doc(hidden)]
    pub fn single_operator(
        &self,
        (call, operator): (&str, &str),
        place: [u32; 2],
        read: &dyn Fn(Side) -> Result<Vec<(String, Tensor)>>,
        run: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(mut take) = Take::new(&self.queue, &self.config, Isa::best(), place) else {
            return run();
        };
        let task = count(&mut self.known.lock().single_operators);
        take.single((operator, format!("{call}_{task}"), task), read, run)
    }

    /// `None` if the dump has ended, or does not want this model.
    fn begin(
        &self,
        [outer, actual]: [&Session; 2],
        label: Option<DumpLabel>,
    ) -> Option<(Take<'_>, Arc<Subject>, u64)> {
        let place = label.map_or([0; 2], |label| [label.device, label.stream]);
        let mut take =
            Take::new(&self.queue, &self.config, actual.model().planner().target.isa, place)?;
        let name = label.map_or(outer.model().name(), |label| label.model);
        let mut known = self.known.lock();
        let subject = known.subject(&self.config, actual, name, &take)?;
        let model_id = label.map_or_else(|| known.id(outer), |label| label.model_id);
        let index = count(known.runs.entry((name.into(), model_id)).or_default());
        take.set_run(DumpRun::new(name.into(), model_id, index));
        Some((take, subject, index))
    }
}

fn count(counter: &mut u64) -> u64 {
    std::mem::replace(counter, *counter + 1)
}

impl Known {
    fn subject(
        &mut self,
        config: &DumpConfig,
        session: &Session,
        name: &str,
        take: &Take,
    ) -> Option<Arc<Subject>> {
        let token = session.token();
        if let Some((_, subject)) = self.subjects.iter().find(|(own, _)| own.ptr_eq(&token)) {
            return subject.clone();
        }
        let names = [name, &session.model().metadata().graph_name];
        let selections = config.selections.iter().enumerate();
        self.met_models.extend(selections.filter(|(_, one)| one.is_for(&names)).map(|(at, _)| at));
        let subject = config.layers_of(&names).map(|layers| {
            let subject = Subject::new(session.model(), config, &layers, take);
            let met = layers.into_iter().filter(|layer| subject.has_layer(layer));
            self.met_layers.extend(met.map(String::from));
            Arc::new(subject)
        });
        self.subjects.retain(|(own, _)| own.strong_count() > 0);
        self.subjects.push((token, subject.clone()));
        subject
    }

    fn id(&mut self, session: &Session) -> u64 {
        let token = session.token();
        let place = self.ids.iter().position(|own| own.ptr_eq(&token)).unwrap_or_else(|| {
            self.ids.push(token);
            self.ids.len() - 1
        });
        place as u64 + 1
    }
}

/// Calls `run` with an observer more for each dump. The second session is the one that computes.
pub(crate) fn dumped<T>(
    dumps: &[Labelled],
    sessions: [&Session; 2],
    inputs: &[DatumView],
    watchers: Watchers,
    run: &mut dyn FnMut(Watchers) -> Result<T>,
) -> Result<T> {
    let [(dump, label), others @ ..] = dumps else { return run(watchers) };
    let Some((mut take, subject, index)) = dump.begin(sessions, *label) else {
        return dumped(others, sessions, inputs, watchers, run);
    };
    let Watchers { observer, hook, cancel, .. } = watchers;
    subject.watch(sessions[1].model(), &mut take, dump.config.takes_run(index), inputs, |watcher| {
        let observer = Some(&mut (observer, Some(watcher)) as _);
        dumped(others, sessions, inputs, Watchers { observer, hook, guard: None, cancel }, run)
    })
}

impl fmt::Debug for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dump").field("config", &self.config).finish_non_exhaustive()
    }
}

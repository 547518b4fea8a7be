//! A loaded model, and its runs.

use std::fmt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use despina_integrity::{Checker, Incident, WeightMemory};
use despina_runtime::{Memory, Stepwise, Watchers, WorkPool, execute};
use despina_tensor::{
    Container, Context, Datum, DatumView, Result, Tensor, TensorView, contain, ensure, error,
};

use crate::dump::{Labelled, dumped};
use crate::ties::Ties;
use crate::{Dump, DumpLabel, Model, Observer, Options, TensorInfo};

/// A loaded model. Any number of threads may run it at once, and so may a child after `fork`.
pub struct Session {
    model: Model,
    weights: Weights,
    work: WorkPool,
    stepwise: Stepwise,
    ties: Ties,
    /// Tells a dump which session this is, and whether it still lives.
    token: Arc<()>,
}

pub(crate) enum Weights {
    Plain(Box<dyn WeightMemory>),
    Checked(Checker),
}

/// What is particular to one run.
#[derive(Default)]
pub struct RunOptions<'a> {
    outputs: Option<&'a [&'a str]>,
    watchers: Watchers<'a>,
    dumps: Vec<Labelled<'a>>,
}

impl<'a> RunOptions<'a> {
    /// All the outputs, and nobody watching.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns these outputs, in this order.
    #[must_use]
    pub fn outputs(self, names: &'a [&'a str]) -> Self {
        Self { outputs: Some(names), ..self }
    }

    /// Once `flag` is true the run ends before its next step, with
    /// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    #[must_use]
    pub fn cancel(mut self, flag: &'a AtomicBool) -> Self {
        self.watchers.cancel = Some(flag);
        self
    }

    /// Shows `observer` every step.
    #[must_use]
    pub fn observer(mut self, observer: &'a mut dyn Observer) -> Self {
        self.watchers.observer = Some(observer);
        self
    }

    /// Shows the run to `dump`, as well as to any that was given before.
    #[must_use]
    pub fn dump(mut self, dump: &'a Dump) -> Self {
        self.dumps.push((dump, None));
        self
    }

    /// Shows `hook` the sums of every product, and lets it change them.
    #[doc(hidden)]
    #[must_use]
    pub fn tile_hook(mut self, hook: &'a dyn despina_kernels::TileHook) -> Self {
        self.watchers.hook = Some(hook);
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn dump_as(mut self, dump: &'a Dump, label: DumpLabel<'a>) -> Self {
        self.dumps.push((dump, Some(label)));
        self
    }
}

impl Session {
    /// [`Model::open`], then [`Model::load`].
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Model::open(path, options)?.load()
    }

    pub(crate) fn new(model: Model, weights: Weights) -> Self {
        Self {
            ties: Ties::of(&model),
            model,
            weights,
            work: WorkPool::default(),
            stepwise: Stepwise::default(),
            token: Arc::default(),
        }
    }

    pub(crate) fn token(&self) -> Weak<()> {
        Arc::downgrade(&self.token)
    }

    /// The model, for its signature and its plans. To save it or load it again, keep the
    /// [`Model`] that was opened: a session lets go of source weights that are in memory.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The alarms of its [checks](Options::check) since the last call, and what came of them. The
    /// sessions of one [`Model`] share these, and keep the latest 256.
    pub fn take_incidents(&self) -> Vec<Incident> {
        self.model.journal().take()
    }

    /// Whether the last checked run met a fault from which it could not recover.
    pub fn is_failing(&self) -> bool {
        self.model.journal().is_failing()
    }

    /// Reads all the weights now, as a checked session does every few seconds in the background.
    /// The next run restores any that are damaged.
    pub fn scrub(&self) {
        if let Weights::Checked(checker) = &self.weights {
            checker.scrub();
        }
    }

    /// Frees the work memory that is kept for the next runs.
    #[doc(hidden)]
    pub fn drop_idle_memory(&self) {
        self.work.drop_idle();
        self.stepwise.drop_idle();
    }

    /// Calls `run` with the weights: once, or under a check until its answer is sound. An observer
    /// sees only the first time.
    fn checked<T>(
        &self,
        watchers: Watchers,
        mut run: impl FnMut(&[u8], Watchers) -> Result<T>,
    ) -> Result<T> {
        let checker = match &self.weights {
            Weights::Plain(weights) => return run((**weights).as_ref(), watchers),
            Weights::Checked(checker) => checker,
        };
        let Watchers { mut observer, hook, cancel, .. } = watchers;
        contain(|| {
            checker.run(self.model.planner(), &mut |weights, guard| {
                let observer = observer.take().map(|observer| observer as _);
                run(weights, Watchers { observer, hook, guard: Some(guard), cancel })
            })
        })
    }

    /// Takes inputs by name, in any order, and returns all the outputs in the model's order.
    pub fn run(&self, inputs: &[(&str, TensorView<'_>)]) -> Result<Vec<Tensor>> {
        self.run_with(inputs, RunOptions::new())
    }

    /// As [`run`](Self::run), with options.
    pub fn run_with(
        &self,
        inputs: &[(&str, TensorView<'_>)],
        options: RunOptions<'_>,
    ) -> Result<Vec<Tensor>> {
        let inputs =
            Vec::from_iter(inputs.iter().map(|&(name, input)| (name, DatumView::Tensor(input))));
        let (wanted, infos) = (self.wanted(&options)?, self.model.outputs());
        let tensor = |(output, index): (Datum, usize)| {
            output
                .into_tensor()
                .context(|| format!("output {:?} needs `run_data`", infos[index].name))
        };
        self.run_data(&inputs, options)?.into_iter().zip(wanted).map(tensor).collect()
    }

    /// As [`run_with`](Self::run_with), for models that take or give sequences, maps or optionals
    /// too. An optional input that is left out holds nothing.
    pub fn run_data(
        &self,
        inputs: &[(&str, DatumView<'_>)],
        options: RunOptions<'_>,
    ) -> Result<Vec<Datum>> {
        let (inputs, wanted) = (self.in_order(inputs)?, self.wanted(&options)?);
        let shapes =
            inputs.iter().map(|input| input.as_tensor().map_or(&[][..], |input| input.shape()));
        let untied = self.ties.detour(&self.model, &Vec::from_iter(shapes))?;
        let actual = untied.as_deref().unwrap_or(self);
        let run = &mut |watchers: Watchers| actual.compute(&inputs, watchers);
        let outputs = dumped(&options.dumps, [self, actual], &inputs, options.watchers, run)?;
        Ok(wanted.into_iter().map(|index| outputs[index].clone()).collect())
    }

    pub(crate) fn compute(&self, inputs: &[DatumView], watchers: Watchers) -> Result<Vec<Datum>> {
        self.checked(watchers, |weights, watchers| self.compute_on(weights, inputs, watchers))
    }

    pub(crate) fn compute_on(
        &self,
        weights: &[u8],
        inputs: &[DatumView],
        watchers: Watchers,
    ) -> Result<Vec<Datum>> {
        if self.model.obstacle_to_planning().is_some() {
            return contain(|| self.stepwise.run(self.model.planner(), weights, inputs, watchers));
        }
        let inputs = inputs.iter().zip(self.model.inputs());
        let inputs = inputs
            .map(|(input, info)| input.as_tensor().context(|| format!("input {:?}", info.name)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let plan = self.model.plan(&Vec::from_iter(inputs.iter().map(TensorView::shape)))?;
        let outputs = self.model.outputs().iter().enumerate();
        let outputs =
            outputs.map(|(index, info)| Tensor::zeros(info.dtype, plan.output_shape(index)));
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        let mut buffers = Vec::from_iter(outputs.iter_mut().map(Tensor::bytes_mut));
        self.work.lend(plan.work_size(), |work| {
            self.execute_on(
                Memory { inputs: &inputs, outputs: &mut buffers, weights, work },
                watchers,
            )
        })?;
        Ok(outputs.into_iter().map(Datum::from).collect())
    }

    /// Runs in the caller's memory, and allocates nothing if the shapes have a plan already.
    ///
    /// Inputs and outputs are in the model's order. `work` starts on a multiple of
    /// [`ALIGNMENT`](crate::ALIGNMENT), and each output on a multiple of its element's size.
    /// [`Model::plan`] gives their sizes; what they hold beforehand does not matter.
    pub fn run_in(
        &self,
        inputs: &[TensorView<'_>],
        outputs: &mut [&mut [u8]],
        work: &mut [u8],
        observer: Option<&mut dyn Observer>,
    ) -> Result<()> {
        let observer = observer.map(|observer| observer as &mut dyn Observer);
        self.execute(inputs, outputs, work, Watchers { observer, ..Watchers::default() })
    }

    /// As [`run_in`](Self::run_in), with options. A dump has memory of its own, and a choice of
    /// outputs is refused.
    pub fn run_in_with(
        &self,
        inputs: &[TensorView<'_>],
        outputs: &mut [&mut [u8]],
        work: &mut [u8],
        options: RunOptions<'_>,
    ) -> Result<()> {
        ensure!(options.outputs.is_none(), InvalidInput, "a run in your memory gives every output");
        let dumped_inputs = inputs.iter().filter(|_| !options.dumps.is_empty());
        let dumped_inputs = Vec::from_iter(dumped_inputs.map(|&input| DatumView::Tensor(input)));
        let run = &mut |watchers: Watchers| self.execute(inputs, outputs, work, watchers);
        dumped(&options.dumps, [self; 2], &dumped_inputs, options.watchers, run)
    }

    fn execute(
        &self,
        inputs: &[TensorView],
        outputs: &mut [&mut [u8]],
        work: &mut [u8],
        watchers: Watchers,
    ) -> Result<()> {
        self.checked(watchers, |weights, watchers| {
            self.execute_on(Memory { inputs, outputs, weights, work }, watchers)
        })
    }

    fn execute_on(&self, memory: Memory, watchers: Watchers) -> Result<()> {
        let planner = self.model.planner();
        contain(|| {
            let plan = planner.plan(memory.inputs.iter().map(TensorView::shape))?;
            execute(planner, &plan, memory, watchers)
        })
    }

    fn wanted(&self, options: &RunOptions) -> Result<Vec<usize>> {
        let infos = self.model.outputs();
        match options.outputs {
            Some(names) => names.iter().map(|name| position("output", infos, name)).collect(),
            None => Ok((0..infos.len()).collect()),
        }
    }

    pub(crate) fn in_order<'a>(
        &self,
        named: &[(&str, DatumView<'a>)],
    ) -> Result<Vec<DatumView<'a>>> {
        let infos = self.model.inputs();
        let mut inputs = vec![None; infos.len()];
        for &(name, input) in named {
            let earlier = inputs[position("input", infos, name)?].replace(input);
            ensure!(earlier.is_none(), InvalidInput, "input {name:?} is given twice");
        }
        let present = |(input, info): (Option<_>, &TensorInfo)| {
            let optional =
                matches!(info.container, Container::OptionalTensor | Container::OptionalSequence);
            input
                .or(optional.then_some(DatumView::Datum(&Datum::None)))
                .ok_or_else(|| error!(InvalidInput, "input {:?} is missing", info.name))
        };
        inputs.into_iter().zip(infos).map(present).collect()
    }
}

fn position(role: &str, infos: &[TensorInfo], name: &str) -> Result<usize> {
    infos.iter().position(|info| info.name == name).ok_or_else(|| {
        let names = Vec::from_iter(infos.iter().map(|info| &info.name));
        error!(InvalidInput, "the model has no {role} {name:?}; its {role}s are {names:?}")
    })
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("model", &self.model).finish_non_exhaustive()
    }
}

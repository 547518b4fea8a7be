//! A compiled model whose weights are still in their file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use despina_compiler::{self as compiler, FusedGraph, ModelFile, Opened, Retained, SourceGraph};
use despina_dump::Script;
use despina_integrity::inject::{Campaign, Report};
use despina_integrity::{Check, Checker, Journal};
use despina_ops::Host;
use despina_runtime::{Guard, Planner, Watchers, load_weights, weight_memory};
use despina_tensor::shape::List;
use despina_tensor::{
    Context, DatumView, Error, ErrorKind, Result, Tensor, contain, ensure, error,
};

use crate::session::Weights;
use crate::{
    Axis, AxisRange, Format, Gears, Metadata, Options, Precision, Session, Survey, TensorInfo,
};

/// A checked and compiled `.onnx` or `.om` model. Opening one reads none of its large weights, and
/// cloning one is cheap.
#[derive(Clone)]
pub struct Model {
    compiled: Arc<Compiled>,
    _retained: Retained,
}

struct Compiled {
    source: SourceGraph,
    file: ModelFile,
    planner: Planner<Host>,
    options: Options,
    check: Check,
    journal: Arc<Journal>,
    /// That of its file, if it has one.
    stem: Option<String>,
}

impl Model {
    /// Opens a file, whose format is told by its content. External data is sought beside it.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let stem = path.as_ref().file_stem().map(|stem| stem.to_string_lossy().into());
        Self::compile(options, stem, || compiler::open(path.as_ref(), &options.settings))
    }

    /// Reads a model from memory, which the model keeps and its sessions do not.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static, options: &Options) -> Result<Self> {
        Self::compile(options, None, || {
            compiler::parse(Bytes::from_owner(bytes), &options.settings)
        })
    }

    /// Says what a model needs and Despina lacks, where [`open`](Self::open) would only fail.
    pub fn survey(path: impl AsRef<Path>, options: &Options) -> Result<Survey> {
        contain(|| compiler::survey(path.as_ref(), &options.settings))
    }

    /// The same model, with a size of its own for every open axis of its inputs.
    pub(crate) fn untied(&self) -> Result<Self> {
        ensure!(
            !self.compiled.file.is_compiled(),
            Unsupported,
            "an .om file has its axes built in"
        );
        self.read_again(|options| options.settings.untied = true)
    }

    /// The same model from its source, which keeps all its constants and shares nothing with this.
    pub(crate) fn reopened(&self, may_fuse: bool) -> Result<Self> {
        self.read_again(|options| {
            *options = options.clone().check(Check::Off).fusion(may_fuse && self.is_fused())
        })
    }

    fn read_again(&self, change: impl FnOnce(&mut Options)) -> Result<Self> {
        let Host { threads, arithmetic, .. } = self.planner().target;
        let Compiled { file, options, stem, .. } = &*self.compiled;
        let options = options.clone().threads(threads).check(self.check()).progress(|_, _| {});
        let mut options = options.winograd(arithmetic.winograd).strassen(arithmetic.strassen);
        options.journal = Some(self.compiled.journal.clone());
        change(&mut options);
        Self::compile(&options, stem.clone(), || file.read_again(&options.settings))
    }

    pub(crate) fn is_fused(&self) -> bool {
        !self.compiled.options.unfused
    }

    pub(crate) fn script(&self) -> Script {
        Script::new(&self.compiled.source, &self.planner().program)
    }

    /// What a dump calls it: its file's stem, or else its graph's name.
    #[doc(hidden)]
    pub fn name(&self) -> &str {
        self.compiled.stem.as_ref().unwrap_or(&self.metadata().graph_name)
    }

    /// Reads a constant from the model's source.
    #[doc(hidden)]
    pub fn constant(&self, name: &str) -> Result<Tensor> {
        let stored = self.compiled.source.constants.iter().map(|(name, constant)| (name, constant));
        let derived = self.planner().program.weights.iter().map(|one| (&one.name, &one.constant));
        let found = stored.chain(derived).find(|(own, _)| *own == name);
        let (_, constant) =
            found.ok_or_else(|| error!(InvalidInput, "there is no such constant"))?;
        Arc::try_unwrap(contain(|| constant.tensor())?).or_else(|shared| shared.view().to_tensor())
    }

    pub(crate) fn is_untied(&self) -> bool {
        self.compiled.options.settings.untied
    }

    fn compile(
        options: &Options,
        stem: Option<String>,
        read: impl FnOnce() -> Result<Opened>,
    ) -> Result<Self> {
        contain(|| {
            let (mut machine, (mut source, retained, file)) = (options.machine()?, read()?);
            source.bf16 = options.precision.map_or(source.bf16, |asked| asked == Precision::Bf16);
            machine.host.arithmetic.bf16 = source.bf16;
            let fused = if options.unfused {
                FusedGraph::unfused(&source)
            } else if options.skip_padding {
                FusedGraph::skipping_padding(&source)
            } else {
                FusedGraph::new(&source)
            };
            let mut planner = Planner::new(&fused, machine.host, machine.memory_limit);
            planner.program.contract = source.contract.clone();
            let model = Self {
                compiled: Arc::new(Compiled {
                    source,
                    file,
                    planner,
                    options: options.clone(),
                    check: options.level()?,
                    journal: options.journal.clone().unwrap_or_default(),
                    stem,
                }),
                _retained: retained,
            };
            model.check_gears()?;
            Ok(model)
        })
    }

    fn check_gears(&self) -> Result<()> {
        // A gear that is too large for this machine leaves the others usable.
        let fatal = |error: &Error| error.kind() != ErrorKind::OutOfMemory;
        self.gear_plans().filter_map(Result::err).find(fatal).map_or(Ok(()), Err)?;

        // Where there are no plans, reading the source with a gear's shapes checks what can be.
        let Compiled { file, options, .. } = &*self.compiled;
        let is_new = options.settings.interface.gears.is_some();
        let unplanned = self.gears().filter(|_| is_new && self.obstacle_to_planning().is_some());
        let Some(gears) = unplanned else { return Ok(()) };
        (0..gears.values().len()).try_for_each(|gear| {
            let mut settings = options.settings.clone();
            let names = self.inputs().iter().map(|input| input.name.clone());
            settings
                .shapes
                .by_input
                .extend(names.zip(gears.shapes(gear).into_iter().map(Vec::from)));
            file.read_again(&settings).map(drop).context(|| name_of_gear(gears, gear))
        })
    }

    /// Nothing, unless the model has gears and can be planned.
    fn gear_plans(&self) -> impl Iterator<Item = Result<Plan>> {
        let gears = self.gears().filter(|_| self.obstacle_to_planning().is_none());
        gears.into_iter().flat_map(move |gears| {
            (0..gears.values().len()).map(move |gear| {
                self.plan(&gears.shapes(gear)).context(|| name_of_gear(gears, gear))
            })
        })
    }

    pub(crate) fn planner(&self) -> &Planner<Host> {
        &self.compiled.planner
    }

    /// The inputs, in the model's order.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.compiled.source.inputs
    }

    /// The outputs, in the model's order.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.compiled.source.outputs
    }

    /// The only sets of input shapes that the model takes, if it was compiled with gears. Each has
    /// its plan from the start, and all share the weights.
    pub fn gears(&self) -> Option<&Gears> {
        self.compiled.source.contract.gears.as_ref()
    }

    /// The sizes that each axis of an input may have, if it was compiled with a range.
    pub fn input_range(&self, index: usize) -> Option<&[AxisRange]> {
        self.compiled.source.contract.inputs.get(index)?.range.as_deref()
    }

    /// What the axes of an input mean, as far as that was said when it was compiled.
    pub fn input_format(&self, index: usize) -> Format {
        self.compiled.source.contract.inputs.get(index).map_or(Format::Nd, |terms| terms.format)
    }

    /// What the model's author recorded in it.
    pub fn metadata(&self) -> &Metadata {
        &self.compiled.source.metadata
    }

    /// How many nodes of each operator remain once constants are folded.
    pub fn operators(&self) -> BTreeMap<String, usize> {
        self.compiled.source.operators()
    }

    /// The instruction set that the kernels use, such as `avx512`. `DESPINA_ISA` chooses another.
    pub fn isa(&self) -> &'static str {
        self.planner().target.isa.name()
    }

    /// The most threads that one run uses.
    pub fn threads(&self) -> usize {
        self.planner().target.threads
    }

    /// The type in which products are computed.
    pub fn precision(&self) -> Precision {
        if self.compiled.source.bf16 { Precision::Bf16 } else { Precision::F32 }
    }

    /// How closely its runs are checked.
    pub fn check(&self) -> Check {
        self.compiled.check
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.compiled.journal
    }

    /// Runs a campaign of faults, on weights of its own.
    #[doc(hidden)]
    pub fn inject(
        &self,
        campaign: &Campaign,
        inputs: &[(&str, DatumView)],
        progress: &dyn Fn(u64),
    ) -> Result<Report> {
        let session = Session::new(self.clone(), Weights::Plain(Box::new(Vec::new())));
        let inputs = session.in_order(inputs)?;
        let run = |weights: &[u8], guard: &mut dyn Guard| {
            session.compute_on(
                weights,
                &inputs,
                Watchers { guard: Some(guard), ..Watchers::default() },
            )
        };
        contain(|| campaign.run(self.planner(), &run, progress))
    }

    /// What to tell the user if the precision is bf16 and the instruction set has none for it.
    pub fn precision_warning(&self) -> Option<String> {
        let Host { isa, arithmetic, .. } = self.planner().target;
        (arithmetic.bf16 && !isa.multiplies_bf16()).then(|| {
            format!(
                "precision bf16 will be no faster than f32 on this CPU: it needs AVX-512 BF16, and \
                 the {} kernels in use have no such instructions",
                isa.name()
            )
        })
    }

    /// Measures the most `f32` operations per second that this machine can do with the model's
    /// instruction set and threads. It takes a few hundredths of a second.
    pub fn measure_peak(&self) -> f64 {
        despina_kernels::measure_peak(self.planner().target.isa, self.threads())
    }

    /// See [`Options::memory_limit`].
    pub fn memory_limit(&self) -> usize {
        self.planner().memory_limit
    }

    /// Why the model cannot be sized before it runs, if it cannot: the first input or node with
    /// strings, containers, branches, loops, or shapes that depend on data. Such a model has no
    /// [`plan`](Self::plan), and runs in memory that grows as needed.
    pub fn obstacle_to_planning(&self) -> Option<&str> {
        self.planner().program.obstacle_to_planning.as_deref()
    }

    /// The exact bytes of weight memory, for this release and instruction set.
    pub fn weight_size(&self) -> usize {
        self.planner().program.weight_size
    }

    /// The exact bytes of work memory, for this release, instruction set and thread count. With gears
    /// it is the largest need of any. With a range or an open axis there is no one answer: ask
    /// [`plan`](Self::plan) instead.
    pub fn work_size(&self) -> Result<usize> {
        let needs = self.gear_plans().map(|plan| Ok(plan?.work_size()));
        if let Some(largest) = needs.collect::<Result<Vec<_>>>()?.into_iter().max() {
            return Ok(largest);
        }
        let sizes = |(index, TensorInfo { name, shape, .. }): (usize, &TensorInfo)| {
            let size = |axis: &Axis| if let Axis::Fixed(size) = axis { Some(*size) } else { None };
            let open = || {
                let shape = match self.input_range(index) {
                    Some(range) => format!("shape range {}", List(range)),
                    None => format!("open shape {}", List(shape)),
                };
                error!(InvalidInput, "the work size depends on the {shape} of input {name:?}")
            };
            shape.iter().map(size).collect::<Option<Vec<_>>>().ok_or_else(open)
        };
        let shapes = match self.obstacle_to_planning() {
            // The plan fails, and says why.
            Some(_) => Vec::new(),
            None => self.inputs().iter().enumerate().map(sizes).collect::<Result<Vec<_>>>()?,
        };
        Ok(self.plan(&Vec::from_iter(shapes.iter().map(Vec::as_slice)))?.work_size())
    }

    /// Plans a run on inputs of these shapes, in the order of [`inputs`](Self::inputs). The model
    /// and its sessions remember the plans of all gears, or else of the last 64 sets of shapes.
    pub fn plan(&self, shapes: &[&[usize]]) -> Result<Plan> {
        let plan = contain(|| self.planner().plan(shapes.iter().copied()))?;
        Ok(Plan { plan, compiled: self.compiled.clone() })
    }

    /// Writes an `.om` file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let Compiled { source, options, .. } = &*self.compiled;
        contain(|| source.save(path.as_ref(), &|done, total| options.report(done, total)))
    }

    /// Reads and packs the weights into memory of the session's own.
    pub fn load(&self) -> Result<Session> {
        let (needed, limit) = (self.weight_size(), self.memory_limit());
        ensure!(
            needed <= limit,
            OutOfMemory,
            "the weights need {needed} bytes, and the memory limit is {limit}"
        );
        self.load_in(weight_memory(&self.planner().program)?)
    }

    /// Reads and packs the weights into `weights`, which must have
    /// [`weight_size`](Self::weight_size) bytes and start on a multiple of
    /// [`ALIGNMENT`](crate::ALIGNMENT).
    pub fn load_in(
        &self,
        weights: impl AsRef<[u8]> + AsMut<[u8]> + Send + Sync + 'static,
    ) -> Result<Session> {
        // Boxed first: an array would otherwise move, and lose the alignment that was checked.
        let mut weights = Box::new(weights);
        let Compiled { planner, options, .. } = &*self.compiled;
        contain(|| {
            load_weights(planner, (*weights).as_mut(), &|done, total| options.report(done, total))
        })?;
        if self.check() == Check::Off {
            let model = Self { compiled: self.compiled.clone(), _retained: Retained::default() };
            return Ok(Session::new(model, Weights::Plain(weights)));
        }
        let journal = self.compiled.journal.clone();
        let checker = contain(|| Checker::new(planner, self.check(), weights, journal))?;
        Ok(Session::new(self.clone(), Weights::Checked(checker)))
    }
}

fn name_of_gear(gears: &Gears, gear: usize) -> String {
    format!("the {} gear {:?}", gears.kind(), gears.values()[gear])
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}

/// The sizes of a run on one set of input shapes.
#[derive(Clone)]
pub struct Plan {
    plan: Arc<compiler::Plan>,
    compiled: Arc<Compiled>,
}

impl Plan {
    /// The exact bytes of work memory.
    pub fn work_size(&self) -> usize {
        self.plan.work_size
    }

    /// The floating-point or integer operations of one run's matrix products and convolutions.
    pub fn flops(&self) -> u64 {
        self.plan.steps.iter().flatten().map(|step| step.kernel.flops).fold(0, u64::saturating_add)
    }

    /// The shape of an output. It panics if the model has no output of that index.
    pub fn output_shape(&self, index: usize) -> &[usize] {
        &self.output(index).shape
    }

    /// The bytes of an output. It panics if the model has no output of that index.
    pub fn output_size(&self, index: usize) -> usize {
        self.output(index).range.len()
    }

    fn output(&self, index: usize) -> &compiler::PlannedTensor {
        &self.plan.tensors[self.compiled.planner.program.outputs[index]]
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("work_size", &self.work_size()).finish_non_exhaustive()
    }
}

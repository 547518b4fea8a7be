//! Running a model on data sets.

use std::sync::Arc;

use despina::{Buffer, DumpLabel, Outcome, Plan, RunOptions, TensorInfo, TensorView};
use despina_device::memory::{self, Place};
use despina_device::{Fault, Job, Region};
use despina_tensor::shape::byte_size;
use despina_tensor::{Context as _, ensure};

use super::dataset::{Contents, DataBuffer, Dataset, Span};
use super::failed_node::FailedNode;
use super::load::{Loaded, Work};
use crate::boundary::export;
use crate::dump::{self, Dumps};
use crate::failure::{Code, Coded, Result, failure, require};
use crate::handle::Handle;
use crate::log;
use crate::runtime::{Context, LaunchStream, exception, machine};
use crate::tensor_description::TensorDescription;
use crate::types::{Tag, signed};

/// What the data sets said when the run was asked for.
struct Run {
    model: Arc<Loaded>,
    device: usize,
    stream: u32,
    dumps: Dumps,
    shapes: Vec<Vec<usize>>,
    /// `None` if only the run can tell its sizes.
    plan: Option<Plan>,
    /// `None` for what has no bytes, or no memory yet.
    inputs: Vec<Option<Region>>,
    outputs: Vec<Option<Region>>,
    output_buffers: Vec<Handle<DataBuffer>>,
    output_set: Handle<Dataset>,
}

fn buffers(
    role: &str,
    set: &Contents,
    expected: usize,
    code: Code,
) -> Result<Vec<Handle<DataBuffer>>> {
    let found = set.members.len();
    if found != expected {
        let message =
            format!("the model has {expected} {role}s, and the data set has {found} buffers");
        return Err(crate::failure::Failure { code, message });
    }
    let members = set.members.iter().enumerate();
    members
        .map(|(index, member)| {
            Handle::find(member.buffer, format_args!("the buffer of {role} {index}"))
        })
        .collect()
}

fn input_shapes(model: &Loaded, set: &Contents) -> Result<Vec<Vec<usize>>> {
    if model.signature.gears.is_some() {
        return set.gear.clone().filter(|gear| gear.len() + 1 == set.members.len()).ok_or_else(
            || {
                failure!(
                    GeShapeInvalid,
                    "no gear is chosen for this data set; call aclmdlSetDynamicBatchSize, \
                 aclmdlSetDynamicHWSize or aclmdlSetInputDynamicDims"
                )
            },
        );
    }
    let ports = model.signature.inputs.iter().zip(&set.members);
    // Programs label descriptions carelessly, so only their dims count.
    let shapes = ports.map(|(port, member)| match &member.description {
        Some(description) => description.0.shape(),
        None => port.shape().ok_or_else(|| {
            let name = &port.name;
            failure!(
                GeShapeInvalid,
                "input {name:?} has an open shape; give it with aclmdlSetDatasetTensorDesc"
            )
        }),
    });
    shapes.collect()
}

/// The first `needed` bytes of a buffer.
fn bind(
    role: &str,
    info: &TensorInfo,
    span: Span,
    needed: usize,
) -> despina::Result<Option<Region>> {
    let bind = || {
        let (size, element) = (span.size, info.dtype.size());
        ensure!(
            size >= needed,
            InvalidInput,
            "its buffer has {size} bytes, and {needed} are needed"
        );
        ensure!(
            span.address.is_multiple_of(element),
            InvalidInput,
            "its buffer must start on a multiple of {element} bytes"
        );
        (needed > 0).then(|| memory::device(span.address, needed)).transpose()
    };
    bind().context(|| format!("{role} {:?}", info.name))
}

/// A program that cannot know an output's size leaves its buffer null, and frees what we allocate.
fn provide(buffer: &DataBuffer, size: usize, device: usize) -> despina::Result<Span> {
    let mut span = buffer.lock();
    if span.address == 0 && span.size == 0 {
        let capacity = machine().map_or(0, |machine| machine.capacity);
        *span = Span {
            address: memory::allocate(Place::Device(device), size, capacity)?.address(),
            size,
        };
    }
    Ok(*span)
}

impl Run {
    fn new(
        model: Arc<Loaded>,
        input_set: &Dataset,
        output_set: Handle<Dataset>,
        stream: u32,
    ) -> Result<Self> {
        let (device, compiled, signature) =
            (Context::current()?.device, model.session.model(), &model.signature);
        let (input_buffers, shapes) = {
            let set = input_set.lock();
            (
                buffers("input", &set, signature.inputs.len(), Code::ModelInputNotMatch)?,
                input_shapes(&model, &set)?,
            )
        };
        let output_buffers = buffers(
            "output",
            &output_set.lock(),
            signature.outputs.len(),
            Code::ModelOutputNotMatch,
        )?;
        let plan = compiled
            .obstacle_to_planning()
            .is_none()
            .then(|| compiled.plan(&Vec::from_iter(shapes.iter().map(Vec::as_slice))));
        let plan = plan.transpose().coded(Code::GeShapeInvalid)?;

        let inputs = compiled.inputs().iter().zip(&shapes).zip(&input_buffers);
        let inputs = inputs.map(|((info, shape), buffer)| {
            bind("input", info, *buffer.lock(), byte_size(info.dtype, shape)?)
        });
        let inputs = inputs.collect::<despina::Result<_>>().coded(Code::ModelInputNotMatch)?;
        let outputs = compiled.outputs().iter().zip(&output_buffers).enumerate().map(
            |(index, (info, buffer))| {
                let Some(needed) = plan.as_ref().map(|plan| plan.output_size(index)) else {
                    let span = *buffer.lock();
                    return bind("output", info, span, span.size);
                };
                bind("output", info, provide(buffer, needed, device)?, needed)
            },
        );
        let outputs = outputs.collect::<despina::Result<_>>().coded(Code::ModelOutputNotMatch)?;
        let dumps = Dumps::of(dump::Work::Model(model.cycle));
        let run = Self {
            model,
            device,
            stream,
            dumps,
            shapes,
            plan,
            inputs,
            outputs,
            output_buffers,
            output_set,
        };
        run.check_memory()?;
        Ok(run)
    }

    fn regions(&self) -> impl Iterator<Item = &Region> {
        let supplied = self.model.supplied().map(|(_, region)| region);
        self.inputs.iter().chain(&self.outputs).flatten().chain(supplied)
    }

    /// What a run writes overlaps nothing else that it uses.
    fn check_memory(&self) -> Result {
        let compiled = self.model.session.model();
        for (role, region) in self.model.supplied() {
            region.expect_live().context(|| role)?;
            for (info, input) in compiled.inputs().iter().zip(&self.inputs) {
                let overlaps = input.as_ref().is_some_and(|input| input.overlaps(region));
                require!(!overlaps, ModelInputNotMatch, "input {:?} overlaps {role}", info.name);
            }
        }
        for (info, output) in compiled.outputs().iter().zip(&self.outputs) {
            let Some(output) = output else { continue };
            require!(
                self.regions().filter(|region| region.overlaps(output)).count() == 1,
                ModelOutputNotMatch,
                "output {:?} overlaps an input, another output or the model's memory",
                info.name
            );
        }
        Ok(())
    }

    fn compute(&self, options: RunOptions) -> despina::Result<()> {
        self.model.weights.iter().try_for_each(|weights| weights.expect_intact())?;
        let infos = self.model.session.model().inputs();
        let inputs =
            infos.iter().zip(&self.shapes).zip(&self.inputs).map(|((info, shape), region)| {
                // SAFETY: the run writes nothing that overlaps it, and the program must not either.
                let bytes = region.as_ref().map_or(&[][..], |region| unsafe { region.bytes() });
                TensorView::from_bytes(info.dtype, shape, bytes)
            });
        let inputs = inputs.collect::<despina::Result<Vec<_>>>()?;
        match &self.plan {
            Some(plan) => self.compute_in_place(plan, &inputs, options),
            None => self.compute_and_copy(&inputs, options),
        }
    }

    fn compute_in_place(
        &self,
        plan: &Plan,
        inputs: &[TensorView],
        options: RunOptions,
    ) -> despina::Result<()> {
        let outputs = self.outputs.iter().map(|region| {
            // SAFETY: `check_memory` has ruled out overlaps, and the program must leave it alone.
            region.as_ref().map_or(&mut [][..], |region| unsafe { region.bytes_mut() })
        });
        let mut outputs = Vec::from_iter(outputs);
        let run =
            |work: &mut [u8]| self.model.session.run_in_with(inputs, &mut outputs, work, options);
        match &self.model.work {
            Work::Supplied(work) => {
                let _turn = work.take_turn();
                // SAFETY: other runs wait for their turn, and the program has handed it over.
                run(unsafe { work.bytes_mut() })?;
            }
            Work::Own(work) => {
                let mut work = work.lock();
                if work.len() < plan.work_size() {
                    *work = Buffer::zeroed(plan.work_size())?;
                }
                run(&mut work)?;
            }
        }
        (0..self.outputs.len()).for_each(|index| self.describe(index, plan.output_shape(index)));
        Ok(())
    }

    fn compute_and_copy(&self, inputs: &[TensorView], options: RunOptions) -> despina::Result<()> {
        let session = &self.model.session;
        let names = session.model().inputs().iter().map(|info| info.name.as_str());
        let results =
            session.run_with(&Vec::from_iter(names.zip(inputs.iter().copied())), options)?;
        for (index, (result, info)) in results.iter().zip(session.model().outputs()).enumerate() {
            let needed = result.bytes().len();
            let span = match &self.outputs[index] {
                Some(region) => Span { address: region.address(), size: region.len() },
                None => provide(&self.output_buffers[index], needed, self.device)?,
            };
            if let Some(region) = bind("output", info, span, needed)? {
                // SAFETY: the program must leave an output alone until the run has ended.
                unsafe { region.bytes_mut() }.copy_from_slice(result.bytes());
            }
            self.describe(index, result.shape());
        }
        Ok(())
    }

    fn describe(&self, index: usize, shape: &[usize]) {
        let description = TensorDescription::new(
            self.model.signature.outputs[index].dtype,
            Tag::ND,
            signed(shape),
        );
        self.output_set.lock().describe(index, description).expect("data sets only grow");
    }
}

impl Job for Run {
    fn run(&self, _: &[Region]) -> despina::Result<()> {
        let (model, model_id) = (self.model.session.model().name(), self.model.id.into());
        let label = DumpLabel { model, model_id, device: self.device as u32, stream: self.stream };
        let (dumps, mut failed_node) =
            (self.dumps.0.iter(), exception::has_handler().then(FailedNode::new));
        let options = dumps.fold(RunOptions::new(), |options, dump| options.dump_as(dump, label));
        let result = match &mut failed_node {
            Some(observer) => self.compute(options.observer(observer)),
            None => self.compute(options),
        };
        for incident in self.model.session.take_incidents() {
            let write =
                if incident.outcome == Outcome::FalseAlarm { log::warning } else { log::always };
            write(format!("model {model_id} ({model:?}): {incident}"));
        }
        result
    }
}

export! {
    fn aclmdlExecute(modelId: Arc<Loaded>, input: Handle<Dataset>, output: Handle<Dataset>) {
        let run = Run::new(modelId, &input, output, 0)?;
        let Err(error) = run.run(&[]) else { return Ok(()) };
        // It runs on the caller's thread, and is no task of any stream.
        let fault = Fault { call: "aclmdlExecute", device: run.device, stream: 0, task: 0, error };
        exception::raise(&fault);
        Err(fault.error).coded(Code::RtModelExecute)
    }

    fn aclmdlExecuteAsync(
        modelId: Arc<Loaded>, input: Handle<Dataset>, output: Handle<Dataset>, stream: LaunchStream,
    ) {
        let run = Arc::new(Run::new(modelId, &input, output, stream.id())?);
        stream.launch("aclmdlExecuteAsync", run.clone(), run.regions().cloned())?;
        run.dumps.await_launch(&stream);
        Ok(())
    }
}

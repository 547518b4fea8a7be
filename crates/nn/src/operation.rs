//! A planned operator, and its run. The run allocates only to report an error.

use std::mem::take;

use arrayvec::ArrayVec;
use despina_compiler::{Location, Plan, Sketch};
use despina_kernels::Arithmetic;
use despina_kernels::{Cpu, Team};
use despina_ops::{Host, MAX_OUTPUTS, elements};
use despina_runtime::{Planner, Watchers, execute, load_weights, weight_memory};
use despina_tensor::{ALIGNMENT, Buffer, Result, TensorView, ensure};

use crate::graph::{Argument, Declared, Delivery, Review, Written};
use crate::{Graph, MAX_TENSORS, View};

/// The caller's tensors, by the numbers that the [`Graph`] gave them. They may overlap.
pub trait Memory {
    /// That of the first element.
    fn address(&self, tensor: usize) -> usize;

    /// The [extent](View::extent) of each tensor. It may panic if one that is to be written
    /// overlaps another of either list.
    fn lend<'a>(
        &'a mut self,
        read: &'a [usize],
        written: &'a [usize],
    ) -> (impl Iterator<Item = &'a [u8]>, impl Iterator<Item = &'a mut [u8]>);
}

pub struct Operation {
    planner: Planner<Host>,
    plan: Plan,
    constants: Buffer,
    tensors: Vec<Argument>,
    /// The tensor behind each input of the plan.
    inputs: Vec<usize>,
    /// Those of the inputs that a kernel reads. One that is only overwritten is not among them.
    read: Vec<usize>,
    results: Vec<Written>,
    review: Option<Review>,
}

impl Operation {
    /// Plans the graph that `build` writes. It reads no tensor, and needs no address.
    pub fn new(host: Host, build: impl FnOnce(&Graph) -> Result<()>) -> Result<Self> {
        let mut sketch = Sketch::default();
        let graph = Graph::new(sketch.builder());
        build(&graph).map_err(|error| graph.explain(error))?;
        let declared = graph.finish();
        // Whoever calls one operator expects PyTorch's rounding, and no model's shortcuts.
        Self::plan(Host { arithmetic: Arithmetic::PLAIN, ..host }, sketch, declared)
    }

    fn plan(host: Host, sketch: Sketch, declared: Declared) -> Result<Self> {
        let Declared { tensors, inputs, results, review } = declared;
        let values = results.iter().map(|result| result.value);
        let fused = sketch.finish(values.chain(review.iter().map(|review| review.value)));
        let mut planner = Planner::new(&fused, host, usize::MAX);
        // There is no model whose nodes an error could name.
        planner.program.steps.iter_mut().for_each(|step| step.origins.clear());
        let program = &planner.program;
        let shapes =
            Vec::from_iter(program.inputs.iter().map(|&id| program.slots[id].fact.sizes()));
        let shapes = Vec::from_iter(shapes.iter().map(Vec::as_slice));
        let plan = program.plan(&host, &shapes, usize::MAX)?;
        let mut constants = weight_memory(program)?;
        // This also starts the pool's threads, which a run would otherwise have to.
        load_weights(&planner, &mut constants, &|_, _| {})?;

        let running = program.steps.iter().zip(&plan.steps).filter(|(_, kernel)| kernel.is_some());
        let slots = running.flat_map(|(step, _)| step.inputs.iter().flatten());
        let mut read =
            Vec::from_iter(slots.filter_map(|&slot| match plan.tensors[slot].location {
                Location::Input(index) => Some(inputs[index]),
                _ => None,
            }));
        read.sort_unstable();
        read.dedup();
        Ok(Self { planner, plan, constants, tensors, inputs, read, results, review })
    }

    /// The name and the view of each tensor.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = (&str, &View)> + Clone {
        self.tensors.iter().map(|tensor| (&*tensor.name, &tensor.view))
    }

    /// The bytes of workspace, at any alignment, that a run needs for tensors at these addresses.
    /// An address of zero is one that will be aligned, and will overlap nothing.
    pub fn workspace_size(&self, address: impl Fn(usize) -> usize) -> usize {
        let misaligned = self.read.iter().filter(|&&tensor| !self.is_aligned(tensor, &address));
        let staged = self.results.iter().filter(|result| !self.is_direct(result, &address));
        let copies = (misaligned.map(|&tensor| self.view(tensor).extent()))
            .chain(staged.map(|result| result.size))
            .chain(self.review.iter().map(|review| review.size))
            .map(|size| size.next_multiple_of(ALIGNMENT));
        match copies.fold(self.plan.work_size, usize::saturating_add) {
            0 => 0,
            size => size.saturating_add(ALIGNMENT),
        }
    }

    /// If it fails, the outputs may hold anything.
    pub fn run(&self, memory: &mut impl Memory, workspace: &mut [u8]) -> Result<()> {
        let address = |tensor| memory.address(tensor);
        let (needed, found) = (self.workspace_size(address), workspace.len());
        ensure!(found >= needed, InvalidInput, "the workspace has {found} bytes, not {needed}");
        let direct = self.results.iter().filter(|result| self.is_direct(result, &address));
        let direct = ArrayVec::<_, MAX_OUTPUTS>::from_iter(direct.map(|result| result.tensor));
        let mut rest = workspace;
        let slack = rest.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        rest = rest.get_mut(slack..).unwrap_or_default();

        let mut staged = ArrayVec::<_, MAX_OUTPUTS>::new();
        for result in self.results.iter().filter(|result| !direct.contains(&result.tensor)) {
            staged.push((result, carve(&mut rest, result.size)));
        }
        let mut reviewed = self.review.as_ref().map(|review| carve(&mut rest, review.size));
        {
            let (read, mut written) = memory.lend(&self.read, &direct);
            let mut buffers = staged.iter_mut();
            let outputs = self.results.iter().map(|result| match direct.contains(&result.tensor) {
                true => written.next(),
                false => buffers.next().map(|(_, buffer)| &mut **buffer),
            });
            let outputs = outputs.flatten().chain(reviewed.as_deref_mut());
            self.compute(read, &mut ArrayVec::<_, MAX_OUTPUTS>::from_iter(outputs), rest)?;
        }
        self.deliver(&staged, memory);
        self.review.as_ref().zip(reviewed).map_or(Ok(()), |(review, bytes)| (review.read)(bytes))
    }

    fn deliver(&self, staged: &[(&Written, &mut [u8])], memory: &mut impl Memory) {
        let team = Team::new(self.planner.target.threads);
        let (cpu, mut places) = (Cpu::new(self.planner.target.isa, &team), &[][..]);
        for (result, dense) in staged {
            let written = [result.tensor];
            let span = memory.lend(&[], &written).1.next().expect("one was asked for");
            match &result.delivery {
                Delivery::Dense(spread) | Delivery::Strided(spread) => {
                    spread.run(&cpu, dense, span)
                }
                Delivery::Places => places = elements::<i64>(dense),
                Delivery::Slices { each, step } => {
                    for (&place, slice) in
                        places.iter().zip(dense.chunks(dense.len() / places.len()))
                    {
                        each.run(&cpu, slice, &mut span[place as usize * step..]);
                    }
                }
            }
        }
    }

    fn compute<'a>(
        &'a self,
        read: impl Iterator<Item = &'a [u8]>,
        outputs: &mut [&mut [u8]],
        mut work: &'a mut [u8],
    ) -> Result<()> {
        let mut read = self.read.iter().zip(read).peekable();
        let mut inputs = ArrayVec::<_, MAX_TENSORS>::new();
        for (&tensor, &slot) in self.inputs.iter().zip(&self.planner.program.inputs) {
            let (dtype, shape) = (self.view(tensor).dtype(), &self.plan.tensors[slot].shape[..]);
            let (shape, bytes) = match read.next_if(|(next, _)| **next == tensor) {
                None => (&[0][..], &[][..]),
                Some((_, bytes)) if bytes.as_ptr().addr().is_multiple_of(dtype.size()) => {
                    (shape, bytes)
                }
                Some((_, bytes)) => {
                    let aligned = carve(&mut work, bytes.len());
                    aligned.copy_from_slice(bytes);
                    (shape, &*aligned)
                }
            };
            inputs.push(TensorView::from_bytes(dtype, shape, bytes)?);
        }
        let memory =
            despina_runtime::Memory { inputs: &inputs, outputs, weights: &self.constants, work };
        execute(&self.planner, &self.plan, memory, Watchers::default())
    }

    fn view(&self, tensor: usize) -> &View {
        &self.tensors[tensor].view
    }

    fn is_aligned(&self, tensor: usize, address: &impl Fn(usize) -> usize) -> bool {
        let view = self.view(tensor);
        view.extent() == 0 || address(tensor).is_multiple_of(view.dtype().size())
    }

    /// Whether kernels can write a result straight into its tensor. If not, it waits in the
    /// workspace until all the inputs have been read.
    fn is_direct(&self, result: &Written, address: &impl Fn(usize) -> usize) -> bool {
        let own = result.tensor;
        let end = |tensor| address(tensor).saturating_add(self.view(tensor).extent());
        let overlaps = |other: usize| {
            let (first, second) = (address(own), address(other));
            other == own || (first.min(second) > 0 && first.max(second) < end(own).min(end(other)))
        };
        let others = self.results.iter().map(|other| other.tensor).filter(|&other| other != own);
        matches!(result.delivery, Delivery::Dense(_))
            && self.is_aligned(own, address)
            && !self.read.iter().copied().chain(others).any(overlaps)
    }
}

/// Takes bytes off the front, and keeps the rest aligned.
fn carve<'a>(rest: &mut &'a mut [u8], size: usize) -> &'a mut [u8] {
    let (front, back) = take(rest).split_at_mut(size.next_multiple_of(ALIGNMENT));
    *rest = back;
    &mut front[..size]
}

//! Runs a program whose shapes depend on data, by planning each step when it is reached.
//!
//! A step remembers its last plan, and keeps it for as long as its inputs' shapes stay the same.
//! So a changed size costs a new plan only for the steps that it reaches.

mod arena;
mod cell;
mod control;
mod inputs;
mod step;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use despina_compiler::{Control, Program, SlotId};
use despina_kernels::{Cpu, PerProcess, Team};
use despina_ops::Host;
use despina_tensor::{Bindings, Context, DType, Datum, DatumView, Result, TensorView};

use crate::{Moment, Planner, Watchers};
use arena::Arena;
use cell::{Cell, Data, Dense, Store};
use step::Remembered;

/// Keeps what runs leave behind: one set for each run that was under way at once.
#[derive(Default)]
pub struct Stepwise(PerProcess<Mutex<Vec<Leftovers>>>);

struct Leftovers {
    arena: Arena,
    /// One for each step.
    plans: Vec<Option<Remembered>>,
}

impl Stepwise {
    /// Inputs and outputs are in the model's order.
    pub fn run(
        &self,
        Planner { target: host, program, memory_limit, .. }: &Planner<Host>,
        weights: &[u8],
        inputs: &[DatumView],
        mut watchers: Watchers,
    ) -> Result<Vec<Datum>> {
        let symbols = inputs::check(program, inputs)?;
        let idle = self.idle().pop();
        let mut leftovers = idle.unwrap_or_else(|| Leftovers {
            arena: Arena::new(*memory_limit),
            plans: program.steps.iter().map(|_| None).collect(),
        });
        let team = Team::new(host.threads);
        let run = Run {
            program,
            host: *host,
            cpu: Cpu { hook: watchers.hook, ..Cpu::new(host.isa, &team) },
            memory_limit: *memory_limit,
            weights,
            watchers: &mut watchers,
            plans: &mut leftovers.plans,
            store: Store::new(&leftovers.arena),
            cells: vec![None; program.slots.len()],
            symbols,
            key: Vec::new(),
        };
        let outputs = run.complete(inputs);
        leftovers.arena.end_run();
        self.idle().push(leftovers);
        outputs
    }

    pub fn drop_idle(&self) {
        self.idle().clear();
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Leftovers>> {
        self.0.get(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Run<'a, 'w> {
    program: &'a Program,
    host: Host,
    cpu: Cpu<'a>,
    memory_limit: usize,
    weights: &'a [u8],
    watchers: &'a mut Watchers<'w>,
    plans: &'a mut [Option<Remembered>],
    store: Store<'a>,
    /// One for each slot. Weights, and what follows from shapes alone, have none.
    cells: Vec<Option<Cell<'a>>>,
    symbols: Bindings,
    /// Room for [`Remembered`]'s key of the current step.
    key: Vec<i64>,
}

impl<'a> Run<'a, '_> {
    fn complete(mut self, inputs: &[DatumView<'a>]) -> Result<Vec<Datum>> {
        let program = self.program;
        for (&slot, &input) in program.inputs.iter().zip(inputs) {
            self.cells[slot] = Some(self.store.borrow(input)?);
        }
        self.guard_from_here(&program.inputs);
        for (slot, known) in program.slots.iter().enumerate() {
            if let (DType::String, Some(constant)) = (known.fact.dtype, known.fact.tensor()) {
                self.cells[slot] = Some(self.store.share(Datum::Tensor(constant.clone()))?);
            }
        }
        self.steps(0..program.steps.len())?;
        let output = |&slot: &SlotId| {
            let datum = self.store.datum(&self.cell(slot))?;
            if let (Some(guard), Datum::Tensor(tensor)) = (&mut self.watchers.guard, &datum)
                && tensor.dtype() != DType::String
            {
                guard.give(&self.cpu, slot, tensor.bytes());
            }
            Ok(datum)
        };
        program.outputs.iter().map(output).collect()
    }

    fn steps(&mut self, Range { start: mut index, end }: Range<usize>) -> Result<()> {
        while index < end {
            let step = &self.program.steps[index];
            self.watchers.check_cancelled()?;
            if let Some(control) = step.op.downcast::<Control>() {
                self.control(step, control).context(|| step)?;
                self.show(Moment::Idle, index, 0)?;
            } else if let Err(error) = self.compute(index).context(|| step) {
                self.show(Moment::Failed(&error), index, 0)?;
                return Err(error);
            }
            if step.op.eager().is_some() || !step.bodies.is_empty() {
                self.check_guarded(step.inputs.iter().flatten());
                self.guard_from_here(&step.outputs);
            }
            step.frees.iter().for_each(|&slot| self.cells[slot] = None);
            index = self.program.next_step(index);
        }
        Ok(())
    }

    /// Shows the guard tensors that no kernel has written.
    fn guard_from_here(&mut self, slots: &[SlotId]) {
        let Some(guard) = &mut self.watchers.guard else { return };
        for &slot in slots {
            if let Some(Cell::Tensor(dense)) = &self.cells[slot] {
                dense.view().into_iter().for_each(|tensor| guard.take(&self.cpu, slot, tensor));
            }
        }
    }

    /// Shows it tensors that something other than a kernel has read.
    fn check_guarded<'s>(&mut self, slots: impl Iterator<Item = &'s SlotId>) {
        let Some(guard) = &mut self.watchers.guard else { return };
        for &slot in slots {
            let bytes = match &self.cells[slot] {
                Some(Cell::Tensor(dense)) => dense.view().map(|tensor| tensor.bytes()),
                Some(Cell::Container(_)) => None,
                None => self.program.weight_range(slot).map(|range| &self.weights[range]),
            };
            bytes.into_iter().for_each(|bytes| guard.give(&self.cpu, slot, bytes));
        }
    }

    fn compute(&mut self, index: usize) -> Result<()> {
        match self.program.steps[index].op.eager() {
            Some(eager) => self.eager_step(index, eager),
            None => self.kernel_step(index),
        }
    }

    /// What a slot holds that has been computed, or is a weight.
    fn cell(&self, slot: SlotId) -> Cell<'a> {
        self.cells[slot].clone().unwrap_or_else(|| {
            let range = self.program.weight_range(slot).expect("a slot that is stored");
            let fact = &self.program.slots[slot].fact;
            let data = Data::Borrowed(&self.weights[range]);
            Cell::Tensor(Dense { dtype: fact.dtype, shape: fact.sizes().into(), data })
        })
    }

    fn set(&mut self, slot: SlotId, cell: Cell<'a>) -> Result<()> {
        if let Cell::Tensor(dense) = &cell {
            self.program.learn(slot, &dense.shape, &mut self.symbols)?;
        }
        self.cells[slot] = Some(cell);
        Ok(())
    }

    fn show(&mut self, moment: Moment, index: usize, flops: u64) -> Result<()> {
        if self.watchers.observer.is_none() {
            return Ok(());
        }
        let (program, step) = (self.program, &self.program.steps[index]);
        let written = if moment.has_outputs() { step.outputs.len() } else { 0 };
        let is_stored =
            |&&slot: &&SlotId| self.cells[slot].is_some() || program.weight_range(slot).is_some();
        let slots = step.inputs.iter().flatten().chain(&step.outputs[..written]).filter(is_stored);
        let cells = Vec::from_iter(slots.map(|&slot| (slot, self.cell(slot))));
        let read = |slot: SlotId| -> Option<TensorView> {
            match &cells.iter().find(|(own, _)| *own == slot)?.1 {
                Cell::Tensor(dense) => dense.view(),
                Cell::Container(_) => None,
            }
        };
        self.watchers.show(moment, (program, index, flops), &read)
    }
}

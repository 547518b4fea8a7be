//! One step that computes.

use std::rc::Rc;

use arrayvec::ArrayVec;
use despina_compiler::{Program, SingleStep, SlotId, Step};
use despina_ops::{
    Call, Eager, EagerCall, Fact, Inputs, Kernel, MAX_OUTPUTS, Operand, Operands, Value,
};
use despina_tensor::{Datum, DatumView, Result};

use super::Run;
use super::cell::{Cell, Data, Dense};
use crate::Moment;

/// A step's last plan.
pub(super) struct Remembered {
    /// All that varies of what the plan was made from.
    key: Vec<i64>,
    /// The shape of each, and its bytes.
    outputs: Vec<(Vec<usize>, usize)>,
    kernel: Option<Kernel>,
}

impl<'a> Run<'a, '_> {
    pub(super) fn kernel_step(&mut self, index: usize) -> Result<()> {
        let step = &self.program.steps[index];
        self.write_key(step);
        let plan = match self.plans[index].take() {
            Some(plan) if plan.key == self.key => plan,
            _ => self.plan(step)?,
        };
        let result = self.follow(index, &plan);
        self.plans[index] = Some(plan);
        result
    }

    fn write_key(&mut self, step: &Step) {
        self.key.clear();
        for (index, slot) in step.inputs.iter().enumerate() {
            let Some(slot) = *slot else { continue };
            if let Some(Cell::Tensor(dense)) = &self.cells[slot] {
                self.key.push(dense.shape.len() as i64);
                self.key.extend(dense.shape.iter().map(|&size| size as i64));
                if step.op.operand(index) == Operand::Planned {
                    self.key.extend(dense.bytes().chunks(8).map(|bytes| {
                        bytes.iter().fold(0, |word, &byte| word << 8 | i64::from(byte))
                    }));
                }
                continue;
            }
            let fact = &self.program.slots[slot].fact;
            let values =
                if let Some(Value::Symbolic(values)) = &fact.value { &values[..] } else { &[] };
            for dim in fact.shape.iter().chain(values).filter(|dim| dim.known().is_none()) {
                self.key.push(dim.eval(&mut self.symbols).unwrap_or(i64::MIN));
            }
        }
    }

    /// Its value is there if the step is planned from it.
    fn fact(&mut self, slot: SlotId, operand: Operand) -> Result<Fact> {
        let known = &self.program.slots[slot].fact;
        let needs_value = operand == Operand::Planned && known.value.is_none();
        if self.cells[slot].is_none() && !needs_value {
            return self.program.evaluate(slot, &mut self.symbols);
        }
        Ok(match self.cell(slot) {
            Cell::Container(_) => known.clone(),
            cell if needs_value => match self.store.datum(&cell)? {
                Datum::Tensor(tensor) => Fact::constant(tensor),
                _ => unreachable!("the cell holds a tensor"),
            },
            Cell::Tensor(_) if known.tensor().is_some() => known.clone(),
            Cell::Tensor(dense) => Fact::sized(dense.dtype, &dense.shape).within(known.container),
        })
    }

    fn with_facts<T>(&mut self, step: &Step, ask: impl FnOnce(Operands) -> Result<T>) -> Result<T> {
        let inputs = step.inputs.iter().enumerate();
        let facts = inputs
            .map(|(i, slot)| slot.map(|slot| self.fact(slot, step.op.operand(i))).transpose());
        let facts = facts.collect::<Result<Vec<_>>>()?;
        ask(Operands(&Vec::from_iter(facts.iter().map(Option::as_ref))))
    }

    fn plan(&mut self, step: &Step) -> Result<Remembered> {
        let (program, host, limit) = (self.program, self.host, self.memory_limit);
        let SingleStep { outputs, kernel } =
            self.with_facts(step, |inputs| program.plan_step(&host, step, inputs, limit))?;
        let outputs = Vec::from_iter(
            outputs.iter().map(|fact| (fact.sizes(), fact.bytes().expect("concrete"))),
        );
        for (&slot, (shape, _)) in step.outputs.iter().zip(&outputs) {
            program.learn(slot, shape, &mut self.symbols)?;
        }
        Ok(Remembered { key: self.key.clone(), outputs, kernel })
    }

    fn follow(&mut self, index: usize, plan: &Remembered) -> Result<()> {
        let (program, arena) = (self.program, self.store.arena);
        let step = &program.steps[index];
        if let (true, Some(&Some(source))) = (step.aliases, step.inputs.first()) {
            let Cell::Tensor(Dense { data, .. }) = self.cell(source) else {
                unreachable!("a tensor")
            };
            self.set_output(step.outputs[0], &plan.outputs[0].0, data)?;
            return self.show(Moment::Idle, index, 0);
        }
        let mut leases = Vec::with_capacity(plan.outputs.len());
        for &(_, bytes) in &plan.outputs {
            leases.push(arena.lease(bytes)?);
        }
        if let Some(kernel) = &plan.kernel {
            self.show(Moment::Before, index, kernel.flops)?;
            let input = |index: usize| {
                let slot =
                    (*step.inputs.get(index)?).filter(|_| step.op.operand(index).is_read())?;
                match &self.cells[slot] {
                    Some(Cell::Tensor(dense)) => Some(dense.bytes()),
                    _ => Some(&self.weights[program.weight_range(slot)?]),
                }
            };
            let outputs = leases.iter_mut().map(|lease| lease.bytes_mut());
            self.watchers.run(
                index,
                &kernel.run,
                Call {
                    cpu: &self.cpu,
                    inputs: Inputs(&input),
                    outputs: &mut ArrayVec::<_, MAX_OUTPUTS>::from_iter(outputs),
                    scratch: arena.lease(kernel.scratch)?.bytes_mut(),
                },
            )?;
        }
        for ((&slot, (shape, _)), lease) in step.outputs.iter().zip(&plan.outputs).zip(leases) {
            self.set_output(slot, shape, Data::Leased(Rc::new(lease)))?;
        }
        match &plan.kernel {
            Some(kernel) => self.show(Moment::After, index, kernel.flops),
            None => self.show(Moment::Idle, index, 0),
        }
    }

    /// The shape was checked when it was planned, so only new sizes are left to learn.
    fn set_output(&mut self, slot: SlotId, shape: &[usize], data: Data<'a>) -> Result<()> {
        let known = &self.program.slots[slot];
        let cell = Cell::Tensor(Dense { dtype: known.fact.dtype, shape: shape.into(), data });
        if !known.binds.is_empty() {
            return self.set(slot, cell);
        }
        self.cells[slot] = Some(cell);
        Ok(())
    }

    pub(super) fn eager_step(&mut self, index: usize, op: &dyn Eager) -> Result<()> {
        let step = &self.program.steps[index];
        self.with_facts(step, |inputs| Program::check_step(step, inputs))?;
        self.show(Moment::Before, index, 0)?;
        let outputs = {
            let cells = Vec::from_iter(step.inputs.iter().map(|slot| Some(self.cell((*slot)?))));
            // What can be shared or must be spelled out goes as a datum, and the rest is lent.
            let owned = cells.iter().map(|cell| match cell {
                Some(cell @ Cell::Tensor(dense))
                    if matches!(dense.data, Data::Shared(_)) || dense.view().is_none() =>
                {
                    self.store.datum(cell).map(Some)
                }
                _ => Ok(None),
            });
            let owned = owned.collect::<Result<Vec<_>>>()?;
            let inputs =
                cells.iter().zip(&owned).map(|(cell, owned)| match (cell.as_ref()?, owned) {
                    (_, Some(datum)) => Some(DatumView::Datum(datum)),
                    (Cell::Container(datum), _) => Some(DatumView::Datum(datum)),
                    (Cell::Tensor(dense), _) => dense.view().map(DatumView::Tensor),
                });
            let (inputs, room) = (&Vec::from_iter(inputs), self.store.arena.room());
            op.compute(&EagerCall { cpu: &self.cpu, inputs, room })?
        };
        for (&slot, output) in step.outputs.iter().zip(outputs) {
            self.store.arena.adopt(&output)?;
            let cell = self.store.share(output)?;
            self.set(slot, cell)?;
        }
        self.show(Moment::After, index, 0)
    }
}

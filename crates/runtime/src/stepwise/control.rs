//! Branches and loops.

use despina_compiler::{Along, Block, Control, Repeat, SlotId, Step};
use despina_ops::Fact;
use despina_tensor::{Datum, Result, bail, ensure, error};

use super::Run;
use super::cell::{Cell, Dense};

impl<'a> Run<'a, '_> {
    pub(super) fn control(&mut self, step: &Step, control: &Control) -> Result<()> {
        let mut inputs = step.inputs.iter().map(|slot| Some(self.cell((*slot)?)));
        let outputs = match control {
            Control::If => {
                let holds = is_true(&inputs.next().flatten().expect("a mandatory input"))?;
                self.body(&step.bodies[usize::from(!holds)], Vec::new())?
            }
            Control::Repeat(repeat) => {
                let bounds = [inputs.next().flatten(), inputs.next().flatten()];
                let operands = inputs.flatten().collect();
                self.repeat(&step.bodies[0], repeat, bounds, operands)?
            }
        };
        step.outputs.iter().zip(outputs).try_for_each(|(&slot, cell)| self.set(slot, cell))
    }

    fn body(&mut self, body: &Block, inputs: Vec<Cell<'a>>) -> Result<Vec<Cell<'a>>> {
        self.watchers.check_cancelled()?;
        body.inputs.iter().zip(inputs).try_for_each(|(&slot, cell)| self.set(slot, cell))?;
        self.guard_from_here(&body.inputs);
        self.steps(body.steps.clone())?;
        self.check_guarded(body.outputs.iter());
        Ok(body.outputs.iter().map(|&slot| self.cell(slot)).collect())
    }

    fn repeat(
        &mut self,
        body: &Block,
        repeat: &Repeat,
        [most, condition]: [Option<Cell<'a>>; 2],
        mut carried: Vec<Cell<'a>>,
    ) -> Result<Vec<Cell<'a>>> {
        let scanned = carried.split_off(repeat.carried);
        let lengths =
            scanned.iter().zip(&repeat.scanned).map(|(whole, &along)| length(whole, along));
        let lengths = lengths.collect::<Result<Vec<_>>>()?;
        let even = lengths.iter().all(|&length| length == lengths[0]);
        ensure!(even, InvalidInput, "what it scans must have one length, and has {lengths:?}");
        let turns = match (&most, lengths.first()) {
            (Some(most), _) => i64::from_le_bytes(single("count", most)?).max(0) as usize,
            (None, length) => length.copied().unwrap_or(usize::MAX),
        };
        let mut goes_on = condition.as_ref().map_or(Ok(true), is_true)?;
        let mut parts = vec![Vec::new(); repeat.gathered.len()];
        for turn in 0..turns {
            if !goes_on {
                break;
            }
            let mut inputs = Vec::with_capacity(body.inputs.len());
            if repeat.counted {
                inputs.push(self.one_element(body.inputs[0], &turn.to_le_bytes())?);
                inputs.push(self.one_element(body.inputs[1], &[1])?);
            }
            inputs.append(&mut carried);
            for (whole, &along) in scanned.iter().zip(&repeat.scanned) {
                inputs.push(self.part(whole, along, turn)?);
            }
            let mut outputs = self.body(body, inputs)?.into_iter();
            if repeat.counted {
                goes_on = is_true(&outputs.next().expect("checked at import"))?;
            }
            carried.extend(outputs.by_ref().take(repeat.carried));
            parts.iter_mut().zip(outputs).for_each(|(parts, part)| parts.push(part));
            self.store
                .arena
                .expect_room(parts.iter().map(|parts| size_of_val(&parts[..])).sum())?;
        }
        let slots = &body.outputs[body.outputs.len() - parts.len()..];
        for ((parts, &along), &slot) in parts.into_iter().zip(&repeat.gathered).zip(slots) {
            carried.push(self.whole(parts, along, &self.program.slots[slot].fact)?);
        }
        Ok(carried)
    }

    fn one_element(&self, slot: SlotId, bytes: &[u8]) -> Result<Cell<'a>> {
        let fact = &self.program.slots[slot].fact;
        Dense::filled(self.store.arena, fact.dtype, &fact.sizes(), |out| out.copy_from_slice(bytes))
            .map(Cell::Tensor)
    }

    fn part(&mut self, whole: &Cell<'a>, along: Along, turn: usize) -> Result<Cell<'a>> {
        match (whole, along) {
            (Cell::Tensor(whole), Along::Axis { axis, reversed }) => {
                let mut shape = whole.shape.to_vec();
                let axis = resolve(axis, shape.len())?;
                let count = shape.remove(axis);
                let index = if reversed { count - 1 - turn } else { turn };
                let run = (shape[axis..].iter().product::<usize>() * whole.dtype.size()).max(1);
                let fill = |part: &mut [u8]| {
                    let sources = whole.bytes().chunks(run).skip(index).step_by(count);
                    part.chunks_mut(run)
                        .zip(sources)
                        .for_each(|(to, from)| to.copy_from_slice(from));
                };
                Dense::filled(self.store.arena, whole.dtype, &shape, fill).map(Cell::Tensor)
            }
            (Cell::Container(items), _) => self.store.share(items.as_sequence()?[turn].clone()),
            _ => unreachable!("its length was taken"),
        }
    }

    /// `known` is the fact of a part. It gives the shape when there is none.
    fn whole(&mut self, mut parts: Vec<Cell<'a>>, along: Along, known: &Fact) -> Result<Cell<'a>> {
        let Along::Axis { axis, reversed } = along else {
            let items = parts.iter().map(|part| self.store.datum(part));
            let sequence = Datum::Sequence(items.collect::<Result<_>>()?);
            self.store.arena.adopt(&sequence)?;
            return self.store.share(sequence);
        };
        if reversed {
            parts.reverse();
        }
        let parts = parts.iter().map(tensor).collect::<Result<Vec<_>>>()?;
        let mut shape = match parts.first() {
            Some(first) => first.shape.to_vec(),
            None => known.shape.iter().map(|dim| dim.size().unwrap_or(0)).collect(),
        };
        if let Some(other) = parts.iter().find(|part| *part.shape != *shape) {
            bail!(
                InvalidInput,
                "its turns must give one shape, and give {shape:?} and {:?}",
                other.shape
            );
        }
        let axis =
            if known.ranked || !parts.is_empty() { resolve(axis, shape.len() + 1)? } else { 0 };
        let run = (shape[axis..].iter().product::<usize>() * known.dtype.size()).max(1);
        shape.insert(axis, parts.len());
        let fill = |whole: &mut [u8]| {
            for (index, to) in whole.chunks_mut(run).enumerate() {
                to.copy_from_slice(
                    &parts[index % parts.len()].bytes()[index / parts.len() * run..][..run],
                );
            }
        };
        Dense::filled(self.store.arena, known.dtype, &shape, fill).map(Cell::Tensor)
    }
}

fn tensor<'b, 'a>(cell: &'b Cell<'a>) -> Result<&'b Dense<'a>> {
    match cell {
        Cell::Tensor(dense) => Ok(dense),
        Cell::Container(_) => bail!(InvalidInput, "a tensor is needed"),
    }
}

/// The bytes of a tensor's only element.
fn single<const N: usize>(role: &str, cell: &Cell) -> Result<[u8; N]> {
    let dense = tensor(cell)?;
    let many = |_| {
        error!(InvalidInput, "the {role} must have one element, not the shape {:?}", dense.shape)
    };
    dense.bytes().try_into().map_err(many)
}

fn is_true(condition: &Cell) -> Result<bool> {
    Ok(single("condition", condition)? != [0])
}

fn resolve(axis: i64, rank: usize) -> Result<usize> {
    let index = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis });
    let index = index.ok().filter(|&index| index < rank);
    index.ok_or_else(|| error!(InvalidInput, "a tensor of rank {rank} has no axis {axis}"))
}

fn length(whole: &Cell, along: Along) -> Result<usize> {
    match (whole, along) {
        (Cell::Container(items), Along::Sequence) => Ok(items.as_sequence()?.len()),
        (Cell::Tensor(dense), Along::Axis { axis, .. }) => {
            Ok(dense.shape[resolve(axis, dense.shape.len())?])
        }
        _ => unreachable!("checked at import"),
    }
}

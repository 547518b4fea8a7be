//! The concrete shape of every tensor, from those of the inputs.

use despina_ops::{Fact, Operands, Value};
use despina_tensor::shape::{List, byte_size};
use despina_tensor::{Bindings, Context, Dim, Error, ErrorKind, Result, bail, ensure, error};

use crate::{Program, Step};

/// One fact for each slot.
///
/// Every step's shape rule runs again, because only now can it decide what symbols left open.
pub(super) fn concrete_facts(program: &Program, shapes: &[&[usize]]) -> Result<Vec<Fact>> {
    let mut symbols = program.bind(shapes)?;
    let expected =
        Vec::from_iter(program.slots.iter().map(|slot| evaluate(&slot.fact, &mut symbols)));
    // What has no value for these shapes stays symbolic, and the first step to meet it says why.
    let or_symbolic = |(fact, slot): (&Option<Fact>, &crate::Slot)| {
        fact.clone().unwrap_or_else(|| slot.fact.clone())
    };
    let facts = Vec::from_iter(expected.iter().zip(&program.slots).map(or_symbolic));
    for step in program.steps.iter().chain(&program.measured) {
        check(program, step, &facts, &expected).map_err(blame_the_input).context(|| step)?;
    }
    Ok(facts)
}

fn check(program: &Program, step: &Step, facts: &[Fact], expected: &[Option<Fact>]) -> Result<()> {
    let undefined = |slot: usize| {
        error!(InvalidInput, "{:?} has no value for these input shapes", program.slots[slot].name)
    };
    if let Some(&slot) = step
        .inputs
        .iter()
        .flatten()
        .find(|&&slot| expected[slot].as_ref().is_none_or(|fact| fact.validate().is_err()))
    {
        return Err(undefined(slot));
    }
    for (found, &slot) in step.op.infer(Operands(&operands(step, facts)))?.iter().zip(&step.outputs)
    {
        found.validate()?;
        let expected = expected[slot].as_ref().ok_or_else(|| undefined(slot))?;
        // Other tensors' shapes and values were derived from the symbolic one.
        ensure!(
            found.shape == expected.shape,
            Unsupported,
            "for these inputs it gives {found}, where the model was compiled for {expected}; compile it for fixed input shapes"
        );
    }
    Ok(())
}

/// The model passed with open axes, so what does not fit now is the sizes that they were given.
pub(super) fn blame_the_input(error: Error) -> Error {
    match error.kind() {
        ErrorKind::InvalidModel => Error::new(ErrorKind::InvalidInput, error.to_string()),
        _ => error,
    }
}

pub(super) fn operands<'a>(step: &Step, facts: &'a [Fact]) -> Vec<Option<&'a Fact>> {
    step.inputs.iter().map(|slot| slot.map(|slot| &facts[slot])).collect()
}

pub(super) fn evaluate(fact: &Fact, symbols: &mut Bindings) -> Option<Fact> {
    let mut known = |dims: &[Dim]| {
        dims.iter().map(|dim| dim.eval(symbols).map(Dim::from)).collect::<Option<Vec<_>>>()
    };
    let concrete = Fact { value: fact.value.clone(), ..Fact::new(fact.dtype, known(&fact.shape)?) };
    match &fact.value {
        Some(Value::Symbolic(dims)) => concrete.holding(known(dims)?).ok(),
        _ => Some(concrete),
    }
}

impl Program {
    /// The size of each symbol. They are numbered in the order in which the inputs first have them.
    /// An input with no declared rank has none, and any shape will do for it.
    pub fn bind(&self, shapes: &[&[usize]]) -> Result<Bindings> {
        let (expected, found) = (self.inputs.len(), shapes.len());
        ensure!(
            expected == found,
            InvalidInput,
            "the model has {expected} inputs, and was given {found}"
        );
        self.contract.check(self.inputs.iter().map(|&slot| &*self.slots[slot].name), shapes)?;
        let mut bound: Vec<(usize, &str)> = Vec::new();
        for (&slot, &shape) in self.inputs.iter().zip(shapes) {
            let crate::Slot { name, fact, .. } = &self.slots[slot];
            let fits = (fact.rank() == shape.len() || !fact.ranked)
                && fact
                    .shape
                    .iter()
                    .zip(shape)
                    .all(|(dim, &size)| dim.size().is_none_or(|own| own == size));
            ensure!(
                fits,
                InvalidInput,
                "input {name:?} must have the shape {}, not {shape:?}",
                List(&fact.shape)
            );
            byte_size(fact.dtype, shape).context(|| format!("input {name:?}"))?;
            for (dim, &size) in fact.shape.iter().zip(shape) {
                let Some((index, axis)) = dim.as_symbol() else { continue };
                match bound.get(index) {
                    None => bound.push((size, name)),
                    Some(&(earlier, other)) if earlier != size => {
                        bail!(
                            InvalidInput,
                            "axis {axis:?} has size {earlier} in input {other:?} and {size} in input {name:?}"
                        )
                    }
                    Some(_) => {}
                }
            }
        }
        Ok(Bindings::new(bound.into_iter().map(|(size, _)| size as i64).collect()))
    }
}

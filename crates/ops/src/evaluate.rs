//! Running one operator by itself: on tensors, or on symbolic integers.

use std::sync::Arc;

use despina_kernels::{Arithmetic, Cpu, Isa, Team};
use despina_tensor::{Buffer, Dim, Layout, Result, Tensor};

use crate::{Call, Fact, Host, Inputs, Layouts, Op, Operand, Operands, SMALL_CONSTANT, Site};

/// Runs an operator that takes plain layouts. `data` has every input that its kernel reads.
pub fn evaluate(
    op: &dyn Op,
    inputs: Operands,
    data: &[Option<Arc<Tensor>>],
) -> Result<Vec<Tensor>> {
    let bytes = |index: usize| Some(data.get(index)?.as_ref()?.bytes());
    let host = Host { isa: Isa::best(), threads: 1, arithmetic: Arithmetic::PLAIN };
    evaluate_on(host, op, inputs, Inputs(&bytes))
}

/// As [`evaluate`], on a given host and on borrowed bytes.
pub fn evaluate_on(host: Host, op: &dyn Op, inputs: Operands, data: Inputs) -> Result<Vec<Tensor>> {
    assert!(op.layouts() != Layouts::ChannelsLast, "{op:?} cannot be folded");
    let outputs = op.infer(inputs)?;
    let tensors = outputs.iter().map(|fact| Tensor::zeros(fact.dtype, &fact.sizes()));
    let mut tensors = tensors.collect::<Result<Vec<_>>>()?;
    if tensors.iter().all(|tensor| tensor.bytes().is_empty()) {
        return Ok(tensors);
    }
    let input_layouts = &vec![Layout::Plain; inputs.0.len()];
    let site = Site {
        inputs,
        outputs: &outputs,
        input_layouts,
        output_layout: Layout::Plain,
        packed: None,
    };
    let kernel = op.prepare(&site, host);
    (kernel.run)(Call {
        cpu: &Cpu::new(host.isa, &Team::new(host.threads)),
        inputs: Inputs(&|index| data.0(index)),
        outputs: &mut Vec::from_iter(tensors.iter_mut().map(Tensor::bytes_mut)),
        scratch: &mut Buffer::zeroed(kernel.scratch)?,
    })?;
    Ok(tensors)
}

/// As [`Op::infer`], with checked shapes, and following symbolic integers that are only moved.
pub fn infer_with_values(op: &dyn Op, inputs: Operands) -> Result<Vec<Fact>> {
    let mut outputs = op.infer(inputs)?;
    outputs.iter().try_for_each(Fact::validate)?;
    let small = |output: &Fact| {
        output.bytes().is_some_and(|bytes| bytes <= SMALL_CONSTANT)
            && output.known_sizes().is_some()
    };
    if outputs.iter().all(small) {
        for (output, ints) in outputs.iter_mut().zip(moved_ints(op, inputs)?.unwrap_or_default()) {
            *output = output.like().holding(ints)?;
        }
    }
    Ok(outputs)
}

/// Runs the operator on the positions of its elements, and so learns where each of them goes.
fn moved_ints(op: &dyn Op, inputs: Operands) -> Result<Option<Vec<Vec<Dim>>>> {
    if op.operand(0) != Operand::Moved {
        return Ok(None);
    }
    // Position 0 stands for itself, for the operators that fill with zeros.
    let (mut elements, mut stand_ins) = (vec![Dim::from(0)], Vec::new());
    for (index, input) in inputs.0.iter().enumerate() {
        stand_ins.push(match input {
            None => None,
            Some(fact) if op.operand(index) == Operand::Moved => {
                let small = fact.bytes().is_some_and(|bytes| bytes <= SMALL_CONSTANT);
                let Some(ints) = small.then(|| fact.ints()).flatten() else { return Ok(None) };
                let positions = Vec::from_iter((elements.len() as i64..).take(ints.len()));
                elements.extend(ints);
                Some(Fact::constant(Arc::new(Tensor::from_slice(&fact.sizes(), &positions)?)))
            }
            Some(fact) if fact.tensor().is_some() => Some(Fact::clone(fact)),
            Some(_) => return Ok(None),
        });
    }
    let facts = Vec::from_iter(stand_ins.iter().map(Option::as_ref));
    let data = Vec::from_iter(facts.iter().map(|fact| (*fact)?.tensor().cloned()));
    let follow = |moved: &Tensor| {
        Ok(moved.as_slice::<i64>()?.iter().map(|&at| elements[at as usize].clone()).collect())
    };
    evaluate(op, Operands(&facts), &data)?.iter().map(follow).collect::<Result<_>>().map(Some)
}

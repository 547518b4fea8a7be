//! Planning one step at a time, for a program whose shapes depend on data.

use despina_ops::{Fact, HostRun, Kernel, Operands};
use despina_tensor::{Bindings, Result, ensure, error};

use super::shapes::{blame_the_input, evaluate};
use crate::{Program, SlotId, Step, Target};

pub struct SingleStep<R = HostRun> {
    /// Concrete.
    pub outputs: Vec<Fact>,
    /// `None` where there is nothing to run.
    pub kernel: Option<Kernel<R>>,
}

impl Program {
    /// Refuses an output of more than `limit` bytes.
    pub fn plan_step<T: Target>(
        &self,
        target: &T,
        step: &Step,
        inputs: Operands,
        limit: usize,
    ) -> Result<SingleStep<T::Run>> {
        let outputs = Self::check_step(step, inputs)?;
        for fact in &outputs {
            let needed = fact.bytes().ok_or_else(|| error!(Internal, "{fact} is not concrete"))?;
            ensure!(
                needed <= limit.min(super::LARGEST_BUFFER),
                OutOfMemory,
                "{fact} needs {needed} bytes, and the memory limit is {limit}"
            );
        }
        Ok(SingleStep { kernel: self.prepare(target, step, inputs, &outputs)?, outputs })
    }

    /// Runs a step's shape rule on the inputs that it really has.
    pub fn check_step(step: &Step, inputs: Operands) -> Result<Vec<Fact>> {
        let outputs = step.op.infer(inputs).map_err(blame_the_input)?;
        outputs.iter().try_for_each(Fact::validate).map_err(blame_the_input)?;
        Ok(outputs)
    }

    /// The concrete fact of a slot that is a weight, or is not stored at all.
    pub fn evaluate(&self, slot: SlotId, symbols: &mut Bindings) -> Result<Fact> {
        let slot = &self.slots[slot];
        let fact = evaluate(&slot.fact, symbols).filter(|fact| fact.validate().is_ok());
        fact.ok_or_else(|| error!(InvalidInput, "{:?} has no value for these inputs", slot.name))
    }

    /// Learns the sizes that only a run could tell of a tensor, and checks the others, since later
    /// shapes and values were derived from them.
    pub fn learn(&self, slot: SlotId, shape: &[usize], symbols: &mut Bindings) -> Result<()> {
        let crate::Slot { fact, binds, .. } = &self.slots[slot];
        let fits = fact.rank() == shape.len() && {
            binds.iter().for_each(|&(axis, symbol)| symbols.bind(symbol, shape[axis]));
            fact.shape.iter().zip(shape).all(|(dim, &size)| dim.eval(symbols) == Some(size as i64))
        };
        ensure!(
            fits || !fact.is_shaped(),
            Unsupported,
            "for these inputs it gives the shape {shape:?}, where the model was compiled for {fact}"
        );
        Ok(())
    }
}

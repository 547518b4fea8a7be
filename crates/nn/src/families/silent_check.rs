//! The feature-value rule, on a state that lies in the caller's tensors.

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use despina_integrity::{AverageRule, AverageState, Finding, JumpRule, JumpState};
use despina_ops::{Fact, Host, Kernel, Op, Operands, Site, Wire};
use despina_tensor::{DType, Result, ensure};

use crate::{Graph, InPlace, Output};

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// Its history is the previous value, the least and the greatest.
    Jump(JumpRule),
    /// Its history is the average.
    Average(AverageRule),
}

/// All that a finding follows from.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sample {
    step: i64,
    value: f32,
    history: [f32; 3],
}

impl Rule {
    fn history_len(self) -> usize {
        match self {
            Self::Jump(_) => 3,
            Self::Average(_) => 1,
        }
    }

    /// The finding, the new history and the next step.
    fn check(self, Sample { step, value, history }: Sample) -> (Finding, [f32; 3], i64) {
        match self {
            Self::Jump(rule) => {
                let [previous, min, max] = history;
                let mut state = JumpState { previous, min, max, step };
                (rule.check(&mut state, value), [state.previous, state.min, state.max], state.step)
            }
            Self::Average(rule) => {
                let mut state = AverageState { average: history[0], step };
                (rule.check(&mut state, value), [state.average, 0.0, 0.0], state.step)
            }
        }
    }
}

/// From the value, the history and the step to the verdict, the new two and the `Sample`.
impl Op for Rule {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let sample = Fact::sized(DType::U8, &[size_of::<Sample>()]);
        Ok(vec![Fact::sized(DType::I32, &[]), inputs[1].like(), inputs[2].like(), sample])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I32, DType::F32, DType::I64, DType::U8]
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let (rule, len) = (*self, self.history_len());
        Kernel::new(move |call| {
            let (value, step) = (call.inputs.get(0)[0], call.inputs.get(2)[0]);
            let mut sample = Sample { step, value, history: [0.0; 3] };
            sample.history[..len].copy_from_slice(call.inputs.get(1));
            let (finding, history, step) = rule.check(sample);
            call.outputs[0].copy_from_slice(bytes_of(&(finding.verdict as i32)));
            call.outputs[1].copy_from_slice(bytemuck::cast_slice(&history[..len]));
            call.outputs[2].copy_from_slice(bytes_of(&step));
            call.outputs[3].copy_from_slice(bytes_of(&sample));
        })
    }
}

/// Checks that a tensor holds this many floats, in any shape.
pub fn expect_floats(g: &Graph, tensor: Wire, count: usize) -> Result<()> {
    g.float_type(tensor)?;
    expect_count(g, tensor, count)
}

fn expect_count(g: &Graph, tensor: Wire, count: usize) -> Result<()> {
    let found = g.shape(tensor).iter().product::<usize>();
    let plural = if count == 1 { "" } else { "s" };
    ensure!(
        found == count,
        InvalidInput,
        "{} must have {count} element{plural}, not {found}",
        g.name(tensor)
    );
    Ok(())
}

/// Judges `value`, and updates the state. Once all is written, `respond` is given the finding and
/// its step, and may fail the run.
pub fn silent_check(
    g: &Graph,
    rule: Rule,
    value: Wire,
    [history, step]: [InPlace; 2],
    verdict: Output,
    respond: impl Fn(Finding, i64) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    expect_floats(g, value, 1)?;
    expect_floats(g, history.value, rule.history_len())?;
    g.expect_type(step.value, &[DType::I64])?;
    expect_count(g, step.value, 1)?;
    g.expect_output_type(verdict, DType::I32)?;
    let inputs = [g.convert(value, DType::F32)?, g.convert(history.value, DType::F32)?, step.value];
    let outputs = g.apply("SilentCheck", rule, &inputs.map(Some))?;
    g.write(verdict, outputs[0])?;
    g.write(history.output, outputs[1])?;
    g.write(step.output, outputs[2])?;
    g.review(outputs[3], move |bytes| {
        let sample: Sample = pod_read_unaligned(bytes);
        respond(rule.check(sample).0, sample.step)
    });
    Ok(())
}

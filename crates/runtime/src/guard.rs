//! The seam through which integrity checks, and the faults that test them, stand around each kernel.

use despina_compiler::SlotId;
use despina_kernels::Cpu;
use despina_ops::Call;
use despina_tensor::{Result, TensorView};

pub type KernelRun<'a> = dyn Fn(Call) -> Result<()> + 'a;

/// Unlike an observer it sees tensors as they are stored, and may call a kernel again.
pub trait Guard {
    /// A tensor that no kernel has written, such as an input.
    fn take(&mut self, cpu: &Cpu, slot: SlotId, input: TensorView);

    /// Calls the kernel of the step with that index.
    fn run(&mut self, step: usize, kernel: &KernelRun, call: Call) -> Result<()>;

    /// A tensor that is read by something other than a kernel, such as an output.
    fn give(&mut self, cpu: &Cpu, slot: SlotId, output: &[u8]);
}

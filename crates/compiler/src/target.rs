//! What lowering and planning ask of a device.

use despina_kernels::{Arithmetic, Packing};
use despina_ops::{Host, HostRun, Kernel, Site};
use despina_tensor::Result;

use crate::{Constant, Step};

pub trait Target {
    /// What the device runs for one step.
    type Run;

    fn arithmetic(&self) -> Arithmetic;

    /// The bytes of a constant once it is packed. It saturates.
    fn packed_size(&self, constant: &Constant, packing: &Packing) -> usize;

    /// It is not called when all the step's outputs are empty.
    fn prepare(&self, step: &Step, site: &Site) -> Result<Kernel<Self::Run>>;
}

impl Target for Host {
    type Run = HostRun;

    fn arithmetic(&self) -> Arithmetic {
        self.arithmetic
    }

    fn packed_size(&self, _: &Constant, packing: &Packing) -> usize {
        packing.packed_size(self.isa)
    }

    fn prepare(&self, step: &Step, site: &Site) -> Result<Kernel> {
        Ok(step.op.prepare(site, *self))
    }
}

//! What matrix products and convolutions share: the places of their inputs, and packing.

use despina_kernels::{Arithmetic, Cpu, Packing};

use crate::{Host, Inputs, Site};

pub const WEIGHTS: usize = 1;
pub const BIAS: usize = 2;
/// Only fusion supplies this input. It has the shape of the output.
pub const RESIDUAL: usize = 3;

/// Weights that were packed at load time, or are packed in scratch on each run.
#[derive(Clone, Copy)]
pub(crate) struct Weights {
    pending: Option<Packing>,
    /// In elements.
    pub scratch: usize,
}

impl Weights {
    pub fn new(site: &Site, host: Host, packing: Packing) -> Self {
        let pending = site.packed.is_none().then_some(packing);
        Self { pending, scratch: pending.map_or(0, |packing| packing.packed_len(host.isa)) }
    }

    pub fn packed<'a>(&self, cpu: &Cpu, inputs: Inputs<'a>, scratch: &'a mut [f32]) -> &'a [f32] {
        let Some(packing) = self.pending else { return inputs.get(WEIGHTS) };
        packing.pack(cpu, inputs.get(WEIGHTS), scratch);
        scratch
    }
}

/// Only constants are worth the preparing that Strassen's method needs.
pub(crate) fn allows_strassen(site: &Site) -> bool {
    site.packed.is_some_and(|packing| packing.is_surveyed())
}

/// The arithmetic for weights that are packed on every run.
pub(crate) fn without_shortcuts(host: Host) -> Arithmetic {
    Arithmetic { bf16: host.arithmetic.bf16, ..Arithmetic::PLAIN }
}

//! An operator made ready for one set of shapes, and the memory that it is called with.

use bytemuck::Pod;
use despina_kernels::{Arithmetic, Cpu, Isa};
use despina_tensor::Result;

/// The CPU that kernels are prepared for, and how they may round.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub isa: Isa,
    pub threads: usize,
    pub arithmetic: Arithmetic,
}

/// A kernel for the CPU. It allocates only to report an error.
pub type HostRun = Box<dyn Fn(Call) -> Result<()> + Send + Sync>;

pub struct Kernel<R = HostRun> {
    /// What a device runs.
    pub run: R,
    /// In bytes.
    pub scratch: usize,
    /// Counted for products alone.
    pub flops: u64,
}

impl Kernel {
    pub fn new(run: impl Fn(Call) + Send + Sync + 'static) -> Self {
        Self::fallible(move |call| {
            run(call);
            Ok(())
        })
    }

    /// A kernel that the values of its inputs can make fail.
    pub fn fallible(run: impl Fn(Call) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { run: Box::new(run), scratch: 0, flops: 0 }
    }

    /// Asks for scratch of `floats` elements. It saturates, so that a limit refuses an overflow.
    pub fn with_scratch(self, floats: usize) -> Self {
        Self { scratch: floats.saturating_mul(size_of::<f32>()), ..self }
    }

    pub fn with_scratch_bytes(self, scratch: usize) -> Self {
        Self { scratch, ..self }
    }

    /// Counts `sums` sums of `depth` products each.
    pub fn with_products(self, sums: usize, depth: usize) -> Self {
        Self { flops: (sums as u64).saturating_mul(2 * depth as u64), ..self }
    }
}

/// Every slice is aligned to its element type. Outputs and scratch hold anything at first.
pub struct Call<'a, 'b> {
    pub cpu: &'a Cpu<'a>,
    pub inputs: Inputs<'a>,
    pub outputs: &'a mut [&'b mut [u8]],
    pub scratch: &'a mut [u8],
}

/// Gives the bytes of an input, unless it is absent or only planned.
#[derive(Clone, Copy)]
pub struct Inputs<'a>(pub &'a dyn Fn(usize) -> Option<&'a [u8]>);

impl<'a> Inputs<'a> {
    pub fn optional<T: Pod>(&self, index: usize) -> Option<&'a [T]> {
        self.0(index).map(elements)
    }

    pub fn get<T: Pod>(&self, index: usize) -> &'a [T] {
        self.optional(index).expect("a mandatory input")
    }
}

/// Casts aligned bytes. Empty ones may have any address.
pub fn elements<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

/// Casts aligned bytes. Empty ones may have any address.
pub fn elements_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

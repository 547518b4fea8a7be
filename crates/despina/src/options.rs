//! How a model is compiled, and the defaults that the environment and the machine give.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use despina_compiler::{Interface, Settings};
use despina_integrity::{Check, Journal};
use despina_ops::Host;
use despina_runtime::{host, variable};
use despina_tensor::{Error, Result, bail, error};

use crate::capacity;

/// The type in which products are computed. It parses from, and displays as, `f32` or `bf16`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// IEEE single precision.
    #[default]
    F32,
    /// Matrix products and convolutions round both operands to bfloat16, and sum in `f32`. Their
    /// weights take half the memory. See also [`Model::precision_warning`](crate::Model::precision_warning).
    Bf16,
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "f32" => Ok(Self::F32),
            "bf16" => Ok(Self::Bf16),
            _ => bail!(InvalidInput, "the precision must be f32 or bf16, not {name:?}"),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
        })
    }
}

/// Parses a number of bytes, such as `512MiB`, `2GB` or `1000000`.
pub fn parse_size(text: &str) -> Result<usize> {
    let bytes = parse_size::parse_size(text.trim()).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or_else(|| error!(InvalidInput, "{text:?} is no size such as 512MiB, 2GB or 1000000"))
}

/// How to compile a model.
#[derive(Clone, Default)]
pub struct Options {
    threads: usize,
    memory_limit: Option<usize>,
    pub(crate) precision: Option<Precision>,
    check: Option<Check>,
    /// Shared with the model that this one stands in for.
    pub(crate) journal: Option<Arc<Journal>>,
    winograd: Option<bool>,
    strassen: Option<bool>,
    pub(crate) settings: Settings,
    pub(crate) unfused: bool,
    pub(crate) skip_padding: bool,
    progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most threads that one run uses, the caller's included. Zero means `DESPINA_THREADS`, or
    /// else the CPUs that the process may use. The count changes no bit of any answer.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// The type in which products are computed. The default is what an `.om` file records, and
    /// otherwise [`Precision::F32`].
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// How closely runs are checked for silent data corruption. The default is `DESPINA_CHECK`, or
    /// else [`Check::Off`]. A checked session keeps its model's source within reach.
    #[must_use]
    pub fn check(self, check: Check) -> Self {
        Self { check: Some(check), ..self }
    }

    /// With `false`, no convolution uses Winograd's method, which saves multiplications and changes
    /// the rounding. It is allowed unless `DESPINA_DISABLE` lists `winograd`.
    #[must_use]
    pub fn winograd(self, allowed: bool) -> Self {
        Self { winograd: Some(allowed), ..self }
    }

    /// With `false`, no matrix product uses Strassen's method, which saves multiplications and
    /// changes the rounding. It is allowed unless `DESPINA_DISABLE` lists `strassen`.
    #[must_use]
    pub fn strassen(self, allowed: bool) -> Self {
        Self { strassen: Some(allowed), ..self }
    }

    /// Fixes an input's shape. Axes of the same names in other inputs follow.
    #[must_use]
    pub fn input_shape(mut self, name: &str, shape: &[usize]) -> Self {
        self.settings.shapes.by_input.insert(name.into(), shape.into());
        self
    }

    /// Fixes every input axis that the model calls `name`, if there is any.
    #[must_use]
    pub fn axis_size(mut self, name: &str, size: usize) -> Self {
        self.settings.shapes.by_axis_name.insert(name.into(), size);
        self
    }

    /// Changes what an ONNX model takes and gives: shapes, gears, ranges, types and outputs.
    #[must_use]
    pub fn interface(mut self, interface: Interface) -> Self {
        self.settings.interface = interface;
        self
    }

    /// Makes random operators repeat their numbers from one load to the next. An operator's own
    /// `seed` attribute wins over it.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }

    /// With `false`, every node is a step of its own, so that an observer sees every tensor.
    #[must_use]
    pub fn fusion(self, enabled: bool) -> Self {
        Self { unfused: !enabled, ..self }
    }

    /// With `true`, products leave out the tokens that an attention mask hides, even where the
    /// outputs have rows for them. Those rows are then finite and repeatable, but mean nothing.
    /// It needs fusion.
    #[must_use]
    pub fn skip_padding(self, enabled: bool) -> Self {
        Self { skip_padding: enabled, ..self }
    }

    /// The most bytes that the weights may take, and likewise one run's work memory and outputs.
    /// The default is `DESPINA_MEMORY_LIMIT`, or else three quarters of the memory that the machine
    /// or the container has.
    #[must_use]
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Is called with the bytes done and the bytes in all, while weights are loaded or saved.
    #[must_use]
    pub fn progress(self, report: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// The threads of one run and the memory limit in bytes, with the defaults worked out.
    pub fn limits(&self) -> Result<(usize, usize)> {
        self.machine().map(|machine| (machine.host.threads, machine.memory_limit))
    }

    /// Three quarters of the memory that the machine or the container has. Without `/proc`, only
    /// the allocator can refuse.
    #[doc(hidden)]
    pub fn memory_share() -> usize {
        capacity::memory().and_then(|total| (total / 4 * 3).try_into().ok()).unwrap_or(usize::MAX)
    }

    /// The check, with the default worked out.
    pub fn level(&self) -> Result<Check> {
        self.check
            .map_or_else(|| Ok(variable("DESPINA_CHECK", str::parse)?.unwrap_or_default()), Ok)
    }

    pub(crate) fn report(&self, done: u64, total: u64) {
        if let Some(report) = &self.progress {
            report(done, total);
        }
    }

    pub(crate) fn machine(&self) -> Result<Machine> {
        let mut host = host(self.threads)?;
        host.arithmetic.winograd = self.winograd.unwrap_or(host.arithmetic.winograd);
        host.arithmetic.strassen = self.strassen.unwrap_or(host.arithmetic.strassen);
        let memory_limit = match self.memory_limit {
            None => {
                variable("DESPINA_MEMORY_LIMIT", parse_size)?.unwrap_or_else(Self::memory_share)
            }
            Some(bytes) => bytes,
        };
        Ok(Machine { host, memory_limit })
    }
}

pub(crate) struct Machine {
    pub host: Host,
    pub memory_limit: usize,
}

//! The settings that come from environment variables.

use despina_kernels::{Isa, MAX_THREADS, available_threads};
use despina_ops::Host;
use despina_tensor::{Context, Result, ensure, error};

/// The CPU as `DESPINA_ISA` leaves it. Zero `threads` means `DESPINA_THREADS`, or else the CPUs that
/// the process may use.
pub fn host(threads: usize) -> Result<Host> {
    let count = |text: &str| {
        text.parse().map_err(|_| error!(InvalidInput, "{text:?} is no number of threads"))
    };
    let threads = match threads {
        0 => variable("DESPINA_THREADS", count)?
            .filter(|&threads| threads > 0)
            .unwrap_or_else(available_threads),
        threads => threads,
    };
    ensure!(
        threads <= MAX_THREADS,
        InvalidInput,
        "{threads} threads were asked for, and the limit is {MAX_THREADS}"
    );
    Ok(Host { isa: variable("DESPINA_ISA", Isa::named)?.unwrap_or_else(Isa::best), threads })
}

/// An empty variable counts as unset.
pub fn variable<T>(name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let value = value.to_string_lossy();
    Some(value.trim()).filter(|value| !value.is_empty()).map(parse).transpose().context(|| name)
}

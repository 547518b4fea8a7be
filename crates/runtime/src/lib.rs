//! Runs programs: loading weights, caching plans, and stepping through a plan under observation.

mod environment;
mod executor;
mod guard;
mod observer;
mod plans;
mod stepwise;
mod weights;
mod work;

pub use environment::{host, variable};
pub use executor::{Memory, Watchers, check_buffers, execute};
pub use guard::{Guard, KernelRun};
pub use observer::{Moment, Observer, Step, observe};
pub use plans::{CACHED_PLANS, Planner};
pub use stepwise::Stepwise;
pub use weights::{load_weights, weight_memory};
pub use work::WorkPool;

use despina_tensor::{ALIGNMENT, Result, ensure};

/// Checks memory that a caller has supplied.
fn check_memory(role: &str, memory: &[u8], needed: usize) -> Result<()> {
    let found = memory.len();
    ensure!(
        found >= needed,
        InvalidInput,
        "the {role} memory has {found} bytes, and {needed} are needed"
    );
    let aligned = needed == 0 || memory.as_ptr().addr().is_multiple_of(ALIGNMENT);
    ensure!(
        aligned,
        InvalidInput,
        "the {role} memory must start on a multiple of {ALIGNMENT} bytes"
    );
    Ok(())
}

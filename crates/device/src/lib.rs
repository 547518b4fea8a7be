//! The CPU behind the interface of an accelerator: memory that is checked, and streams of work that
//! runs later and in order.

mod event;
pub mod memory;
mod reports;
mod stream;
mod transfer;

use std::sync::LazyLock;

pub use event::Event;
pub use memory::Region;
pub use reports::{Listener, NoReport};
pub use stream::{Fault, Job, Stop, Stream};
pub use transfer::{Side, Transfer};

/// Whether `DESPINA_STRICT` asks for the mode that exposes a missing wait: streams hold work back,
/// and memory is poisoned.
pub fn is_strict() -> bool {
    static STRICT: LazyLock<bool> = LazyLock::new(|| {
        std::env::var_os("DESPINA_STRICT").is_some_and(|value| !value.is_empty() && value != "0")
    });
    *STRICT
}

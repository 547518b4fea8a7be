//! What every handler of one protocol is given.

use std::sync::Arc;

use despina_serving::Server;

use crate::HeaderPattern;
use crate::access::Access;
use crate::shared_memory::SharedMemory;

/// Such requests are decoded in place, into many times their size.
const MAX_SIZE_WITHOUT_DATA: usize = 1 << 20;

pub(crate) struct Door {
    pub server: Arc<Server>,
    pub access: Access,
    pub forwarded_headers: Option<HeaderPattern>,
    /// The same for both protocols.
    pub shared_memory: Arc<SharedMemory>,
    pub max_input_size: usize,
}

/// The most bytes in one request, and what to do about it.
#[derive(Clone, Copy)]
pub(crate) struct SizeLimit {
    pub bytes: usize,
    pub advice: &'static str,
}

impl Door {
    /// A request `has_data` if it may bring tensors, texts or files. `advice` names the flag.
    pub fn size_limit(&self, has_data: bool, advice: &'static str) -> SizeLimit {
        match has_data || self.max_input_size <= MAX_SIZE_WITHOUT_DATA {
            true => SizeLimit { bytes: self.max_input_size, advice },
            false => SizeLimit {
                bytes: MAX_SIZE_WITHOUT_DATA,
                advice: "only inference and loads may be larger",
            },
        }
    }
}

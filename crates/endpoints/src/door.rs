//! What every handler of one protocol is given.

use std::sync::Arc;

use despina_serving::Server;

use crate::HeaderPattern;
use crate::access::{Access, Api};
use crate::shared_memory::SharedMemory;

/// Such requests are decoded in place, into many times their size.
const MAX_SIZE_WITHOUT_DATA: usize = 1 << 20;
/// Probes need no key, so they must not be able to fill the memory budget.
const MAX_SIZE_OF_A_PROBE: usize = 500;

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
    /// `advice` names the flag.
    pub fn size_limit(&self, api: Api, is_load: bool, advice: &'static str) -> SizeLimit {
        let bytes = match api {
            Api::Inference => usize::MAX,
            Api::Health => MAX_SIZE_OF_A_PROBE,
            _ if is_load => usize::MAX,
            _ => MAX_SIZE_WITHOUT_DATA,
        };
        match self.max_input_size <= bytes {
            true => SizeLimit { bytes: self.max_input_size, advice },
            false => SizeLimit { bytes, advice: "only inference and loads may be larger" },
        }
    }
}

//! What every handler of one protocol is given.

use std::sync::Arc;

use despina_serving::Server;

use crate::HeaderPattern;
use crate::access::Access;
use crate::shared_memory::SharedMemory;

pub(crate) struct Door {
    pub server: Arc<Server>,
    pub access: Access,
    pub forwarded_headers: Option<HeaderPattern>,
    /// The same for both protocols.
    pub shared_memory: Arc<SharedMemory>,
    pub max_input_size: usize,
}

//! The routes under `/v2/systemsharedmemory` and `/v2/cudasharedmemory`.

use despina_serving::Result;
use serde::Deserialize;

use super::json::Text;
use super::reply::{self, Reply};
use super::route::{Memory, RegionAction};
use crate::grpc::messages::Region;
use crate::shared_memory::SharedMemory;

#[derive(Deserialize)]
#[serde(expecting = "an object with \"key\" and \"byte_size\"")]
struct Registration {
    key: String,
    offset: Option<u64>,
    byte_size: u64,
}

/// `name` is empty if the path names no region.
pub(super) fn answer(
    regions: &SharedMemory,
    memory: Memory,
    name: &str,
    action: RegionAction,
    body: &[u8],
) -> Result<Reply> {
    match (memory, action) {
        (Memory::System, RegionAction::Status) => return reply::json(&regions.status(name)?),
        (Memory::System, RegionAction::Register) => {
            let Registration { key, offset, byte_size } = Text::new(body)?.parse()?;
            let offset = offset.unwrap_or(0);
            regions.register(Region { name: name.into(), key, offset, byte_size })?;
        }
        (Memory::System, RegionAction::Unregister) => regions.unregister(name)?,
        (Memory::Cuda, RegionAction::Status) => {
            return regions.check_cuda_status(name).map(|()| reply::json_text("[]"));
        }
        (Memory::Cuda, RegionAction::Register) => regions.register_cuda(name)?,
        (Memory::Cuda, RegionAction::Unregister) => regions.unregister_cuda()?,
    }
    Ok(reply::empty())
}

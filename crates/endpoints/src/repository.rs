//! The repository's calls, which block. They wait for threads of their own, and delay nothing else.

use std::sync::Arc;

use despina_serving::{LoadOptions, ModelState, Result, Server};
use tokio::sync::Semaphore;

use crate::call::in_turn;
use crate::grpc::messages::IndexEntry;

const MAX_CHANGES: usize = 32;
const MAX_LISTINGS: usize = 4;
pub(crate) const MAX_THREADS: usize = MAX_CHANGES + MAX_LISTINGS;
/// Starts the name of a load's parameter that is a file.
pub(crate) const FILE_PREFIX: &str = "file:";

static CHANGES: Semaphore = Semaphore::const_new(MAX_CHANGES);
static LISTINGS: Semaphore = Semaphore::const_new(MAX_LISTINGS);

pub(crate) async fn index(server: Arc<Server>, only_ready: bool) -> Result<Vec<IndexEntry>> {
    let index = in_turn(&LISTINGS, move || server.index(only_ready)).await?;
    let translate = |entry: despina_serving::IndexEntry| IndexEntry {
        name: entry.name,
        version: entry.version.map(|version| version.to_string()).unwrap_or_default(),
        state: entry.state.map_or("", ModelState::name).into(),
        reason: entry.reason,
    };
    Ok(index.into_iter().map(translate).collect())
}

pub(crate) async fn load(server: Arc<Server>, name: String, options: LoadOptions) -> Result<()> {
    in_turn(&CHANGES, move || server.load(&name, &options)).await
}

pub(crate) async fn unload(server: Arc<Server>, name: String, dependents: bool) -> Result<()> {
    in_turn(&CHANGES, move || server.unload(&name, dependents)).await
}

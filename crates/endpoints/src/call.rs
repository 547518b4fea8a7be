//! Waits for blocking work without holding up the threads that serve connections.

use despina_serving::{Model, Request, Response, Result, failure};
use tokio::sync::oneshot;

/// Up to this many bytes, converting a message costs less than a move to another thread.
const SMALL_MESSAGE: usize = 64 << 10;

/// Runs `request`. Dropping the future, as happens when its client leaves, cancels the run.
pub(crate) async fn infer(model: &Model, request: Request) -> Result<Response> {
    let (sender, receiver) = oneshot::channel();
    let _ticket = model.infer(request, move |outcome| drop(sender.send(outcome)))?;
    receiver.await.map_err(|_| failure!(Internal, "the model gave no reply"))?
}

/// Decodes or encodes a message of about `bytes`, elsewhere if that would delay other clients.
pub(crate) async fn convert<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= SMALL_MESSAGE {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(|error| failure!(Internal, "{error}"))?
}

//! Waits for blocking work without holding up the threads that serve connections.

use despina_serving::{Model, Request, Response, Result, failure};
use tokio::sync::oneshot;

use crate::stamps::{Arrival, Departure};

/// Up to this many bytes, converting a message costs less than a move to another thread.
const SMALL_MESSAGE: usize = 64 << 10;

/// Queues `request` at once. Dropping the future, as happens when its client leaves, cancels it.
pub(crate) fn submit(
    model: &Model,
    request: Request,
    arrival: Option<Arrival>,
) -> Result<impl Future<Output = Result<(Response, Option<Departure>)>> + use<>> {
    let (sender, receiver) = oneshot::channel();
    let ticket = model.infer(request, move |outcome| drop(sender.send(outcome)))?;
    let departure = arrival.and_then(|arrival| arrival.stamp(&ticket));
    Ok(async move {
        let _ticket = ticket;
        let response = receiver.await.map_err(|_| failure!(Internal, "the model gave no reply"))?;
        Ok((response?, departure.map(Departure::begin)))
    })
}

/// Decodes or encodes a message of about `bytes`, elsewhere if that would delay other clients.
pub(crate) async fn convert<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= SMALL_MESSAGE { work() } else { elsewhere(work).await }
}

/// Does `work` on a thread that may block.
pub(crate) async fn elsewhere<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| failure!(Internal, "{error}"))?
}

/// The bytes of a response's tensors.
pub(crate) fn size_of_outputs(response: &Response) -> usize {
    response.outputs.iter().map(|output| output.data.len()).sum()
}

//! Waits for blocking work without holding up the threads that serve connections.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::Poll;

use despina_serving::{Error, Model, Request, Response, Result, failure};
use tokio::sync::{Semaphore, oneshot};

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
    tokio::task::spawn_blocking(work).await.map_err(|_| defect())?
}

/// The same, once one of `places` is free. Once begun, `work` goes on though its client leaves.
pub(crate) async fn in_turn<T: Send + 'static>(
    places: &'static Semaphore,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let place = places.acquire().await.map_err(|_| defect())?;
    elsewhere(move || {
        let _place = place;
        work()
    })
    .await
}

/// Makes a panic in `work` the failure of one request.
pub(crate) async fn contained<F: Future>(mut work: Pin<&mut F>) -> Result<F::Output> {
    std::future::poll_fn(|context| {
        let poll = catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context)));
        poll.map_or_else(|_| Poll::Ready(Err(defect())), |poll| poll.map(Ok))
    })
    .await
}

/// What a client hears of a panic, whose own text is for the log.
pub(crate) fn defect() -> Error {
    failure!(Internal, "the request met a defect in the server; see its log")
}

/// The bytes of a response's tensors.
pub(crate) fn size_of_outputs(response: &Response) -> usize {
    response.outputs.iter().map(|output| output.data.len()).sum()
}

//! Keeps large messages off the threads that serve connections.
//!
//! The gRPC library inflates, decodes, encodes and compresses inside `poll`. So whatever is about to
//! hand it a large message gives a [`Warning`] first, and the next poll is made on another thread.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use despina_serving::Result;
use hyper::body::{Body, Frame};
use tokio::sync::Semaphore;
use tonic::Status;

use super::status;
use crate::call;

/// Copying so many bytes takes about a millisecond.
const MAX_COST_IN_PLACE: usize = 4 << 20;

/// Each may hold a message of the largest size, however few bytes it came in.
static PLACES: Semaphore = Semaphore::const_new(8);

#[derive(Clone, Default)]
pub(super) struct Warning(Arc<AtomicBool>);

impl Warning {
    /// `cost` is in bytes that could be copied in the same time.
    pub fn is_due(cost: usize) -> bool {
        cost > MAX_COST_IN_PLACE
    }

    /// The giver may return `Pending` without a waker, as it will be polled again.
    pub fn give(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

type Step<T, R> = fn(Pin<&mut T>, &mut Context<'_>) -> Poll<R>;
type Trip<T, R> = Pin<Box<dyn Future<Output = Result<(T, Poll<R>)>> + Send>>;

/// A future or a body, which is polled elsewhere once for each warning.
pub(super) struct Detour<T, R> {
    /// `None` during a trip, and after one that failed.
    work: Option<T>,
    trip: Option<Trip<T, R>>,
    warning: Warning,
}

impl<T: Send + Unpin + 'static, R: Send + 'static> Detour<T, R> {
    pub fn new(work: T, warning: Warning) -> Self {
        Self { work: Some(work), trip: None, warning }
    }

    fn advance(&mut self, context: &mut Context<'_>, step: Step<T, R>) -> Poll<Result<R>> {
        let Warning(is_warned) = &self.warning;
        loop {
            if let Some(trip) = &mut self.trip {
                let outcome = ready!(trip.as_mut().poll(context));
                self.trip = None;
                let (work, poll) = outcome?;
                self.work = Some(work);
                if poll.is_ready() {
                    return poll.map(Ok);
                }
            }
            if let Some(work) = self.work.take_if(|_| is_warned.load(Ordering::Relaxed)) {
                is_warned.store(false, Ordering::Relaxed);
                self.trip = Some(Box::pin(step_elsewhere(work, step)));
                continue;
            }
            let Some(work) = &mut self.work else { return Poll::Ready(Err(call::defect())) };
            let poll = step(Pin::new(work), context);
            if poll.is_ready() || !is_warned.load(Ordering::Relaxed) {
                return poll.map(Ok);
            }
        }
    }
}

/// It needs no waker, since work that is still pending is polled again on its return.
async fn step_elsewhere<T: Send + Unpin + 'static, R: Send + 'static>(
    mut work: T,
    step: Step<T, R>,
) -> Result<(T, Poll<R>)> {
    call::in_turn(&PLACES, move || {
        let poll = step(Pin::new(&mut work), &mut Context::from_waker(Waker::noop()));
        Ok((work, poll))
    })
    .await
}

impl<T: Future<Output = R> + Send + Unpin + 'static, R: Send + 'static> Future for Detour<T, R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        self.advance(context, T::poll)
    }
}

type NextFrame = Option<Result<Frame<Bytes>, Status>>;

impl Body for Detour<tonic::body::Body, NextFrame> {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<NextFrame> {
        let next = ready!(self.advance(context, Body::poll_frame));
        Poll::Ready(next.unwrap_or_else(|error| Some(Err(status(error)))))
    }
}

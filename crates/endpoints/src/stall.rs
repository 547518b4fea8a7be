//! Tells a client that has stalled from one that is slow, idle, or waiting for its answer.
//!
//! A request only sets flags here. The one timer is its connection's.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Incoming, SizeHint};
use hyper::{Request, Version};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use tokio::time::sleep;

/// A silence is measured in so many steps, and may be noticed one step late.
const STEPS: u32 = 4;
pub(crate) const STALLED: &str = "the rest of the request never came; see --stall-timeout-secs";

/// What has happened on one connection.
#[derive(Default)]
pub(crate) struct Watch {
    has_moved: AtomicBool,
    has_asked: AtomicBool,
    /// Only there do bytes that belong to no request mean that another has begun.
    is_http1: AtomicBool,
    has_unclaimed_bytes: AtomicBool,
    waiting_bodies: Arc<Notify>,
}

impl Watch {
    pub fn admit(self: &Arc<Self>, request: Request<Incoming>) -> Request<RequestBody> {
        self.has_asked.store(true, Relaxed);
        self.is_http1.store(request.version() < Version::HTTP_2, Relaxed);
        self.has_unclaimed_bytes.store(false, Relaxed);
        let watch = self.clone();
        request.map(|body| RequestBody { body, watch, silence: None, has_stalled: false })
    }

    pub fn has_asked(&self) -> bool {
        self.has_asked.load(Relaxed)
    }

    /// Whether its first request, or the rest of a request's headers, is still to come.
    pub fn is_owed_a_head(&self) -> bool {
        !self.has_asked() || (self.is_http1.load(Relaxed) && self.has_unclaimed_bytes.load(Relaxed))
    }

    /// After each `time` of silence, fails the bodies that are awaited, and returns if `is_done`.
    pub async fn keep(&self, time: Option<Duration>, is_done: impl Fn(&Self) -> bool) {
        let Some(time) = time else { return std::future::pending().await };
        loop {
            let mut silent_steps = 0;
            while silent_steps < STEPS {
                sleep(time / STEPS).await;
                silent_steps =
                    if self.has_moved.swap(false, Relaxed) { 0 } else { silent_steps + 1 };
            }
            self.waiting_bodies.notify_waiters();
            if is_done(self) {
                return;
            }
        }
    }

    fn note_transfer<T>(&self, poll: Poll<T>, is_incoming: bool) -> Poll<T> {
        if poll.is_ready() {
            self.has_moved.store(true, Relaxed);
            self.has_unclaimed_bytes.store(is_incoming, Relaxed);
        }
        poll
    }
}

/// The body of a request, which fails if its connection goes silent while it is awaited.
pub(crate) struct RequestBody {
    body: Incoming,
    watch: Arc<Watch>,
    silence: Option<Pin<Box<OwnedNotified>>>,
    has_stalled: bool,
}

pub(crate) enum Interruption {
    Stalled,
    Broken(hyper::Error),
}

type Piece = Option<Result<Bytes, Interruption>>;

impl RequestBody {
    /// Of what is still to come.
    pub fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }

    pub fn has_ended(&self) -> bool {
        self.has_stalled || self.body.is_end_stream()
    }

    pub async fn next(&mut self) -> Piece {
        std::future::poll_fn(|context| self.poll_next(context, false)).await
    }

    /// With `may_pause`, the client may take as long as it likes.
    pub fn poll_next(&mut self, context: &mut Context<'_>, may_pause: bool) -> Poll<Piece> {
        if self.has_ended() {
            return Poll::Ready(None);
        }
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.silence = None;
            self.watch.has_unclaimed_bytes.store(false, Relaxed);
            return Poll::Ready(frame.map(|frame| {
                Ok(frame.map_err(Interruption::Broken)?.into_data().unwrap_or_default())
            }));
        }
        if may_pause {
            return Poll::Pending;
        }
        let silence = self.silence.get_or_insert_with(|| {
            // Until now, it may have been the server that held the client up.
            self.watch.has_moved.store(true, Relaxed);
            Box::pin(self.watch.waiting_bodies.clone().notified_owned())
        });
        ready!(silence.as_mut().poll(context));
        self.has_stalled = true;
        Poll::Ready(Some(Err(Interruption::Stalled)))
    }
}

/// A connection's stream, whose traffic is noted.
pub(crate) struct Watched<S>(pub S, pub Arc<Watch>);

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.0).poll_read(context, buffer);
        self.1.note_transfer(poll, true)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.0).poll_write(context, bytes);
        self.1.note_transfer(poll, false)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.0).poll_write_vectored(context, pieces);
        self.1.note_transfer(poll, false)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

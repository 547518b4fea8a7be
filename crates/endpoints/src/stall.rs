//! Tells a client that has stalled, or only trickles, from one that is idle or waiting for its answer.
//!
//! A request only sets flags here. The timers are its connection's.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use despina_serving::memory::{self, LEAST_COUNTED, Share};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::{Request, Version};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use tokio::time::sleep;

/// A stall is measured in so many steps, and may be noticed one step late.
const STEPS: u32 = 4;
/// In bytes a second. Less than this counts as standing still.
const LEAST_SPEED: f64 = 256.0;
pub(crate) const STALLED: &str = "the rest of the request never came; see --stall-timeout-secs";

/// What has happened on one connection.
#[derive(Default)]
pub(crate) struct Watch {
    /// Bytes in either direction, since the last step.
    moved: AtomicUsize,
    /// Whether the client has come to owe something since then, for which it gets the whole time.
    has_new_debt: AtomicBool,
    has_asked: AtomicBool,
    has_asked_lately: AtomicBool,
    /// Only there do bytes that belong to no request mean that another has begun.
    is_http1: AtomicBool,
    has_unclaimed_bytes: AtomicBool,
    has_written_last: AtomicBool,
    is_write_blocked: AtomicBool,
    /// Pieces of replies that the transport still holds, as it does while HTTP/2's window is shut.
    unsent: AtomicUsize,
    open_calls: AtomicUsize,
    waiting_bodies: Arc<Notify>,
}

/// A request, from its headers until the end of its reply.
pub(crate) struct Call(Arc<Watch>);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.open_calls.fetch_sub(1, Relaxed);
    }
}

impl Watch {
    pub fn admit(self: &Arc<Self>, request: Request<Incoming>) -> (Request<RequestBody>, Call) {
        self.open_calls.fetch_add(1, Relaxed);
        self.has_asked.store(true, Relaxed);
        self.has_asked_lately.store(true, Relaxed);
        self.is_http1.store(request.version() < Version::HTTP_2, Relaxed);
        self.has_unclaimed_bytes.store(false, Relaxed);
        let watch = self.clone();
        let request = request.map(|body| RequestBody {
            body,
            watch,
            silence: None,
            has_waited: false,
            has_stalled: false,
        });
        (request, Call(self.clone()))
    }

    pub fn speaks_http2(&self) -> bool {
        self.has_asked() && !self.is_http1.load(Relaxed)
    }

    pub fn has_open_calls(&self) -> bool {
        self.open_calls.load(Relaxed) > 0
    }

    pub fn has_unread_reply(&self) -> bool {
        self.is_write_blocked.load(Relaxed) || self.unsent.load(Relaxed) > 0
    }

    /// Returns once no request has begun for between one and two times `time`.
    pub async fn until_idle(&self, time: Option<Duration>) {
        let Some(time) = time else { return std::future::pending().await };
        sleep(time).await;
        while self.has_asked_lately.swap(false, Relaxed) {
            sleep(time).await;
        }
    }

    pub fn has_asked(&self) -> bool {
        self.has_asked.load(Relaxed)
    }

    /// Whether its first request, or the rest of a request's headers, is still to come.
    pub fn is_owed_a_head(&self) -> bool {
        !self.has_asked() || (self.is_http1.load(Relaxed) && self.has_unclaimed_bytes.load(Relaxed))
    }

    /// After each `time` of standing still, fails the bodies that are awaited, and returns if
    /// `is_done`.
    pub async fn keep(&self, time: Option<Duration>, is_done: impl Fn(&Self) -> bool) {
        let Some(time) = time else { return std::future::pending().await };
        let enough = (time.as_secs_f64() * LEAST_SPEED) as usize;
        loop {
            let (mut steps, mut moved) = (0, 0);
            while steps < STEPS {
                sleep(time / STEPS).await;
                (steps, moved) = (steps + 1, moved + self.moved.swap(0, Relaxed));
                if self.has_new_debt.swap(false, Relaxed) || moved >= enough {
                    (steps, moved) = (0, 0);
                }
            }
            self.waiting_bodies.notify_waiters();
            if is_done(self) {
                return;
            }
        }
    }

    fn note_read(&self, bytes: usize) {
        self.moved.fetch_add(bytes, Relaxed);
        self.has_unclaimed_bytes.store(true, Relaxed);
        if self.has_written_last.swap(false, Relaxed) && self.is_http1.load(Relaxed) {
            self.has_new_debt.store(true, Relaxed);
        }
    }

    fn note_write(&self, poll: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.is_write_blocked.store(poll.is_pending(), Relaxed);
        if let Poll::Ready(Ok(bytes)) = poll {
            self.moved.fetch_add(bytes, Relaxed);
            self.has_unclaimed_bytes.store(false, Relaxed);
            self.has_written_last.store(true, Relaxed);
        }
        poll
    }
}

/// The body of a reply, whose larger pieces are counted until they have been sent.
pub(crate) struct ReplyBody<B>(pub B, pub Call);

struct Unsent(Arc<Watch>);

impl Drop for Unsent {
    fn drop(&mut self) {
        self.0.unsent.fetch_sub(1, Relaxed);
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for ReplyBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.0).poll_frame(context)?);
        let Call(watch) = &self.1;
        let count = |data: Bytes| {
            if data.len() < LEAST_COUNTED {
                return data;
            }
            if watch.unsent.fetch_add(1, Relaxed) == 0 {
                watch.has_new_debt.store(true, Relaxed);
            }
            let companions = (Unsent(watch.clone()), Share::owed(data.len()));
            memory::attach(data, companions)
        };
        Poll::Ready(frame.map(|frame| Ok(frame.map_data(count))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

/// The body of a request, which fails if its connection stands still while it is awaited.
pub(crate) struct RequestBody {
    body: Incoming,
    watch: Arc<Watch>,
    silence: Option<Pin<Box<OwnedNotified>>>,
    has_waited: bool,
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

    /// What follows is another message, which has the whole time again.
    pub fn begin_anew(&mut self) {
        self.has_waited = false;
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
        // Until now, it may have been the server that held the client up.
        if !std::mem::replace(&mut self.has_waited, true) {
            self.watch.has_new_debt.store(true, Relaxed);
        }
        let notified = || Box::pin(self.watch.waiting_bodies.clone().notified_owned());
        let silence = self.silence.get_or_insert_with(notified);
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
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        self.1.note_read(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.0).poll_write(context, bytes);
        self.1.note_write(poll)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.0).poll_write_vectored(context, pieces);
        self.1.note_write(poll)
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

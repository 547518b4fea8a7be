//! Replies and their bodies.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::vec;

use bytes::Bytes;
use despina_serving::{Error, Result, failure};
use hyper::body::{Frame, SizeHint};
use hyper::header::{self, HeaderValue};
use serde::Serialize;

use super::generate::Event;
use crate::outbox;

pub(super) const JSON: &str = "application/json";

pub(super) type Reply = hyper::Response<Body>;

#[derive(Default)]
pub(crate) struct Body {
    /// Sent first, unless it is empty.
    start: Bytes,
    rest: Rest,
}

#[derive(Default)]
enum Rest {
    #[default]
    Nothing,
    /// Large tensors, which are sent from where they lie.
    Pieces(vec::IntoIter<Bytes>),
    Events(outbox::Receiver<Event>),
}

impl Body {
    pub(super) fn whole(bytes: impl Into<Bytes>) -> Self {
        Self { start: bytes.into(), rest: Rest::Nothing }
    }

    pub(super) fn in_pieces(start: Bytes, rest: Vec<Bytes>) -> Self {
        Self { start, rest: Rest::Pieces(rest.into_iter()) }
    }

    pub(super) fn of_events(first: Bytes, rest: outbox::Receiver<Event>) -> Self {
        Self { start: first, rest: Rest::Events(rest) }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let start = std::mem::take(&mut self.start);
        let next = match &mut self.rest {
            _ if !start.is_empty() => Some(start),
            Rest::Nothing => None,
            Rest::Pieces(pieces) => pieces.next(),
            Rest::Events(events) => ready!(events.poll_next(context))
                .map(|event| event.unwrap_or_else(Event::of_error).text),
        };
        Poll::Ready(next.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::Nothing => 0,
            Rest::Pieces(pieces) => pieces.as_slice().iter().map(Bytes::len).sum(),
            Rest::Events(_) => return SizeHint::new(),
        };
        SizeHint::with_exact((self.start.len() + rest) as u64)
    }
}

pub(super) fn typed(content_type: &'static str, body: Body) -> Reply {
    let mut reply = Reply::new(body);
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(super) fn json(value: &impl Serialize) -> Result<Reply> {
    Ok(json_text(serde_json::to_vec(value).map_err(unwritable)?))
}

pub(super) fn json_text(text: impl Into<Bytes>) -> Reply {
    typed(JSON, Body::whole(text))
}

pub(super) fn empty() -> Reply {
    Reply::default()
}

pub(super) fn unwritable(error: impl std::error::Error) -> Error {
    failure!(Internal, "cannot write the reply: {error}")
}

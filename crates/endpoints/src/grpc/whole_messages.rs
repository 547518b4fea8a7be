//! Holds each gRPC message back until all of it has arrived.
//!
//! The decoder reserves whatever length the five bytes before a message claim. This way it sees no
//! claim that is not backed by bytes. Messages are inflated here too, where their memory is counted.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use despina_serving::Code;
use despina_serving::memory::{LEAST_COUNTED, Share};
use hyper::body::{Body, Frame};
use tokio::time::{Sleep, sleep};
use tonic::Status;

use super::detour::Warning;
use super::status;
use crate::door::SizeLimit;
use crate::inflation::{MAX_INFLATION, inflate};
use crate::stall::{Interruption, RequestBody, STALLED};

/// A flag, and then the length in four bytes.
const PREFIX: usize = 5;
const COMPRESSED: u8 = 1;
const PAUSE: Duration = Duration::from_millis(100);
const MAX_TRIES: u32 = 100;

pub(super) struct WholeMessages {
    body: RequestBody,
    limit: SizeLimit,
    /// Whether the client may pause between messages.
    is_stream: bool,
    warning: Warning,
    /// It starts where a message does.
    arrived: BytesMut,
    /// A message that has been warned of.
    held: Option<Bytes>,
    /// One whose prefix has been passed on.
    inflated: Option<Bytes>,
    /// Of the messages so far. The decoder keeps a buffer of that size until the call ends.
    largest: usize,
    /// For that buffer and for `arrived`.
    share: Option<Share>,
    /// While the budget has no room: until the next try, and how many there have been.
    pause: Option<(Pin<Box<Sleep>>, u32)>,
}

impl WholeMessages {
    pub fn new(body: RequestBody, limit: SizeLimit, is_stream: bool, warning: Warning) -> Self {
        let (arrived, held, inflated, largest, share, pause) = Default::default();
        Self { body, limit, is_stream, warning, arrived, held, inflated, largest, share, pause }
    }

    fn count(&mut self) -> despina_serving::Result<()> {
        let bytes = self.arrived.len() + self.largest;
        match &mut self.share {
            Some(share) => share.resize(bytes)?,
            None if bytes < LEAST_COUNTED => {}
            None => self.share = Some(Share::for_request(bytes)?),
        }
        Ok(())
    }

    /// A stream waits a while for room, since a failure would end all the requests on it.
    fn poll_room(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Status>> {
        loop {
            if let Some((timer, _)) = &mut self.pause {
                ready!(timer.as_mut().poll(context));
            }
            let tries = self.pause.take().map_or(0, |(_, tries)| tries);
            match self.count() {
                Err(error)
                    if self.is_stream && error.code == Code::Unavailable && tries < MAX_TRIES =>
                {
                    self.pause = Some((Box::pin(sleep(PAUSE)), tries + 1));
                    self.body.begin_anew();
                }
                counted => return Poll::Ready(counted.map_err(status)),
            }
        }
    }

    /// What the decoder gets of `message` at first.
    fn pass_on(&mut self, message: Bytes) -> Result<Frame<Bytes>, Status> {
        if message[0] != COMPRESSED {
            return Ok(Frame::data(message));
        }
        let SizeLimit { bytes: limit, advice } = self.limit;
        let inflated = inflate(&message[PREFIX..], limit.min(u32::MAX as usize)).map_err(status)?;
        let inflated = inflated.ok_or_else(|| {
            Status::resource_exhausted(format!(
                "the message inflates to over {limit} bytes; {advice}"
            ))
        })?;
        self.largest = self.largest.max(inflated.len());
        self.count().map_err(status)?;
        let prefix = [&[0][..], &(inflated.len() as u32).to_be_bytes()].concat();
        self.inflated = Some(inflated).filter(|rest| !rest.is_empty());
        Ok(Frame::data(prefix.into()))
    }

    /// The size of the first message in `bytes`, with its prefix, if all of it is there.
    fn first_size(&self, bytes: &[u8]) -> Result<Option<usize>, Status> {
        let Some(&[_, ref length @ ..]) = bytes.first_chunk::<PREFIX>() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        let SizeLimit { bytes: limit, advice } = self.limit;
        if length > limit {
            return Err(Status::resource_exhausted(format!(
                "the message has {length} bytes, but the limit is {limit}; {advice}"
            )));
        }
        Ok(Some(PREFIX + length).filter(|&size| size <= bytes.len()))
    }

    fn poll_message(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, Status>>> {
        loop {
            let whole = self.first_size(&self.arrived)?;
            self.largest = self.largest.max(whole.unwrap_or(0));
            ready!(self.poll_room(context))?;
            if let Some(size) = whole {
                let message = self.arrived.split_to(size).freeze();
                // Otherwise the rest would keep all of the message's memory.
                if self.arrived.len() < size {
                    self.arrived = BytesMut::from(&self.arrived[..]);
                }
                return Poll::Ready(Some(Ok(message)));
            }
            let is_between = self.arrived.is_empty();
            let data = match ready!(self.body.poll_next(context, self.is_stream && is_between)) {
                Some(Ok(data)) => data,
                Some(Err(Interruption::Stalled)) => Err(Status::unavailable(STALLED))?,
                Some(Err(Interruption::Broken(error))) => Err(Status::from_error(error.into()))?,
                None if is_between => return Poll::Ready(None),
                None => Err(Status::invalid_argument("the call ends in the middle of a message"))?,
            };
            let is_small = data.len() < LEAST_COUNTED;
            if is_between && is_small && self.first_size(&data)? == Some(data.len()) {
                return Poll::Ready(Some(Ok(data)));
            }
            self.arrived.extend_from_slice(&data);
        }
    }
}

impl Body for WholeMessages {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if let Some(rest) = self.inflated.take() {
            return Poll::Ready(Some(Ok(Frame::data(rest))));
        }
        if let Some(message) = self.held.take() {
            return Poll::Ready(Some(self.pass_on(message)));
        }
        let Some(message) = ready!(self.poll_message(context)?) else { return Poll::Ready(None) };
        self.body.begin_anew();
        let inflation = if message[0] == 0 { 1 } else { MAX_INFLATION };
        if Warning::is_due(message.len().saturating_mul(inflation)) {
            self.held = Some(message);
            self.warning.give();
            return Poll::Pending;
        }
        Poll::Ready(Some(self.pass_on(message)))
    }
}

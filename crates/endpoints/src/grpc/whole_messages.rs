//! Holds each gRPC message back until all of it has arrived.
//!
//! The decoder reserves whatever length the five bytes before a message claim. This way it sees no
//! claim that is not backed by bytes.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use hyper::body::{Body, Frame, Incoming};
use tonic::Status;

/// A flag, and then the length in four bytes.
const PREFIX: usize = 5;

pub(super) struct WholeMessages {
    body: Incoming,
    limit: usize,
    /// It starts where a message does.
    arrived: BytesMut,
}

impl WholeMessages {
    pub fn new(body: Incoming, limit: usize) -> Self {
        Self { body, limit, arrived: BytesMut::new() }
    }

    /// The size of the first message in `bytes`, with its prefix, if all of it is there.
    fn first_size(&self, bytes: &[u8]) -> Result<Option<usize>, Status> {
        let Some(&[_, ref length @ ..]) = bytes.first_chunk::<PREFIX>() else { return Ok(None) };
        let (length, limit) = (u32::from_be_bytes(*length) as usize, self.limit);
        if length > limit {
            return Err(Status::resource_exhausted(format!(
                "the message has {length} bytes, but the limit is {limit}; \
                 see --grpc-max-input-size"
            )));
        }
        Ok(Some(PREFIX + length).filter(|&size| size <= bytes.len()))
    }
}

impl Body for WholeMessages {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let pass_on = |bytes| Poll::Ready(Some(Ok(Frame::data(bytes))));
        loop {
            if let Some(size) = self.first_size(&self.arrived)? {
                return pass_on(self.arrived.split_to(size).freeze());
            }
            let data = match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(frame) => frame.map_err(|error| Status::from_error(error.into()))?.into_data(),
                None if self.arrived.is_empty() => return Poll::Ready(None),
                None => Err(Status::invalid_argument("the call ends in the middle of a message"))?,
            };
            let data = data.unwrap_or_default();
            if self.arrived.is_empty() && self.first_size(&data)? == Some(data.len()) {
                return pass_on(data);
            }
            self.arrived.extend_from_slice(&data);
        }
    }
}

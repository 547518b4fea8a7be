//! Decodes an inference request only up to a number of fields, and within the memory budget.
//!
//! An empty input takes two bytes on the wire and hundreds in memory, so the limit on a message's
//! size does not bound what decoding it allocates.

use std::fmt;

use despina_serving::memory::{LEAST_COUNTED, Share};
use despina_serving::{Error, Result, require};
use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, decode_varint, skip_field};
use prost::{DecodeError, Message};

use super::messages::InferRequest;

const MAX_FIELDS: usize = 65_536;
const INPUTS: u32 = 5;
/// In typed contents, one byte can stand for an `int64`.
const MAX_EXPANSION: usize = 8;

#[derive(Default)]
pub struct BoundedInferRequest {
    request: InferRequest,
    fields: usize,
    shares: Vec<Share>,
    shortage: Option<Error>,
}

impl fmt::Debug for BoundedInferRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.request.fmt(f)
    }
}

impl BoundedInferRequest {
    pub(super) fn id(&self) -> &str {
        &self.request.id
    }

    pub(super) fn into_request(self) -> Result<InferRequest> {
        require!(
            self.fields <= MAX_FIELDS,
            "the request has {} tensors, contents and parameters, but the limit is {MAX_FIELDS}",
            self.fields
        );
        self.shortage.map_or(Ok(self.request), Err)
    }

    /// For the input with whose length `buffer` starts.
    fn make_room(&mut self, buffer: &impl Buf) {
        let length = decode_varint(&mut buffer.chunk()).unwrap_or(0).min(buffer.remaining() as u64);
        let most = length as usize * MAX_EXPANSION;
        if most >= LEAST_COUNTED {
            match Share::for_request(most) {
                Ok(share) => self.shares.push(share),
                Err(error) => self.shortage = Some(error.into()),
            }
        }
    }
}

impl Message for BoundedInferRequest {
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.fields += 1;
        if tag == INPUTS && self.fields <= MAX_FIELDS && self.shortage.is_none() {
            self.make_room(buffer);
        }
        if self.fields > MAX_FIELDS || self.shortage.is_some() {
            return skip_field(wire_type, tag, buffer, context);
        }
        self.request.merge_field(tag, wire_type, buffer, context)
    }

    fn encode_raw(&self, buffer: &mut impl BufMut) {
        self.request.encode_raw(buffer);
    }

    fn encoded_len(&self) -> usize {
        self.request.encoded_len()
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

//! Decodes an inference request only up to a number of fields.
//!
//! An empty input takes two bytes on the wire and hundreds in memory, so the limit on a message's
//! size does not bound what decoding it allocates.

use despina_serving::{Result, require};
use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, skip_field};
use prost::{DecodeError, Message};

use super::messages::InferRequest;

const MAX_FIELDS: usize = 65_536;

#[derive(Debug, Default)]
pub struct BoundedInferRequest {
    request: InferRequest,
    fields: usize,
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
        Ok(self.request)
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
        if self.fields > MAX_FIELDS {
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

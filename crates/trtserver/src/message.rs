//! `TRTSERVER_Protobuf`, and the types of the messages.

use std::ffi::c_char;

use crate::boundary::{Out, export};
use crate::handle::{self, Handle, Object};

#[allow(dead_code, clippy::enum_variant_names)]
pub mod schema {
    include!(concat!(env!("OUT_DIR"), "/nvidia.inferenceserver.rs"));
}

/// An encoded message.
pub struct Protobuf(Vec<u8>);

impl Object for Protobuf {
    const NAME: &str = "TRTSERVER_Protobuf";
}

impl Protobuf {
    pub fn new(message: &impl prost::Message) -> Self {
        Self(message.encode_to_vec())
    }
}

export! {
    fn TRTSERVER_ProtobufSerialize(
        protobuf: Handle<Protobuf>, base: Out<*const c_char>, byte_size: Out<usize>,
    ) {
        // An empty vector's address is not one that C may be given.
        base.set(if protobuf.0.is_empty() { c"".as_ptr() } else { protobuf.0.as_ptr().cast() })?;
        byte_size.set(protobuf.0.len())
    }

    fn TRTSERVER_ProtobufDelete(protobuf: Option<Handle<Protobuf>>) {
        handle::delete(protobuf)
    }
}

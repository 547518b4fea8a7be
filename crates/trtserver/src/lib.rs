//! `libtrtserver.so`: a door on [`despina_serving`] for programs that embed the server.
//!
//! `include/trtserver.h` is the contract, and each module has one of its kinds of object. No lock
//! that a call needs is held while the program's code runs, so a callback may call any function.

#![allow(unsafe_code)]

mod allocator;
mod boundary;
mod failure;
mod handle;
mod inference;
mod message;
mod metrics;
mod provider;
mod request_options;
mod response;
mod server;
mod server_options;
mod shared_memory;
mod status;
mod trace;

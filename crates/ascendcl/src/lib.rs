//! `libascendcl.so`. The headers under `include/` declare what it exports.
//!
//! Every function is written with [`export!`](boundary::export), which checks its raw arguments,
//! and turns errors and panics into codes. Handles are numbers in a table, never pointers.

#![allow(unsafe_code)]

mod aclnn;
mod boundary;
mod dump;
mod failure;
mod handle;
mod lifecycle;
mod log;
mod model;
mod runtime;
mod tensor_description;
mod types;
mod unsupported;

//! The core of the server: which models there are, what they accept, and when they run.
//!
//! It knows no protocol. A door looks a [`Model`] up in the [`Server`], hands it a [`Request`], and
//! is called back with a [`Response`] or an [`Error`].

pub mod config;
pub mod datatype;
mod error;
mod example;
mod executor;
pub mod logging;
pub mod metrics;
mod model;
pub mod parameters;
mod queue;
mod repository;
mod request;
mod scheduler;
mod server;
mod signature;
mod statistics;
pub mod strings;

pub use error::{Code, Error, Quoted, Result};
pub use model::Model;
pub use request::{NamedTensor, Request, Response};
pub use scheduler::Ticket;
pub use server::{EXTENSIONS, NAME, Server};
pub use signature::{Signature, TensorSpec};

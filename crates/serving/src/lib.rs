//! The core of the server: which models there are, what they accept, and when they run.
//!
//! It knows no protocol. A door looks a [`Model`] up in the [`Server`], hands it a [`Request`], and
//! is called back with a [`Response`] or an [`Error`].

mod backend;
mod cache;
pub mod check;
mod classification;
pub mod config;
mod context;
mod custom_metrics;
pub mod datatype;
pub mod embedding;
mod ensemble;
mod error;
mod example;
mod job;
pub mod logging;
pub mod memory;
pub mod metrics;
mod model;
mod parameters;
mod pressure;
mod repository;
mod request;
mod responder;
mod scheduler;
mod scratch;
mod server;
mod settings;
mod signature;
pub mod statistics;
pub mod strings;
pub mod trace;
pub mod tracing;
mod warmup;

pub use classification::Class;
pub use error::{Code, Error, Quoted, Result};
pub use job::Ticket;
pub use model::Model;
pub use parameters::Parameter;
pub use pressure::hold_back;
pub use repository::{IndexEntry, LoadOptions, Mirror, ModelState};
pub use request::{NamedTensor, Part, Request, Response, Sequence, SequenceId};
pub use scratch::Scratch;
pub use server::{NAME, Server};
pub use settings::{Control, Fallback, Limits, Settings, Source, default_python};
pub use signature::{Signature, TensorSpec};

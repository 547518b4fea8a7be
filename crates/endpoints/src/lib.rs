//! The HTTP, gRPC and metrics listeners. They translate, and know nothing of how a model runs.

mod call;
mod grpc;
mod http;
mod listeners;
mod metadata;

pub use listeners::{Address, Listeners, Settings};

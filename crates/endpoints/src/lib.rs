//! The HTTP, gRPC and metrics listeners. They translate, and know nothing of how a model runs.

mod access;
mod call;
mod forwarding;
mod grpc;
mod http;
mod listeners;
mod metadata;
mod parameters;
mod settings;

pub use access::Restriction;
pub use forwarding::HeaderPattern;
pub use listeners::Listeners;
pub use settings::{Address, GrpcSettings, HttpSettings, Settings, Tls};

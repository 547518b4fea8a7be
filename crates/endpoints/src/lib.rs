//! The HTTP, gRPC and metrics listeners. They translate, and know nothing of how a model runs.

mod access;
mod call;
mod connection;
mod delivery;
mod door;
mod forwarding;
mod grpc;
mod http;
mod inflation;
mod keys;
mod listeners;
mod metadata;
mod order;
mod outbox;
mod parameters;
mod port;
mod repository;
mod secrets;
mod settings;
mod shared_memory;
mod stall;
mod stamps;
mod statistics;
mod tls;

pub use access::Restriction;
pub use forwarding::HeaderPattern;
pub use listeners::Listeners;
pub use settings::{Address, GrpcSettings, HttpSettings, Settings, Tls};

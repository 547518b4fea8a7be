//! Where the listeners listen, and what they allow.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use crate::{HeaderPattern, Restriction};

/// The listeners' addresses and limits. The default is Triton's, but on loopback.
#[derive(Clone, Debug)]
pub struct Settings {
    pub http: HttpSettings,
    pub grpc: GrpcSettings,
    /// `None` opens no port for metrics.
    pub metrics: Option<Address>,
    /// A file of keys, one of which every call but a probe must show.
    pub api_keys: Option<PathBuf>,
    /// Whether clients may register shared memory, and pass tensors in it.
    pub allow_client_shm: bool,
    /// The most connections that one port holds open.
    pub max_connections: usize,
    /// How long a connection may stand still before its first request, or within a request or reply.
    pub stall_timeout: Option<Duration>,
    /// How long it is kept without a new request.
    pub idle_timeout: Option<Duration>,
    /// The threads that serve HTTP, and likewise gRPC. `None` is half the cores, and all of them.
    pub threads: Option<NonZero<usize>>,
    /// How long new requests are still taken after a signal, while the server is no longer ready.
    pub exit_delay: Duration,
    /// How long accepted requests may take to finish after that.
    pub exit_timeout: Duration,
}

/// Where to listen.
#[derive(Clone, Debug)]
pub struct Address {
    /// An IP address or a host name.
    pub host: String,
    /// Zero lets the system choose.
    pub port: u16,
}

#[derive(Clone, Debug)]
pub struct HttpSettings {
    /// `None` opens no port.
    pub address: Option<Address>,
    /// Lets other servers that also say so listen on the same port.
    pub reuse_port: bool,
    /// The most bytes in the body of a request, before and after it is inflated.
    pub max_input_size: usize,
    /// The headers that become parameters of an inference request.
    pub forwarded_headers: Option<HeaderPattern>,
    pub restrictions: Vec<Restriction>,
    pub tls: Option<Tls>,
}

#[derive(Clone, Debug)]
pub struct GrpcSettings {
    /// `None` opens no port.
    pub address: Option<Address>,
    /// Lets other servers that also say so listen on the same port.
    pub reuse_port: bool,
    /// The most bytes in a message, before and after it is inflated.
    pub max_input_size: usize,
    /// The metadata that becomes parameters of an inference request.
    pub forwarded_headers: Option<HeaderPattern>,
    /// Their keys are given without the prefix `triton-grpc-protocol-`.
    pub restrictions: Vec<Restriction>,
    pub tls: Option<Tls>,
    /// Compresses inference replies for the clients that accept gzip or deflate.
    pub compresses_replies: bool,
    /// How long a connection may be silent before it is pinged.
    pub keepalive_time: Duration,
    /// How long a ping may go unanswered before its connection is closed.
    pub keepalive_timeout: Duration,
    /// The age at which a connection is asked to make no more calls.
    pub max_connection_age: Option<Duration>,
    /// How long its calls may then go on. `None` is without end.
    pub max_connection_age_grace: Option<Duration>,
}

/// Files in PEM format.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The server's certificate, and then those that vouch for it.
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// With this, every client must show a certificate that one of these authorities signed.
    pub client_authorities: Option<PathBuf>,
}

impl Address {
    fn loopback(port: u16) -> Self {
        Self { host: "127.0.0.1".into(), port }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            http: HttpSettings::default(),
            grpc: GrpcSettings::default(),
            metrics: Some(Address::loopback(8002)),
            api_keys: None,
            allow_client_shm: false,
            max_connections: 16_384,
            // Between calls, tritonclient's asynchronous HTTP requests stand still.
            stall_timeout: Some(Duration::from_secs(300)),
            idle_timeout: Some(Duration::from_secs(3600)),
            threads: None,
            exit_delay: Duration::ZERO,
            exit_timeout: Duration::from_secs(30),
        }
    }
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self {
            address: Some(Address::loopback(8000)),
            reuse_port: false,
            max_input_size: 64 << 20,
            forwarded_headers: None,
            restrictions: Vec::new(),
            tls: None,
        }
    }
}

impl Default for GrpcSettings {
    fn default() -> Self {
        Self {
            address: Some(Address::loopback(8001)),
            reuse_port: false,
            max_input_size: 256 << 20,
            forwarded_headers: None,
            restrictions: Vec::new(),
            tls: None,
            compresses_replies: false,
            keepalive_time: Duration::from_secs(2 * 60 * 60),
            keepalive_timeout: Duration::from_secs(20),
            max_connection_age: None,
            max_connection_age_grace: None,
        }
    }
}

//! The flags for the ports, and for what clients may do on them.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use despina_endpoints::{
    Address, GrpcSettings, HeaderPattern, HttpSettings, Restriction, Settings, Tls,
};

use super::tls::TlsArgs;
use super::values::{Switch, milliseconds};

const LOOPBACK: &str = "127.0.0.1";

#[derive(clap::Args)]
pub struct NetworkArgs {
    #[command(flatten)]
    http: HttpArgs,

    #[command(flatten)]
    grpc: GrpcArgs,

    #[command(flatten)]
    tls: TlsArgs,

    /// Whether to serve /metrics
    #[arg(switch = "allow-metrics", default_value = "true", help_heading = "Metrics")]
    allow_metrics: bool,

    /// The address to listen on for /metrics [default: that of HTTP]
    #[arg(long, value_name = "HOST", help_heading = "Metrics")]
    metrics_address: Option<String>,

    /// The port for /metrics
    #[arg(long, value_name = "PORT", default_value_t = 8002, help_heading = "Metrics")]
    metrics_port: u16,

    /// Serve all but the health probes only to callers whose bearer token is a line of this file
    #[arg(long, value_name = "FILE", help_heading = "Access")]
    api_key_file: Option<PathBuf>,

    /// Whether clients may register shared memory, and pass tensors in it
    #[arg(switch = "allow-client-shm", default_value = "false", help_heading = "Access")]
    allow_client_shm: bool,

    /// Refuse connections while one port has this many
    #[arg(long, value_name = "COUNT", help_heading = "Limits")]
    #[arg(default_value_t = Settings::default().max_connections)]
    max_connections: usize,

    /// Give up a client that stands still this long before its first request, or within a request
    /// or a reply; 0 is never
    #[arg(long, value_name = "SECONDS", default_value_t = 300, help_heading = "Limits")]
    stall_timeout_secs: u32,

    /// Close a connection on which no request has begun for this long; 0 is never
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, help_heading = "Limits")]
    idle_timeout_secs: u32,

    /// After SIGTERM or SIGINT, report not ready but go on serving for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 0, help_heading = "Limits")]
    exit_delay_secs: u32,

    /// How long accepted requests may then take to finish
    #[arg(long, value_name = "SECONDS", default_value_t = 30, help_heading = "Limits")]
    exit_timeout_secs: u32,

    #[arg(skip)]
    pub has_tritons_defaults: bool,
}

impl NetworkArgs {
    pub fn settings(self) -> Result<Settings> {
        let host = self.metrics_address.filter(|host| !host.is_empty());
        let host = host.unwrap_or_else(|| self.http.http_address.clone());
        let [http_tls, grpc_tls] = self.tls.settings()?;
        let seconds = |count: u32| Duration::from_secs(count.into());
        let settings = Settings {
            api_keys: self.api_key_file,
            metrics: self.allow_metrics.then_some(Address { host, port: self.metrics_port }),
            allow_client_shm: self.allow_client_shm,
            max_connections: self.max_connections,
            stall_timeout: unless_zero(Some(seconds(self.stall_timeout_secs))),
            idle_timeout: unless_zero(Some(seconds(self.idle_timeout_secs))),
            threads: self.http.http_thread_count,
            exit_delay: seconds(self.exit_delay_secs),
            exit_timeout: seconds(self.exit_timeout_secs),
            http: self.http.settings(http_tls)?,
            grpc: self.grpc.settings(grpc_tls)?,
        };
        let doors = [&settings.http.address, &settings.grpc.address];
        if doors.iter().all(|address| address.is_none()) {
            log::warn!("with neither HTTP nor gRPC allowed, no client can reach a model");
        }
        let is_open = doors.into_iter().flatten().any(|address| address.host == "0.0.0.0");
        if self.has_tritons_defaults && is_open {
            log::info!(
                "listening on every address, as Triton does; --http-address={LOOPBACK} and \
                 --grpc-address={LOOPBACK} keep other machines out"
            );
        }
        Ok(settings)
    }
}

/// As in Triton, a time limit of zero is none.
fn unless_zero(time: Option<Duration>) -> Option<Duration> {
    time.filter(|time| !time.is_zero())
}

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
struct HttpArgs {
    /// Whether to serve HTTP
    #[arg(switch = "allow-http", default_value = "true")]
    allow_http: bool,

    /// The address to listen on for HTTP; 0.0.0.0 opens it to other machines
    #[arg(long, value_name = "HOST", default_value = LOOPBACK)]
    http_address: String,

    /// The port for HTTP; with 0, here and below, the system chooses
    #[arg(long, value_name = "PORT", default_value_t = 8000)]
    http_port: u16,

    /// Whether other servers that also say so may listen on the same port
    #[arg(switch = "reuse-http-port", default_value = "false")]
    reuse_http_port: bool,

    /// The threads that serve HTTP, and likewise those that serve gRPC [default: half the CPUs for
    /// HTTP and all for gRPC, up to 8]
    #[arg(long, value_name = "COUNT")]
    http_thread_count: Option<NonZero<usize>>,

    /// Pass the headers whose names match on to the model, as parameters
    #[arg(long, value_name = "REGEX")]
    http_header_forward_pattern: Option<HeaderPattern>,

    /// Serve these APIs only to callers that send the header KEY: VALUE; may be repeated
    #[arg(long, value_name = "APIS:KEY=VALUE", help_heading = "Access")]
    http_restricted_api: Vec<String>,

    /// Refuse HTTP bodies larger than this
    #[arg(long, value_name = "SIZE", default_value = "64MiB", help_heading = "Limits")]
    #[arg(value_parser = despina::parse_size)]
    http_max_input_size: usize,
}

impl HttpArgs {
    fn settings(self, tls: Option<Tls>) -> Result<HttpSettings> {
        let address = Address { host: self.http_address, port: self.http_port };
        Ok(HttpSettings {
            address: self.allow_http.then_some(address),
            reuse_port: self.reuse_http_port,
            max_input_size: self.http_max_input_size,
            forwarded_headers: self.http_header_forward_pattern,
            restrictions: restrictions("http-restricted-api", &self.http_restricted_api)?,
            tls,
        })
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Compression {
    None,
    Low,
    Medium,
    High,
}

#[derive(clap::Args)]
#[command(next_help_heading = "gRPC")]
struct GrpcArgs {
    /// Whether to serve gRPC
    #[arg(switch = "allow-grpc", default_value = "true")]
    allow_grpc: bool,

    /// The address to listen on for gRPC
    #[arg(long, value_name = "HOST", default_value = LOOPBACK)]
    grpc_address: String,

    /// The port for gRPC
    #[arg(long, value_name = "PORT", default_value_t = 8001)]
    grpc_port: u16,

    /// Whether other servers that also say so may listen on the same port
    #[arg(switch = "reuse-grpc-port", default_value = "false")]
    reuse_grpc_port: bool,

    /// Pass the metadata whose names match on to the model, as parameters
    #[arg(long, value_name = "REGEX")]
    grpc_header_forward_pattern: Option<HeaderPattern>,

    /// Any level but none compresses inference replies, all alike
    #[arg(long, value_name = "LEVEL", default_value = "none", ignore_case = true)]
    grpc_infer_response_compression_level: Compression,

    /// Ping a connection that has been silent for this long
    #[arg(long, value_name = "MS", default_value = "7200000", value_parser = milliseconds)]
    grpc_keepalive_time: Duration,

    /// Close a connection whose ping has gone unanswered for this long
    #[arg(long, value_name = "MS", default_value = "20000", value_parser = milliseconds)]
    grpc_keepalive_timeout: Duration,

    /// Ask a connection of this age to make no more calls
    #[arg(long, value_name = "MS", value_parser = milliseconds)]
    grpc_max_connection_age: Option<Duration>,

    /// How long its calls may then go on
    #[arg(long, value_name = "MS", value_parser = milliseconds)]
    grpc_max_connection_age_grace: Option<Duration>,

    /// Serve these APIs only to callers that send triton-grpc-protocol-KEY: VALUE; may be repeated
    #[arg(long, value_name = "APIS:KEY=VALUE", help_heading = "Access")]
    grpc_restricted_protocol: Vec<String>,

    /// Refuse gRPC requests larger than this
    #[arg(long, value_name = "SIZE", default_value = "256MiB", help_heading = "Limits")]
    #[arg(value_parser = despina::parse_size)]
    grpc_max_input_size: usize,
}

impl GrpcArgs {
    fn settings(self, tls: Option<Tls>) -> Result<GrpcSettings> {
        let address = Address { host: self.grpc_address, port: self.grpc_port };
        Ok(GrpcSettings {
            address: self.allow_grpc.then_some(address),
            reuse_port: self.reuse_grpc_port,
            max_input_size: self.grpc_max_input_size,
            forwarded_headers: self.grpc_header_forward_pattern,
            restrictions: restrictions("grpc-restricted-protocol", &self.grpc_restricted_protocol)?,
            tls,
            compresses_replies: self.grpc_infer_response_compression_level != Compression::None,
            keepalive_time: self.grpc_keepalive_time,
            keepalive_timeout: self.grpc_keepalive_timeout,
            max_connection_age: unless_zero(self.grpc_max_connection_age),
            max_connection_age_grace: unless_zero(self.grpc_max_connection_age_grace),
        })
    }
}

/// Parsed here, since the command line's own errors would repeat the secret.
fn restrictions(flag: &str, rules: &[String]) -> Result<Vec<Restriction>> {
    rules.iter().map(|rule| rule.parse().with_context(|| format!("--{flag}"))).collect()
}

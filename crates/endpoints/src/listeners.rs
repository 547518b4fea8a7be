//! Binds the ports, serves on them, and drains on a signal.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZero;
use std::sync::Arc;

use despina_serving::Server;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep, timeout_at};

use crate::access::Access;
use crate::connection::{Ending, Transport};
use crate::door::Door;
use crate::grpc::{self, Grpc};
use crate::http::{self, Http, Metrics};
use crate::keys::Keys;
use crate::port::{MAX_REFUSALS, Port};
use crate::shared_memory::{MAX_REGIONS, SharedMemory};
use crate::{Address, HttpSettings, Settings, repository};

/// These threads only move bytes; the cores belong to the models.
const MAX_NETWORK_THREADS: usize = 8;
/// File descriptors that connections leave for models, workers, shared memory and logs.
const SPARE_FILES: usize = 256;

/// Bound ports, which refuse connections as yet.
pub struct Listeners {
    http: Option<(Port, Access, Transport)>,
    grpc: Option<(Port, Access, Transport)>,
    metrics: Option<Port>,
    settings: Settings,
    runtime: Runtime,
    /// For the HTTP port alone.
    http_runtime: Runtime,
}

impl Listeners {
    /// Takes the ports and checks the settings, so that a mistake is known before any model is
    /// downloaded or loaded.
    pub fn bind(settings: Settings) -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let start = |usual: usize| {
            let usual = usual.min(MAX_NETWORK_THREADS);
            runtime::Builder::new_multi_thread()
                .thread_name("despina-network")
                .worker_threads(settings.threads.map_or(usual, NonZero::get))
                // However slow the repository, one for each core is left to convert large
                // messages, and one to wait on the drain.
                .max_blocking_threads(repository::MAX_THREADS + cores + 1)
                .enable_all()
                .build()
        };
        // An HTTP/1 request is so little work that spare threads spend more in waking each other
        // than they take off the busy ones.
        let (runtime, http_runtime) = (start(cores)?, start(cores.div_ceil(2))?);
        let bind = |door: &str, address: &Option<Address>, is_shared| {
            let _context = runtime.enter();
            let Some(address @ Address { host, port }) = address else { return Ok(None) };
            Port::bind(address, is_shared).map(Some).map_err(|error| {
                io::Error::other(format!(
                    "cannot listen on {host:?}, port {port}: {error}; \
                     see --{door}-address and --{door}-port"
                ))
            })
        };
        let Settings { http, grpc, metrics, .. } = &settings;
        let keys = settings.api_keys.as_deref().map(Keys::follow).transpose()?.map(Arc::new);
        let access = |restrictions, prefix| {
            Access::new(keys.clone(), restrictions, prefix).map_err(io::Error::other)
        };
        let http_access = access(&http.restrictions, "")?;
        let grpc_access = access(&grpc.restrictions, grpc::KEY_PREFIX)?;
        let http = match bind("http", &http.address, http.reuse_port)? {
            Some(port) => Some((port, http_access, Transport::for_http(&settings)?)),
            None => None,
        };
        let grpc = match bind("grpc", &grpc.address, grpc.reuse_port)? {
            Some(port) => Some((port, grpc_access, Transport::for_grpc(&settings)?)),
            None => None,
        };
        let metrics = bind("metrics", metrics, false)?;
        Ok(Self { http, grpc, metrics, settings, runtime, http_runtime })
    }

    /// A shell command that gets an answer from one of `server`'s models, which is run to be sure.
    /// It is empty if there is no HTTP port.
    pub fn example_command(&self, server: &Server) -> String {
        let Some((port, ..)) = &self.http else { return String::new() };
        let mut address = port.address;
        if address.ip().is_unspecified() {
            let (v4, v6) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
            address.set_ip(if address.is_ipv4() { v4 } else { v6 });
        }
        let HttpSettings { tls, max_input_size, .. } = &self.settings.http;
        let is_mutual = tls.as_ref().is_some_and(|tls| tls.client_authorities.is_some());
        let options = [
            (true, "curl"),
            (tls.is_some(), r#" --cacert "$CA_FILE""#),
            (is_mutual, r#" --cert "$CERT_FILE" --key "$KEY_FILE""#),
            (self.settings.api_keys.is_some(), r#" -H "Authorization: Bearer $API_KEY""#),
        ];
        let target = http::Target {
            origin: format!("{}://{address}", if tls.is_some() { "https" } else { "http" }),
            program: options.iter().filter(|option| option.0).map(|option| option.1).collect(),
            max_input_size: *max_input_size,
        };
        http::example_command(server, &target)
    }

    /// Of the HTTP port and the gRPC port.
    pub fn addresses(&self) -> [Option<SocketAddr>; 2] {
        [&self.http, &self.grpc].map(|door| door.as_ref().map(|(port, ..)| port.address))
    }

    /// Answers requests until SIGTERM or SIGINT, and then lets the accepted ones finish.
    ///
    /// `announce` is called once requests and signals are being handled.
    pub fn serve(self, server: Arc<Server>, announce: impl FnOnce()) -> io::Result<()> {
        let Self { http, grpc, metrics, settings, runtime, http_runtime } = self;
        let count = usize::from(http.is_some()) + usize::from(grpc.is_some());
        let regions = if settings.allow_client_shm { MAX_REGIONS } else { 0 };
        let (limit, regions) = share_files(settings.max_connections, count.max(1), regions);
        let shared_memory = Arc::new(SharedMemory::new(regions));
        let door = |access, forwarded_headers: &Option<_>, max_input_size| {
            Arc::new(Door {
                server: server.clone(),
                access,
                forwarded_headers: forwarded_headers.clone(),
                shared_memory: shared_memory.clone(),
                max_input_size,
            })
        };
        let outcome = runtime.block_on(async {
            let mut signals = Signals::catch()?;
            let (ending, mut ports, mut open) = (Ending::default(), JoinSet::new(), vec![]);
            if let Some((port, access, transport)) = http {
                open.push(format!("HTTP on {}", port.address));
                let own = &settings.http;
                let http = Http(door(access, &own.forwarded_headers, own.max_input_size));
                let _context = http_runtime.enter();
                ports.spawn(port.listen()?.serve(http, transport, limit, ending.child()));
            }
            if let Some((port, access, transport)) = grpc {
                open.push(format!("gRPC on {}", port.address));
                let own = &settings.grpc;
                let door = door(access, &own.forwarded_headers, own.max_input_size);
                let grpc = Grpc::new(door, own.compresses_replies, ending.closing.clone());
                ports.spawn(port.listen()?.serve(grpc, transport, limit, ending.child()));
            }
            if let Some(port) = metrics {
                open.push(format!("metrics on {}", port.address));
                let (metrics, limit) = (Metrics(server.clone()), Metrics::MAX_CONNECTIONS);
                let transport = Transport::plain(&settings);
                ports.spawn(port.listen()?.serve(metrics, transport, limit, ending.child()));
            }
            log::info!("listening: {}", open.join(", "));
            announce();

            tokio::select! {
                () = signals.next() => {}
                Some(ended) = ports.join_next() => return Ok(ended?),
            }
            tokio::select! {
                () = signals.next() => Err(io::Error::other("stopped early by a second signal")),
                outcome = drain(server.clone(), ending, ports, &settings) => outcome,
            }
        });
        // Dropping the runtime would wait for a run that has outlasted the timeout.
        runtime.shutdown_background();
        http_runtime.shutdown_background();
        outcome
    }
}

/// Raises the process's limit on open files so that each of `ports` can hold `wanted` connections,
/// beside `regions` of shared memory, and says how many of each there may be.
fn share_files(wanted: usize, ports: usize, regions: usize) -> (usize, usize) {
    let reserved = SPARE_FILES + Metrics::MAX_CONNECTIONS + (ports + 1) * MAX_REFUSALS;
    let needed = wanted.saturating_mul(ports).saturating_add(reserved + regions) as u64;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(u64::MAX);
    let raised = needed.min(maximum.unwrap_or(u64::MAX)).max(current);
    let files = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum })
        .map_or(current, |()| raised);
    if files >= needed {
        return (wanted, regions);
    }
    let regions = regions.min(files as usize / 4);
    let affordable = (files as usize).saturating_sub(reserved + regions) / ports;
    let affordable = affordable.max(MAX_REFUSALS).min(wanted);
    log::info!("{files} files may be open, so each port takes {affordable} connections");
    (affordable, regions)
}

/// The ports stay open while the models finish, so that late callers are told why they are refused.
async fn drain(
    server: Arc<Server>,
    Ending { leaving, closing }: Ending,
    ports: JoinSet<()>,
    &Settings { exit_delay, exit_timeout: timeout, .. }: &Settings,
) -> io::Result<()> {
    if !exit_delay.is_zero() {
        server.begin_leaving();
        leaving.cancel();
        log::info!("no longer ready; new requests are taken for {exit_delay:?} more");
        sleep(exit_delay).await;
    }
    log::info!("stopping; accepted requests will finish");
    let deadline = Instant::now() + timeout;
    spawn_blocking(move || server.stop(timeout)).await?.map_err(io::Error::other)?;
    closing.cancel();
    if timeout_at(deadline, ports.join_all()).await.is_err() {
        log::warn!("closing the connections that were still open {timeout:?} after the signal");
    }
    Ok(())
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self { terminate, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

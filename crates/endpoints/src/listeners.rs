//! Binds the three ports, serves on them, and drains on a signal.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use despina_serving::Server;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::{Address, Settings, grpc, http};

/// Connections that may wait to be accepted.
const BACKLOG: u32 = 4096;
/// These threads only move bytes; the cores belong to the models.
const MAX_NETWORK_THREADS: usize = 8;

/// Bound ports, on which nothing is answered yet.
pub struct Listeners {
    http: Port,
    grpc: Port,
    metrics: Port,
    settings: Settings,
    runtime: Runtime,
}

struct Port {
    listener: TcpListener,
    address: SocketAddr,
}

impl Listeners {
    /// Takes the ports, so that a clash is known before any model is downloaded or loaded.
    pub fn bind(settings: Settings) -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let runtime = runtime::Builder::new_multi_thread()
            .thread_name("despina-network")
            .worker_threads(cores.min(MAX_NETWORK_THREADS))
            // One for each core to convert large messages, and one to wait on the drain.
            .max_blocking_threads(cores + 1)
            .enable_all()
            .build()?;
        let bind = |door: &str, address: &Option<Address>| {
            let address =
                address.as_ref().ok_or_else(|| io::Error::other("every port is needed"))?;
            let _context = runtime.enter();
            Port::bind(address).map_err(|error| {
                let Address { host, port } = address;
                io::Error::other(format!(
                    "cannot listen on {host:?}, port {port}: {error}; \
                     see --{door}-address and --{door}-port"
                ))
            })
        };
        let http = bind("http", &settings.http.address)?;
        let grpc = bind("grpc", &settings.grpc.address)?;
        let metrics = bind("metrics", &settings.metrics)?;
        Ok(Self { http, grpc, metrics, settings, runtime })
    }

    /// A shell command that gets an answer from one of `server`'s models, which is run to be sure.
    pub fn example_command(&self, server: &Server) -> String {
        let mut address = self.http.address;
        if address.ip().is_unspecified() {
            let (v4, v6) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
            address.set_ip(if address.is_ipv4() { v4 } else { v6 });
        }
        http::example_command(server, address, self.settings.http.max_input_size)
    }

    /// Answers requests until SIGTERM or SIGINT, and then lets the accepted ones finish.
    ///
    /// `announce` is called once requests and signals are being handled.
    pub fn serve(self, server: impl Into<Arc<Server>>, announce: impl FnOnce()) -> io::Result<()> {
        let Self { http, grpc, metrics, settings, runtime } = self;
        let server = server.into();
        let outcome = runtime.block_on(async {
            let mut signals = Signals::catch()?;
            let addresses = [&http, &grpc, &metrics].map(|port| port.address);
            let (closing, mut doors) = (CancellationToken::new(), JoinSet::new());
            let routes = http::routes(server.clone(), settings.http.max_input_size);
            doors.spawn(serve_http(http, routes, closing.clone()));
            doors.spawn(serve_http(metrics, http::metrics_routes(server.clone()), closing.clone()));
            let (health, service) = grpc::services(server.clone(), settings.grpc.max_input_size);
            doors.spawn(grpc::serve(grpc.listener, service, closing.clone()));
            let [http, grpc, metrics] = addresses;
            log::info!("listening: HTTP on {http}, gRPC on {grpc}, metrics on {metrics}");
            announce();

            tokio::select! {
                () = signals.next() => log::info!("stopping; accepted requests will finish"),
                Some(ended) = doors.join_next() => return ended?,
            }
            health.set_service_status("", tonic_health::ServingStatus::NotServing).await;
            tokio::select! {
                () = signals.next() => Err(io::Error::other("stopped early by a second signal")),
                outcome = drain(server, closing, doors, settings.exit_timeout) => outcome,
            }
        });
        // Dropping the runtime would wait for a run that has outlasted the timeout.
        runtime.shutdown_background();
        outcome
    }
}

impl Port {
    fn bind(Address { host, port }: &Address) -> io::Result<Self> {
        let host = host.trim_start_matches('[').trim_end_matches(']');
        // A name such as `localhost` has both kinds of address, and more clients try IPv4.
        let address = (host, *port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or_else(|| io::Error::other("the name has no address"))?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self { address: socket.local_addr()?, listener: socket.listen(BACKLOG)? })
    }
}

async fn serve_http(port: Port, routes: Router, closing: CancellationToken) -> io::Result<()> {
    // This fails only on a connection that is already broken.
    let listener = port.listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    axum::serve(listener, routes.into_make_service())
        .with_graceful_shutdown(closing.cancelled_owned())
        .await
}

/// The ports stay open while the models finish, so that late callers are told why they are refused.
async fn drain(
    server: Arc<Server>,
    closing: CancellationToken,
    doors: JoinSet<io::Result<()>>,
    timeout: Duration,
) -> io::Result<()> {
    let deadline = Instant::now() + timeout;
    spawn_blocking(move || server.stop(timeout)).await?.map_err(io::Error::other)?;
    closing.cancel();
    if timeout_at(deadline, doors.join_all()).await.is_err() {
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

//! One listening socket, and the connections that it accepts.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::Address;
use crate::connection::{Ending, Protocol, Transport};

/// Connections that may wait to be accepted.
const BACKLOG: u32 = 4096;
/// So many connections past the limit are told why they are refused. Any more are just closed.
pub(crate) const MAX_REFUSALS: usize = 64;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);
/// Balancers and overlay networks forget a silent connection after as little as four minutes.
const KEEPALIVE_TIME: Duration = Duration::from_secs(60);

/// It is taken, but refuses connections, so that neither a TCP probe nor a client of a shared port
/// takes a server that is still loading for one that is ready.
pub(crate) struct Port {
    socket: TcpSocket,
    pub address: SocketAddr,
}

pub(crate) struct OpenPort {
    listener: TcpListener,
    address: SocketAddr,
}

impl Port {
    pub fn bind(Address { host, port }: &Address, is_shared: bool) -> io::Result<Self> {
        let host = host.trim_start_matches('[').trim_end_matches(']');
        // A name such as `localhost` has both kinds of address, and more clients try IPv4.
        let address = (host, *port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or_else(|| io::Error::other("the name has no address"))?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseport(is_shared)?;
        // Connections inherit this, so that a peer that vanished gives its place back in the end.
        SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_TIME))?;
        // Reuse is only for a port that ended connections still hold, since it would let others
        // bind this one too until it listens.
        socket.bind(address).or_else(|_| {
            socket.set_reuseaddr(true)?;
            socket.bind(address)
        })?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    pub fn listen(self) -> io::Result<OpenPort> {
        let Self { socket, address } = self;
        let listener = socket.set_reuseaddr(true).and_then(|()| socket.listen(BACKLOG));
        let explain = |error| io::Error::other(format!("cannot listen on {address}: {error}"));
        Ok(OpenPort { listener: listener.map_err(explain)?, address })
    }
}

impl OpenPort {
    /// Answers until it is closing, and returns once the connections have ended too.
    pub async fn serve(
        self,
        protocol: impl Protocol,
        transport: Transport,
        max_connections: usize,
        ending: Ending,
    ) {
        let (protocol, transport) = (Arc::new(protocol), Arc::new(transport));
        let places = Arc::new(Semaphore::new(max_connections.min(Semaphore::MAX_PERMITS)));
        let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
        let mut connections = JoinSet::new();
        loop {
            let stream = tokio::select! {
                () = ending.closing.cancelled() => break,
                Some(_) = connections.join_next() => continue,
                stream = self.accept() => stream,
            };
            let (place, exceeded_limit) = match places.clone().try_acquire_owned() {
                Ok(place) => (Ok(place), None),
                Err(_) => (refusals.clone().try_acquire_owned(), Some(max_connections)),
            };
            let Ok(place) = place else { continue };
            let (protocol, transport) = (protocol.clone(), transport.clone());
            let ending = ending.child();
            connections.spawn(async move {
                transport.serve(stream, protocol, exceeded_limit, ending).await;
                drop(place);
            });
        }
        drop(self);
        while connections.join_next().await.is_some() {}
    }

    async fn accept(&self) -> tokio::net::TcpStream {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => return stream,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    log::warn!("cannot accept a connection on {}: {error}", self.address);
                    sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }
}

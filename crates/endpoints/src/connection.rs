//! The life of one connection: its handshake, its requests and its end.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::{GrpcSettings, tls};

const HANDSHAKE_TIME: Duration = Duration::from_secs(20);
/// How long a connection past the limit has to ask, and then again to read its refusal.
const REFUSAL_TIME: Duration = Duration::from_secs(1);
const MAX_STREAMS: u32 = 16_384;
const STREAM_WINDOW: u32 = 2 << 20;

/// What answers the requests of a port.
pub(crate) trait Protocol: Send + Sync + 'static {
    type Body: Body<Data = Bytes, Error: Error + Send + Sync> + Send + 'static;

    /// `exceeded_limit` is the limit on connections, if the request's own is past it.
    fn answer(
        &self,
        request: Request<Incoming>,
        exceeded_limit: Option<usize>,
    ) -> impl Future<Output = Response<Self::Body>> + Send;
}

/// How the connections of a port are carried.
pub(crate) struct Transport {
    http: Builder<TokioExecutor>,
    tls: Option<TlsAcceptor>,
    max_age: Option<Duration>,
    grace: Option<Duration>,
}

impl Transport {
    /// HTTP/1, and HTTP/2 for a client that starts with it.
    pub fn plain() -> Self {
        let mut http = Builder::new(TokioExecutor::new());
        http.http2()
            .max_concurrent_streams(MAX_STREAMS)
            // Many deadlines passing at once look like an attack to the default of 20, which would
            // end the connection under the patient callers too.
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            .max_header_list_size(64 << 10)
            .initial_stream_window_size(STREAM_WINDOW)
            // A stream that is not being read keeps its share, and must leave some for the others.
            .initial_connection_window_size(32 * STREAM_WINDOW);
        Self { http, tls: None, max_age: None, grace: None }
    }

    pub fn for_grpc(settings: &GrpcSettings) -> io::Result<Self> {
        let mut http = Self::plain().http.http2_only();
        http.http2()
            .timer(TokioTimer::new())
            .auto_date_header(false)
            .keep_alive_interval(Some(settings.keepalive_time).filter(|time| !time.is_zero()))
            .keep_alive_timeout(settings.keepalive_timeout);
        Ok(Self {
            http,
            tls: settings.tls.as_ref().map(tls::acceptor).transpose()?,
            max_age: settings.max_connection_age,
            grace: settings.max_connection_age_grace,
        })
    }

    pub async fn serve(
        &self,
        stream: TcpStream,
        protocol: Arc<impl Protocol>,
        exceeded_limit: Option<usize>,
        closing: CancellationToken,
    ) {
        // This fails only on a connection that is already broken.
        drop(stream.set_nodelay(true));
        let Some(tls) = &self.tls else {
            return self.exchange(stream, protocol, exceeded_limit, closing).await;
        };
        let handshake = timeout(HANDSHAKE_TIME, tls.accept(stream));
        match closing.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => self.exchange(stream, protocol, exceeded_limit, closing).await,
            Some(Ok(Err(error))) => log::debug!("a TLS handshake failed: {error}"),
            _ => {}
        }
    }

    async fn exchange(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        protocol: Arc<impl Protocol>,
        exceeded_limit: Option<usize>,
        closing: CancellationToken,
    ) {
        let has_asked = &AtomicBool::new(false);
        let service = service_fn(move |request| {
            has_asked.store(true, Ordering::Relaxed);
            let protocol = protocol.clone();
            async move { Ok::<_, Infallible>(protocol.answer(request, exceeded_limit).await) }
        });
        let (age, grace) = match exceeded_limit {
            Some(_) => (Some(REFUSAL_TIME), Some(REFUSAL_TIME)),
            None => (self.max_age, self.grace),
        };
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        let grace = tokio::select! {
            biased;
            _ = &mut connection => return,
            // One that never asked is owed nothing, and may never answer the goodbye.
            () = closing.cancelled() => (!has_asked.load(Ordering::Relaxed)).then_some(REFUSAL_TIME),
            () = elapse(age) => grace,
        };
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            _ = connection => {}
            () = elapse(grace) => {}
        }
    }
}

/// `None` never does.
async fn elapse(time: Option<Duration>) {
    match time {
        Some(time) => sleep(time).await,
        None => std::future::pending().await,
    }
}

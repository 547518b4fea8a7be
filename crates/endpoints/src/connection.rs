//! The life of one connection: its handshake, its requests and its end.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::body::Body;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::secrets::Renewed;
use crate::stall::{ReplyBody, RequestBody, Watch, Watched};
use crate::{Settings, call, tls};

const HANDSHAKE_TIME: Duration = Duration::from_secs(20);
/// How long a connection past the limit has to ask, and then again to read its refusal.
const REFUSAL_TIME: Duration = Duration::from_secs(1);
/// The silence that counts as a stall on a connection that is being closed.
const LAST_PATIENCE: Duration = Duration::from_secs(1);
const MAX_STREAMS: u32 = 16_384;
const STREAM_WINDOW: u32 = 2 << 20;

/// What answers the requests of a port.
pub(crate) trait Protocol: Send + Sync + 'static {
    type Body: Body<Data = Bytes, Error: Error + Send + Sync> + Send + Unpin + 'static;

    /// `exceeded_limit` is the limit on connections, if the request's own is past it.
    fn answer(
        &self,
        request: Request<RequestBody>,
        exceeded_limit: Option<usize>,
    ) -> impl Future<Output = Response<Self::Body>> + Send;

    /// The reply to a request that could not be answered.
    fn fail(error: despina_serving::Error) -> Response<Self::Body>;
}

/// The two steps of a stop.
#[derive(Default)]
pub(crate) struct Ending {
    /// Requests are still answered, but clients are asked to connect anew, and so elsewhere.
    pub leaving: CancellationToken,
    pub closing: CancellationToken,
}

impl Ending {
    /// Tokens of a connection's own, since polling a shared one takes a lock.
    pub fn child(&self) -> Self {
        Self { leaving: self.leaving.child_token(), closing: self.closing.child_token() }
    }
}

/// How the connections of a port are carried.
pub(crate) struct Transport {
    http: Builder<TokioExecutor>,
    tls: Option<Renewed<TlsAcceptor>>,
    max_age: Option<Duration>,
    grace: Option<Duration>,
    stall_timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
}

impl Transport {
    /// HTTP/1, and HTTP/2 for a client that starts with it.
    pub fn plain(&Settings { stall_timeout, idle_timeout, .. }: &Settings) -> Self {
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
        Self { http, tls: None, max_age: None, grace: None, stall_timeout, idle_timeout }
    }

    pub fn for_http(settings: &Settings) -> io::Result<Self> {
        let tls = settings.http.tls.as_ref().map(|files| tls::follow(files, &["h2", "http/1.1"]));
        Ok(Self { tls: tls.transpose()?, ..Self::plain(settings) })
    }

    pub fn for_grpc(settings: &Settings) -> io::Result<Self> {
        let (plain, own) = (Self::plain(settings), &settings.grpc);
        let mut http = plain.http.http2_only();
        http.http2()
            .timer(TokioTimer::new())
            .auto_date_header(false)
            .keep_alive_interval(Some(own.keepalive_time).filter(|time| !time.is_zero()))
            .keep_alive_timeout(own.keepalive_timeout);
        Ok(Self {
            http,
            tls: own.tls.as_ref().map(|files| tls::follow(files, &["h2"])).transpose()?,
            max_age: own.max_connection_age,
            grace: own.max_connection_age_grace,
            ..plain
        })
    }

    pub async fn serve(
        &self,
        stream: TcpStream,
        protocol: Arc<impl Protocol>,
        exceeded_limit: Option<usize>,
        ending: Ending,
    ) {
        // This fails only on a connection that is already broken.
        drop(stream.set_nodelay(true));
        let Some(tls) = &self.tls else {
            return self.exchange(stream, protocol, exceeded_limit, ending).await;
        };
        let handshake = timeout(HANDSHAKE_TIME, tls.with(|tls| tls.accept(stream)));
        match ending.closing.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => self.exchange(stream, protocol, exceeded_limit, ending).await,
            Some(Ok(Err(error))) => log::debug!("a TLS handshake failed: {error}"),
            _ => {}
        }
    }

    async fn exchange<P: Protocol>(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        protocol: Arc<P>,
        exceeded_limit: Option<usize>,
        Ending { leaving, closing }: Ending,
    ) {
        let (watch, leaving) = (&Arc::new(Watch::default()), &leaving);
        let service = service_fn(move |request| {
            let (protocol, (request, call)) = (protocol.clone(), watch.admit(request));
            let is_last = !watch.speaks_http2() && leaving.is_cancelled();
            async move {
                let answer = pin!(protocol.answer(request, exceeded_limit));
                let mut reply = call::contained(answer).await.unwrap_or_else(P::fail);
                // Closing it between requests would lose one that is on its way.
                if is_last {
                    reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(reply.map(|body| ReplyBody(body, call)))
            }
        });
        let (age, grace) = match exceeded_limit {
            Some(_) => (Some(REFUSAL_TIME), Some(REFUSAL_TIME)),
            None => (self.max_age, self.grace),
        };
        let dismissal = async {
            leaving.cancelled().await;
            while !watch.speaks_http2() {
                sleep(LAST_PATIENCE / 4).await;
            }
        };
        let has_stalled = |watch: &Watch| watch.is_owed_a_head() || watch.has_unread_reply();
        let stream = TokioIo::new(Watched(stream, watch.clone()));
        let mut connection = pin!(self.http.serve_connection(stream, service));
        let grace = tokio::select! {
            biased;
            _ = &mut connection => return,
            () = closing.cancelled() => None,
            () = dismissal => None,
            () = elapse(age) => grace,
            () = watch.until_idle(self.idle_timeout) => None,
            () = watch.keep(self.stall_timeout, has_stalled) => match watch.has_unread_reply() {
                true => return,
                false => None,
            },
        };
        // Requests whose headers have come are still answered.
        connection.as_mut().graceful_shutdown();
        let give_up = async {
            let is_lost = |watch: &Watch| watch.has_unread_reply() || !watch.has_open_calls();
            let silence = watch.keep(self.stall_timeout, is_lost);
            if !watch.has_asked() || closing.run_until_cancelled(silence).await.is_none() {
                // One that never asked is owed nothing, and may never answer the goodbye.
                watch.keep(Some(LAST_PATIENCE), |watch| !watch.has_asked()).await;
            }
        };
        tokio::select! {
            _ = connection => {}
            () = elapse(grace) => {}
            () = give_up => {}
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

#[cfg(test)]
mod tests {
    use http_body_util::Full;
    use hyper::StatusCode;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    struct Faulty;

    impl Protocol for Faulty {
        type Body = Full<Bytes>;

        async fn answer(
            &self,
            request: Request<RequestBody>,
            _: Option<usize>,
        ) -> Response<Self::Body> {
            tokio::task::yield_now().await;
            match request.uri().path() {
                "/here" => panic!("internals"),
                "/elsewhere" => {
                    call::elsewhere(|| panic!("internals")).await.unwrap_or_else(Self::fail)
                }
                _ => Response::default(),
            }
        }

        fn fail(error: despina_serving::Error) -> Response<Self::Body> {
            let reply = Response::builder().status(StatusCode::INTERNAL_SERVER_ERROR);
            reply.body(error.message.into()).unwrap()
        }
    }

    #[tokio::test]
    async fn a_panic_fails_one_request_and_its_connection_goes_on() {
        let (mut client, server) = duplex(4096);
        let requests = "GET /here HTTP/1.1\r\n\r\nGET /elsewhere HTTP/1.1\r\n\r\n\
                        GET / HTTP/1.1\r\nConnection: close\r\n\r\n";
        client.write_all(requests.as_bytes()).await.unwrap();
        let transport = Transport::plain(&Settings::default());
        transport.exchange(server, Arc::new(Faulty), None, Ending::default()).await;
        let mut replies = String::new();
        client.read_to_string(&mut replies).await.unwrap();
        let statuses: Vec<_> = replies.split("HTTP/1.1 ").skip(1).map(|rest| &rest[..3]).collect();
        assert_eq!(statuses, ["500", "500", "200"]);
        assert_eq!(replies.matches("a defect in the server").count(), 2);
        assert!(!replies.contains("internals"));
    }
}

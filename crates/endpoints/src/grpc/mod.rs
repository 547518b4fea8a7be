//! The gRPC door: it admits a call, and hands it to the inference service or the health service.

mod bounded;
mod contents;
mod detour;
mod health;
mod infer;
mod repository;
mod service;
mod settings;
mod stream;
mod whole_messages;

pub(crate) mod messages {
    tonic::include_proto!("inference");
}

use std::sync::Arc;
use std::time::Duration;

use despina_serving::{Code, Error, Quoted};
use hyper::header::{self, HeaderMap};
use hyper::{Request, Response};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::codec::CompressionEncoding;
use tonic::codegen::Service as _;

use self::detour::{Detour, Warning};
use self::health::{Health, HealthServer};
use self::messages::grpc_inference_service_server::GrpcInferenceServiceServer;
use self::service::Service;
use self::whole_messages::WholeMessages;
use crate::access::{Api, Caller, Denial, NO_KEY};
use crate::connection::Protocol;
use crate::door::Door;
use crate::stall::RequestBody;

/// What comes before the key of a restriction, in the name of its metadata.
pub(crate) const KEY_PREFIX: &str = "triton-grpc-protocol-";
/// An error travels in a header, and clients drop headers of more than 8 KiB once escaped.
const MAX_ERROR_LENGTH: usize = 2000;
const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";
const STREAM: &str = "/inference.GRPCInferenceService/ModelStreamInfer";
const LOAD: &str = "/inference.GRPCInferenceService/RepositoryModelLoad";

pub(crate) struct Grpc {
    door: Arc<Door>,
    inference: GrpcInferenceServiceServer<Service>,
    health: HealthServer<Health>,
}

impl Grpc {
    /// Streams take no more requests after `closing`.
    pub fn new(door: Arc<Door>, compresses_replies: bool, closing: CancellationToken) -> Self {
        let service = Service { door: door.clone(), compresses_replies, closing };
        let mut inference = GrpcInferenceServiceServer::new(service);
        let mut health = HealthServer::new(Health(door.server.clone()));
        for encoding in [CompressionEncoding::Gzip, CompressionEncoding::Deflate] {
            inference = inference.accept_compressed(encoding);
            health = health.accept_compressed(encoding);
            if compresses_replies {
                inference = inference.send_compressed(encoding);
            }
        }
        Self { door, inference, health }
    }

    fn admit(&self, path: &str, caller: Caller<'_>) -> Result<Api, Status> {
        let api = api_of(path);
        self.door.access.check(&self.door.server, api, caller).map_err(|denial| match denial {
            Denial::Unauthenticated => Status::unauthenticated(NO_KEY),
            Denial::Restricted(key) => Status::unavailable(format!(
                "This protocol is restricted, expecting header '{key}'"
            )),
            Denial::Crowded(message) => Status::unavailable(message),
        })?;
        api.ok_or_else(|| Status::unimplemented(format!("no method {}", Quoted(path))))
    }
}

impl Protocol for Grpc {
    type Body = tonic::body::Body;

    async fn answer(
        &self,
        mut request: Request<RequestBody>,
        exceeded_limit: Option<usize>,
    ) -> Response<Self::Body> {
        let caller = Caller { headers: request.headers(), exceeded_limit };
        let path = request.uri().path();
        let api = match self.admit(path, caller) {
            Ok(api) => api,
            Err(status) => return status.into_http(),
        };
        let is_stream = path == STREAM;
        let limit = self.door.size_limit(api, path == LOAD, "see --grpc-max-input-size");
        let time_allowed = time_allowed(request.headers());
        if self.door.forwarded_headers.is_some() {
            // These belong to the transport, and are no part of a client's metadata.
            for name in [header::TE, header::CONTENT_TYPE] {
                request.headers_mut().remove(name);
            }
        }
        let warning = Warning::default();
        if is_stream {
            // Its messages are read by a task of its own.
            request.extensions_mut().insert(warning.clone());
        }
        let request =
            request.map(|body| WholeMessages::new(body, limit, is_stream, warning.clone()));
        let call = match request.uri().path() {
            HEALTH_CHECK => {
                self.health.clone().max_decoding_message_size(limit.bytes).call(request)
            }
            _ => self.inference.clone().max_decoding_message_size(limit.bytes).call(request),
        };
        let call = Detour::new(call, if is_stream { Warning::default() } else { warning });
        let outcome = match time_allowed {
            None => call.await,
            Some(time) => match tokio::time::timeout(time, call).await {
                Ok(outcome) => outcome,
                Err(_) => return Status::deadline_exceeded("Deadline Exceeded").into_http(),
            },
        };
        let mut response = outcome.map_or_else(Self::fail, |Ok(response)| response);
        match response.extensions_mut().remove::<Warning>() {
            Some(warning) => response.map(|body| Self::Body::new(Detour::new(body, warning))),
            None => response,
        }
    }

    fn fail(error: Error) -> Response<Self::Body> {
        status(error).into_http()
    }
}

/// A method that is not listed here cannot be called.
fn api_of(path: &str) -> Option<Api> {
    if path == HEALTH_CHECK {
        return Some(Api::Health);
    }
    Some(match path.strip_prefix("/inference.GRPCInferenceService/")? {
        "ModelInfer" | "ModelStreamInfer" => Api::Inference,
        "ServerLive" | "ServerReady" | "ModelReady" => Api::Health,
        "ServerMetadata" | "ModelMetadata" => Api::Metadata,
        "ModelConfig" => Api::ModelConfig,
        "ModelStatistics" => Api::Statistics,
        "RepositoryIndex" | "RepositoryModelLoad" | "RepositoryModelUnload" => Api::ModelRepository,
        "SystemSharedMemoryStatus"
        | "SystemSharedMemoryRegister"
        | "SystemSharedMemoryUnregister"
        | "CudaSharedMemoryStatus"
        | "CudaSharedMemoryRegister"
        | "CudaSharedMemoryUnregister" => Api::SharedMemory,
        "TraceSetting" => Api::Trace,
        "LogSettings" => Api::Logging,
        _ => return None,
    })
}

/// A client cancels its call at the deadline, but may have vanished by then.
fn time_allowed(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

fn status(Error { code, mut message }: Error) -> Status {
    message.truncate(message.floor_char_boundary(MAX_ERROR_LENGTH));
    match code {
        Code::InvalidArgument => Status::invalid_argument(message),
        Code::NotFound => Status::not_found(message),
        Code::AlreadyExists => Status::already_exists(message),
        Code::Unavailable => Status::unavailable(message),
        Code::Unsupported => Status::unimplemented(message),
        Code::Cancelled => Status::cancelled(message),
        Code::Internal => Status::internal(message),
    }
}

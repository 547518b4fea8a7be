//! The gRPC door: `inference.GRPCInferenceService` and the standard health service.

mod bounded;
mod contents;
mod infer;

pub(crate) mod messages {
    tonic::include_proto!("inference");
}

use std::io;
use std::sync::Arc;

use despina_serving::{Code, Error, Server};
use prost::Message;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use tonic_health::server::{HealthReporter, health_reporter};

use self::bounded::BoundedInferRequest;
use self::messages::grpc_inference_service_server as generated;
use self::messages::{ConfigReply, Empty, InferReply, ModelChoice, Verdict};
use self::messages::{ModelMetadata, ServerMetadata};
use crate::metadata;

/// An error travels in a header, and clients drop headers of more than 8 KiB once escaped.
const MAX_ERROR_LENGTH: usize = 2000;

pub(crate) fn services(server: Arc<Server>, max_input_size: usize) -> (HealthReporter, Routes) {
    let (reporter, health) = health_reporter();
    let inference = generated::GrpcInferenceServiceServer::new(Service { server })
        .max_decoding_message_size(max_input_size);
    (reporter, Routes::new(inference).add_service(health))
}

pub(crate) async fn serve(
    listener: TcpListener,
    services: Routes,
    closing: CancellationToken,
) -> io::Result<()> {
    let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
    tonic::transport::Server::builder()
        // Many deadlines passing at once look like an attack to the default of 20, which would end
        // the connection under the patient callers too.
        .http2_max_pending_accept_reset_streams(Some(4096))
        .add_routes(services)
        .serve_with_incoming_shutdown(connections, closing.cancelled())
        .await
        .map_err(io::Error::other)
}

struct Service {
    server: Arc<Server>,
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl generated::GrpcInferenceService for Service {
    async fn server_live(&self, _: Request<Empty>) -> Reply<Verdict> {
        reply(Ok(Verdict { holds: true }))
    }

    async fn server_ready(&self, _: Request<Empty>) -> Reply<Verdict> {
        reply(Ok(Verdict { holds: self.server.is_ready() }))
    }

    async fn server_metadata(&self, _: Request<Empty>) -> Reply<ServerMetadata> {
        reply(Ok(metadata::of_server()))
    }

    async fn model_ready(&self, request: Request<ModelChoice>) -> Reply<Verdict> {
        let ModelChoice { name, version } = request.get_ref();
        let holds = self.server.is_ready() && self.server.model(name, version).is_ok();
        reply(Ok(Verdict { holds }))
    }

    async fn model_metadata(&self, request: Request<ModelChoice>) -> Reply<ModelMetadata> {
        let ModelChoice { name, version } = request.get_ref();
        reply(metadata::of_model(&self.server, name, version))
    }

    async fn model_config(&self, request: Request<ModelChoice>) -> Reply<ConfigReply> {
        let ModelChoice { name, version } = request.get_ref();
        let model = self.server.model(name, version);
        reply(model.map(|model| ConfigReply { config: model.config().encode_to_vec().into() }))
    }

    async fn model_infer(&self, request: Request<BoundedInferRequest>) -> Reply<InferReply> {
        reply(infer::answer(&self.server, request.into_inner()).await)
    }
}

fn reply<T>(outcome: Result<T, Error>) -> Reply<T> {
    outcome.map(Response::new).map_err(|Error { code, mut message }| {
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
    })
}

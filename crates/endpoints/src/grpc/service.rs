//! The methods of `inference.GRPCInferenceService`.

use std::sync::Arc;

use despina_serving::Result;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::bounded::BoundedInferRequest;
use super::detour::Warning;
use super::messages::grpc_inference_service_server::GrpcInferenceService;
use super::messages::{ConfigReply, ControlRequest, Empty, IndexReply, IndexRequest, InferReply};
use super::messages::{LogSettings, ModelChoice, ModelMetadata, Region, RegionChoice, Regions};
use super::messages::{ServerMetadata, StatisticsReply, TraceRequest, TraceSettings, Verdict};
use super::{infer, repository, settings, status, stream};
use crate::door::Door;
use crate::{metadata, statistics};

pub(super) struct Service {
    pub door: Arc<Door>,
    pub compresses_replies: bool,
    pub closing: CancellationToken,
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl GrpcInferenceService for Service {
    type ModelStreamInferStream = stream::Replies;

    async fn server_live(&self, _: Request<Empty>) -> Reply<Verdict> {
        reply(Ok(Verdict { holds: true }))
    }

    async fn server_ready(&self, _: Request<Empty>) -> Reply<Verdict> {
        reply(Ok(Verdict { holds: self.door.server.is_ready() }))
    }

    async fn server_metadata(&self, _: Request<Empty>) -> Reply<ServerMetadata> {
        reply(Ok(metadata::of_server(&self.door.server)))
    }

    async fn model_ready(&self, request: Request<ModelChoice>) -> Reply<Verdict> {
        let ModelChoice { name, version } = request.get_ref();
        reply(Ok(Verdict { holds: self.door.server.check_model_ready(name, version).is_ok() }))
    }

    async fn model_metadata(&self, request: Request<ModelChoice>) -> Reply<ModelMetadata> {
        let ModelChoice { name, version } = request.get_ref();
        reply(metadata::of_model(&self.door.server, name, version))
    }

    async fn model_config(&self, request: Request<ModelChoice>) -> Reply<ConfigReply> {
        let ModelChoice { name, version } = request.get_ref();
        let model = self.door.server.model(name, version);
        reply(model.map(|model| ConfigReply { config: model.config().encode_to_vec().into() }))
    }

    async fn model_infer(&self, request: Request<BoundedInferRequest>) -> Reply<InferReply> {
        let forwarded = self.door.forwarded(request.metadata().as_ref()).map_err(status)?;
        let mut reply = reply(infer::answer(&self.door, request.into_inner(), forwarded).await)?;
        if infer::is_costly(reply.get_ref(), self.compresses_replies) {
            reply.extensions_mut().get_or_insert_default::<Warning>().give();
        }
        Ok(reply)
    }

    async fn model_stream_infer(
        &self,
        request: Request<Streaming<BoundedInferRequest>>,
    ) -> Reply<stream::Replies> {
        stream::open(self, request).map_err(status)
    }

    async fn model_statistics(&self, request: Request<ModelChoice>) -> Reply<StatisticsReply> {
        let ModelChoice { name, version } = request.get_ref();
        reply(statistics::of(&self.door.server, name, version))
    }

    async fn repository_index(&self, request: Request<IndexRequest>) -> Reply<IndexReply> {
        reply(repository::index(self.door.server.clone(), request.into_inner()).await)
    }

    async fn repository_model_load(&self, request: Request<ControlRequest>) -> Reply<Empty> {
        done(repository::load(self.door.server.clone(), request.into_inner()).await)
    }

    async fn repository_model_unload(&self, request: Request<ControlRequest>) -> Reply<Empty> {
        done(repository::unload(self.door.server.clone(), request.into_inner()).await)
    }

    async fn system_shared_memory_status(&self, request: Request<RegionChoice>) -> Reply<Regions> {
        let regions = self.door.shared_memory.status(&request.get_ref().name).map_err(status)?;
        let regions = regions.into_iter().map(|region| (region.name.clone(), region)).collect();
        reply(Ok(Regions { regions }))
    }

    async fn system_shared_memory_register(&self, request: Request<Region>) -> Reply<Empty> {
        done(self.door.shared_memory.register(request.into_inner()))
    }

    async fn system_shared_memory_unregister(
        &self,
        request: Request<RegionChoice>,
    ) -> Reply<Empty> {
        done(self.door.shared_memory.unregister(&request.get_ref().name))
    }

    async fn cuda_shared_memory_status(&self, request: Request<RegionChoice>) -> Reply<Empty> {
        done(self.door.shared_memory.check_cuda_status(&request.get_ref().name))
    }

    async fn cuda_shared_memory_register(&self, request: Request<RegionChoice>) -> Reply<Empty> {
        done(self.door.shared_memory.register_cuda(&request.get_ref().name))
    }

    async fn cuda_shared_memory_unregister(&self, _: Request<RegionChoice>) -> Reply<Empty> {
        done(self.door.shared_memory.unregister_cuda())
    }

    async fn trace_setting(&self, request: Request<TraceRequest>) -> Reply<TraceSettings> {
        reply(settings::trace(&self.door.server, request.into_inner()))
    }

    async fn log_settings(&self, request: Request<LogSettings>) -> Reply<LogSettings> {
        reply(settings::logging(request.into_inner()))
    }
}

fn reply<T>(outcome: Result<T>) -> Reply<T> {
    outcome.map(Response::new).map_err(status)
}

fn done(outcome: Result<()>) -> Reply<Empty> {
    reply(outcome.map(|()| Empty {}))
}

//! gRPC's standard health check, which follows the server's readiness.

use std::sync::Arc;

use despina_serving::Server;
use tonic::{Request, Response, Status};

pub(super) use self::messages::health_server::HealthServer;
use self::messages::{Answer, Question, answer, health_server};

mod messages {
    tonic::include_proto!("grpc.health.v1");
}

pub(super) struct Health(pub Arc<Server>);

#[tonic::async_trait]
impl health_server::Health for Health {
    async fn check(&self, _: Request<Question>) -> Result<Response<Answer>, Status> {
        let status =
            if self.0.is_ready() { answer::Status::Serving } else { answer::Status::NotServing };
        Ok(Response::new(Answer { status: status.into() }))
    }
}

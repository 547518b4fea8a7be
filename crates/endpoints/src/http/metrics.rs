//! The metrics port, which also has the status page, and the probes for when the others need a
//! client certificate.

use std::sync::Arc;

use despina_serving::{Error, Server, failure, metrics};
use hyper::Request;

use super::refusal::Refusal;
use super::reply::{self, Body, Reply};
use super::route::{Methods, Route};
use super::{health, status_page};
use crate::call;
use crate::connection::Protocol;
use crate::stall::RequestBody;

pub(crate) struct Metrics(pub Arc<Server>);

impl Metrics {
    pub const MAX_CONNECTIONS: usize = 256;

    async fn scrape(
        &self,
        request: Request<RequestBody>,
        exceeded_limit: Option<usize>,
    ) -> Result<Reply, Refusal> {
        let (path, method) = (request.uri().path(), request.method());
        let ready_made = match (path, Route::parse(path)) {
            ("/metrics" | "/metrics/", _) => None,
            (_, Some(Route::Live)) => return Ok(health::live()),
            (_, Some(Route::Ready)) => return Ok(health::ready(&self.0)),
            _ => Some(status_page::file(path).ok_or_else(|| Refusal::no_route(path))?),
        };
        if !Methods::Get.contains(method) {
            return Err(Refusal::wrong_method(path, method, Methods::Get));
        }
        if let Some(limit) = exceeded_limit {
            return Err(
                failure!(Unavailable, "the metrics port already has {limit} connections").into()
            );
        }
        if let Some(reply) = ready_made {
            return Ok(reply);
        }
        let server = self.0.clone();
        let text = call::elsewhere(move || Ok(metrics::render(&server))).await?;
        Ok(reply::typed(metrics::CONTENT_TYPE, Body::whole(text)))
    }
}

impl Protocol for Metrics {
    type Body = Body;

    async fn answer(&self, request: Request<RequestBody>, exceeded_limit: Option<usize>) -> Reply {
        self.scrape(request, exceeded_limit).await.unwrap_or_else(Reply::from)
    }

    fn fail(error: Error) -> Reply {
        Refusal::from(error).into()
    }
}

//! The HTTP door: it admits a request, reads its body, and calls the handler of its route.

mod body;
mod compression;
mod curl;
mod elements;
mod generate;
mod health;
mod infer;
mod infer_reply;
mod infer_request;
mod json;
mod metrics;
mod openai;
mod openai_request;
mod refusal;
mod reply;
mod repository;
mod route;
mod settings;
mod shared_memory;
mod status_page;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use despina_serving::{Error, config};
use hyper::http::request::Parts;
use hyper::{Method, Request};

pub(crate) use self::curl::{Target, example_command};
pub(crate) use self::metrics::Metrics;
use self::refusal::Refusal;
use self::reply::{Body, Reply};
use self::route::{ModelAction, ModelPath, Route};
use crate::access::{Api, Caller};
use crate::connection::Protocol;
use crate::door::Door;
use crate::stall::RequestBody;
use crate::stamps::Arrival;
use crate::{metadata, statistics};

/// A larger one is not read while its model has no room, or refusals would take the model's CPUs.
const CHEAP_BODY: u64 = 4096;

pub(crate) struct Http(pub Arc<Door>);

impl Protocol for Http {
    type Body = Body;

    async fn answer(&self, request: Request<RequestBody>, exceeded_limit: Option<usize>) -> Reply {
        let (start, (head, body)) = (Instant::now(), request.into_parts());
        let refuse = |refusal| match head.uri.path().starts_with(openai::PREFIX) {
            true => openai::refuse(refusal, None),
            false => Reply::from(refusal),
        };
        let route = match self.admit(&head, &body, exceeded_limit) {
            Ok(route) => route,
            Err(refusal) => {
                body::discard(&head.headers, body);
                return refuse(refusal);
            }
        };
        let is_load = matches!(route, Route::Load(_));
        let limit = self.0.size_limit(route.rules().0, is_load, "see --http-max-input-size");
        let outcome = match body::read(&head.headers, body, limit).await {
            Ok((body, _share)) => self.handle(route, &head, body, Arrival::by_http(start)).await,
            Err(refusal) => Err(refusal),
        };
        outcome.unwrap_or_else(refuse)
    }

    fn fail(error: Error) -> Reply {
        Refusal::from(error).into()
    }
}

impl Http {
    fn admit<'a>(
        &self,
        head: &'a Parts,
        body: &RequestBody,
        exceeded_limit: Option<usize>,
    ) -> Result<Route<'a>, Refusal> {
        let path = head.uri.path();
        let (route, caller) =
            (Route::parse(path), Caller { headers: &head.headers, exceeded_limit });
        self.0.access.check(&self.0.server, route.as_ref().map(|route| route.rules().0), caller)?;
        let route = route.ok_or_else(|| Refusal::no_route(path))?;
        let (api, methods) = route.rules();
        if !methods.contains(&head.method) {
            return Err(Refusal::wrong_method(path, &head.method, methods));
        }
        if let (Route::Model(ModelPath { name, version }, _), Api::Inference) = (&route, api)
            && body.size_hint().upper().is_none_or(|size| size > CHEAP_BODY)
            && let Ok(model) = self.0.server.model(name, version)
        {
            model.check_room()?;
        }
        Ok(route)
    }

    /// The rarer routes are boxed, or every request would move a future as large as theirs.
    async fn handle(
        &self,
        route: Route<'_>,
        head: &Parts,
        body: Bytes,
        arrival: Arrival,
    ) -> Result<Reply, Refusal> {
        let (door, server) = (&self.0, &self.0.server);
        Ok(match route {
            Route::Model(path, action) => {
                self.handle_model(&path, action, head, body, arrival).await?
            }
            Route::Live => health::live(),
            Route::Ready => health::ready(server),
            Route::Metadata => reply::json(&metadata::of_server(server))?,
            Route::Index => Box::pin(repository::index(server.clone(), &body)).await?,
            Route::Load(name) => {
                Box::pin(repository::load(server.clone(), name.into(), body)).await?
            }
            Route::Unload(name) => {
                Box::pin(repository::unload(server.clone(), name.into(), &body)).await?
            }
            Route::SharedMemory(memory, region, action) => {
                shared_memory::answer(&door.shared_memory, memory, &region, action, &body)?
            }
            Route::Embeddings => Box::pin(openai::embeddings(server, &head.headers, body)).await,
            Route::EmbeddingModels(None) => openai::list_models(server),
            Route::EmbeddingModels(Some(name)) => openai::one_model(server, &name),
            Route::Logging => settings::logging(change(head, &body))?,
        })
    }

    async fn handle_model(
        &self,
        ModelPath { name, version }: &ModelPath<'_>,
        action: ModelAction,
        head: &Parts,
        body: Bytes,
        arrival: Arrival,
    ) -> despina_serving::Result<Reply> {
        let (door, server, headers) = (&self.0, &self.0.server, &head.headers);
        let model = || server.model(name, version);
        match action {
            ModelAction::Infer => infer::answer(door, model()?, headers, body, arrival).await,
            ModelAction::Generate => {
                Box::pin(generate::once(door, model()?, headers, body, arrival)).await
            }
            ModelAction::GenerateStream => {
                Box::pin(generate::stream(door, model()?, headers, body, arrival)).await
            }
            ModelAction::Ready => Ok(health::model_ready(server, name, version)),
            ModelAction::Metadata => reply::json(&metadata::of_model(server, name, version)?),
            ModelAction::Config => Ok(reply::json_text(config::to_json(model()?.config())?)),
            ModelAction::Statistics => reply::json(&statistics::of(server, name, version)?),
            ModelAction::Trace => settings::trace(server, name, change(head, &body)),
        }
    }
}

/// The body of a request that changes settings, as opposed to one that reads them.
fn change<'a>(head: &Parts, body: &'a [u8]) -> Option<&'a [u8]> {
    (head.method == Method::POST).then_some(body)
}

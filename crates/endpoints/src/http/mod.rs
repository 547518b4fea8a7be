//! The HTTP door: the routes of the inference protocol, and of the metrics port.

mod curl;
mod elements;
mod reply;
mod request;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use despina_serving::{Code, Error, Quoted, Server, config, metrics};

pub(crate) use self::curl::example_command;
use crate::{call, metadata};

/// Gives the length of the JSON at the start of a body that goes on with binary tensors.
const JSON_LENGTH: &str = "inference-header-content-length";

#[derive(Clone)]
struct Door {
    server: Arc<Server>,
    max_input_size: usize,
}

pub(crate) fn routes(server: Arc<Server>, max_input_size: usize) -> Router {
    let mut router = Router::new()
        .route("/v2", get(async || reply::json(&metadata::of_server())))
        .route("/v2/health/live", get(async || ()))
        .route("/v2/health/ready", get(server_ready));
    for model in ["/v2/models/{name}", "/v2/models/{name}/versions/{version}"] {
        router = router
            .route(model, get(model_metadata))
            .route(&format!("{model}/ready"), get(model_ready))
            .route(&format!("{model}/config"), get(model_config))
            .route(&format!("{model}/infer"), post(infer));
    }
    with_refusals(router).with_state(Door { server, max_input_size })
}

pub(crate) fn metrics_routes(server: Arc<Server>) -> Router {
    let render = async |State(server): State<Arc<Server>>| {
        ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&server))
    };
    with_refusals(Router::new().route("/metrics", get(render))).with_state(server)
}

fn with_refusals<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    let wrong_method = async |method: Method, uri: Uri| {
        let message = format!("{} does not take {method}", Quoted(uri.path()));
        Refusal { status: StatusCode::METHOD_NOT_ALLOWED, message }
    };
    router.method_not_allowed_fallback(wrong_method).fallback(async |uri: Uri| no_route(&uri))
}

async fn server_ready(State(door): State<Door>) -> Result<(), Refusal> {
    if door.server.is_ready() {
        return Ok(());
    }
    let message = "the server is shutting down".into();
    Err(Refusal { status: StatusCode::SERVICE_UNAVAILABLE, message })
}

async fn model_ready(door: State<Door>, path: ModelPath) -> Result<(), Refusal> {
    // Triton says "no" with 400 here, even of a model that it does not know.
    let not_ready = |Error { message, .. }| Refusal { status: StatusCode::BAD_REQUEST, message };
    door.server.model(&path.name, &path.version).map_err(not_ready)?;
    server_ready(door).await
}

async fn model_metadata(State(door): State<Door>, path: ModelPath) -> Result<Response, Refusal> {
    reply::json(&metadata::of_model(&door.server, &path.name, &path.version)?)
}

async fn model_config(State(door): State<Door>, path: ModelPath) -> Result<Response, Refusal> {
    let model = door.server.model(&path.name, &path.version)?;
    Ok(([("content-type", "application/json")], config::to_json(model.config())?).into_response())
}

async fn infer(
    State(door): State<Door>,
    path: ModelPath,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    // A client that is still sending would see a broken connection in place of an early refusal.
    let body = request::read_body(&headers, body, door.max_input_size).await?;
    let model = door.server.model(&path.name, &path.version)?;
    let json_length = request::json_length(&headers, body.len())?;
    let (request, form) = {
        let model = Arc::clone(&model);
        let cost = json_length.unwrap_or(body.len());
        call::convert(cost, move || request::decode(body, json_length, model.signature())).await?
    };
    let outputs = call::infer(&model, request).await?.outputs;
    let cost = outputs.iter().map(|output| output.data.len()).sum();
    Ok(call::convert(cost, move || reply::inference(&model, &form, &outputs)).await?)
}

/// The model that a path names. The version is empty if it names none.
#[derive(Default)]
struct ModelPath {
    name: String,
    version: String,
}

impl<S: Send + Sync> FromRequestParts<S> for ModelPath {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let segments = RawPathParams::from_request_parts(parts, state).await;
        let mut path = Self::default();
        for segment in &segments.map_err(|_| no_route(&parts.uri))? {
            match segment {
                ("name", name) => path.name = name.into(),
                (_, version) if version.parse::<u64>().is_ok() => path.version = version.into(),
                _ => return Err(no_route(&parts.uri)),
            }
        }
        Ok(path)
    }
}

/// An error reply.
struct Refusal {
    status: StatusCode,
    message: String,
}

fn no_route(uri: &Uri) -> Refusal {
    Refusal { status: StatusCode::NOT_FOUND, message: format!("no route {}", Quoted(uri.path())) }
}

impl From<Error> for Refusal {
    fn from(Error { code, message }: Error) -> Self {
        let status = match code {
            Code::InvalidArgument | Code::AlreadyExists | Code::Cancelled => {
                StatusCode::BAD_REQUEST
            }
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Unsupported => StatusCode::NOT_IMPLEMENTED,
            Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, message }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = serde_json::json!({ "error": self.message }).to_string();
        (self.status, reply::JSON, body).into_response()
    }
}

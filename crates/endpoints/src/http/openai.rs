//! OpenAI's routes for embeddings: `POST /v1/embeddings` and `GET /v1/models`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use despina_serving::embedding::{Group, Vector};
use despina_serving::trace::TraceContext;
use despina_serving::{Code, Error, Model, Quoted, Result, Server, failure};
use hyper::{HeaderMap, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::openai_request::{Call, Format, Mistake};
use super::refusal::Refusal;
use super::reply::{self, Body, Reply};
use crate::{call, forwarding};

/// What the paths of these routes start with.
pub(super) const PREFIX: &str = "/v1/";
/// In a message that lists the models.
const MAX_NAMES: usize = 20;

pub(super) async fn embeddings(server: &Arc<Server>, headers: &HeaderMap, body: Bytes) -> Reply {
    embed(server, headers, body).await.unwrap_or_else(Reply::from)
}

pub(super) fn list_models(server: &Server) -> Reply {
    let data: Vec<_> = embedding_models(server).map(|model| describe(server, &model)).collect();
    reply::json_text(json!({ "object": "list", "data": data }).to_string())
}

pub(super) fn one_model(server: &Server, name: &str) -> Reply {
    let found = choose(server, Some(name));
    found.map_or_else(Reply::from, |model| reply::json_text(describe(server, &model).to_string()))
}

/// Puts any refusal in OpenAI's form.
pub(super) fn refuse(refusal: Refusal, param: Option<&str>) -> Reply {
    let Refusal { status, message, .. } = &refusal;
    let kind = if status.is_client_error() { "invalid_request_error" } else { "server_error" };
    let is_unknown_model = *status == StatusCode::NOT_FOUND && param == Some("model");
    let code = match *status {
        StatusCode::UNAUTHORIZED => Some("invalid_api_key"),
        _ => is_unknown_model.then_some("model_not_found"),
    };
    let error =
        json!({ "error": { "message": message, "type": kind, "param": param, "code": code } });
    Reply::from(refusal).map(|_| Body::whole(error.to_string()))
}

impl From<Mistake> for Reply {
    fn from(Mistake { error, param }: Mistake) -> Self {
        refuse(error.into(), param)
    }
}

async fn embed(server: &Arc<Server>, headers: &HeaderMap, body: Bytes) -> Result<Reply, Mistake> {
    let server = Arc::clone(server);
    let prepare = move || -> Result<_, Mistake> {
        let Call { model, texts, format, dimensions } = Call::parse(&body)?;
        let model = choose(&server, model.as_deref())?;
        let groups = model.embedder()?.prepare(&texts, dimensions);
        Ok((model, groups.map_err(Mistake::of("input"))?, format))
    };
    let (model, groups, format) = call::elsewhere(move || Ok(prepare())).await??;
    let tokens = groups.iter().map(Group::tokens).sum();
    let vectors = run(&model, groups, forwarding::trace_context(headers)).await?;
    let size = vectors.iter().map(|vector| size_of_val(&vector.values[..])).sum();
    Ok(call::convert(size, move || write(model.name(), vectors, format, tokens)).await?)
}

/// Feeds the model a few groups at a time, so that a large call neither fills its queue nor keeps
/// other callers out. Dropping the future cancels those under way.
async fn run(
    model: &Model,
    groups: Vec<Group>,
    mut caller: Option<TraceContext>,
) -> Result<Vec<Vector>> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let (count, concurrency) = (groups.len(), model.embedder()?.concurrency());
    let (mut groups, mut tickets, mut vectors) = (groups.into_iter(), Vec::new(), Vec::new());
    for finished in 0..count {
        for group in groups.by_ref().take(finished + concurrency - tickets.len()) {
            let sender = sender.clone();
            let reply = move |outcome| drop(sender.send(outcome));
            tickets.push(group.submit(model, caller.take(), reply)?);
        }
        let silent = || failure!(Internal, "the model gave no reply");
        vectors.extend(receiver.recv().await.ok_or_else(silent)??);
    }
    Ok(vectors)
}

fn write(model: &str, mut vectors: Vec<Vector>, format: Format, tokens: usize) -> Result<Reply> {
    #[derive(Serialize)]
    struct List<'a> {
        object: &'a str,
        data: Vec<Item>,
        model: &'a str,
        usage: Value,
    }
    #[derive(Serialize)]
    struct Item {
        object: &'static str,
        index: usize,
        embedding: Numbers,
    }
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Numbers {
        Float(Vec<f32>),
        Base64(String),
    }

    vectors.sort_by_key(|vector| vector.index);
    let item = |Vector { index, values }| {
        let embedding = match format {
            Format::Float => Numbers::Float(values),
            Format::Base64 => {
                Numbers::Base64(BASE64_STANDARD.encode(bytemuck::cast_slice(&values)))
            }
        };
        Item { object: "embedding", index, embedding }
    };
    let usage = json!({ "prompt_tokens": tokens, "total_tokens": tokens });
    reply::json(&List {
        object: "list",
        data: vectors.into_iter().map(item).collect(),
        model,
        usage,
    })
}

/// The highest version of each model, if it makes embeddings. By name.
pub(super) fn embedding_models(server: &Server) -> impl Iterator<Item = Arc<Model>> + use<> {
    let by_name = server.models().into_iter().map(|model| (model.name().to_owned(), model));
    BTreeMap::from_iter(by_name).into_values().filter(|model| model.embedder().is_ok())
}

/// A client may name a model as the Hub does, with its owner, or leave out the name of the only one.
fn choose(server: &Server, name: Option<&str>) -> Result<Arc<Model>, Mistake> {
    let with_names = |error: Error| {
        let mut names = embedding_models(server).map(|model| Quoted(model.name()).to_string());
        let shown: Vec<_> = names.by_ref().take(MAX_NAMES).collect();
        let advice = match (shown.join(", "), names.next()) {
            (list, _) if list.is_empty() => "no model here makes embeddings".to_owned(),
            (list, None) => format!("the models that make embeddings are {list}"),
            (list, Some(_)) => format!("GET /v1/models lists {list} and more"),
        };
        Error { message: format!("{error}; {advice}"), ..error }
    };
    let find = || match name {
        Some(name) => {
            let found = server.model(name.rsplit('/').next().unwrap_or(name), "");
            let model =
                found.map_err(|e| if e.code == Code::NotFound { with_names(e) } else { e })?;
            model.embedder()?;
            Ok(model)
        }
        None => match <[_; 1]>::try_from(Vec::from_iter(embedding_models(server))) {
            Ok([only]) => Ok(only),
            Err(_) => Err(with_names(failure!(InvalidArgument, "the request names no model"))),
        },
    };
    find().map_err(Mistake::of("model"))
}

fn describe(server: &Server, model: &Model) -> Value {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let created = now.saturating_sub(server.uptime()).as_secs();
    let owner = &server.settings().id;
    json!({ "id": model.name(), "object": "model", "created": created, "owned_by": owner })
}

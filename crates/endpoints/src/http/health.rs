//! The probes. Triton's clients read their status, and KServe's their JSON.

use despina_serving::Server;
use hyper::StatusCode;
use serde_json::{Value, json};

use super::reply::{self, Reply};

pub(super) fn live() -> Reply {
    reply::json_text(r#"{"live":true}"#)
}

pub(super) fn ready(server: &Server) -> Reply {
    let obstacle = (!server.is_ready()).then(|| match server.is_leaving() {
        true => "the server is shutting down",
        false => "a model is not ready; see /v2/repository/index",
    });
    readiness(server, json!({}), obstacle)
}

pub(super) fn model_ready(server: &Server, name: &str, version: &str) -> Reply {
    let obstacle = server.check_model_ready(name, version).err().map(|error| error.message);
    readiness(server, json!({ "name": name }), obstacle.as_deref())
}

fn readiness(server: &Server, mut answer: Value, obstacle: Option<&str>) -> Reply {
    answer["ready"] = obstacle.is_none().into();
    let Some(obstacle) = obstacle else { return reply::json_text(answer.to_string()) };
    answer["error"] = obstacle.into();
    let mut reply = reply::json_text(answer.to_string());
    // Triton says "no" with 400, even of a model that it does not know.
    *reply.status_mut() =
        if server.is_leaving() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
    reply
}

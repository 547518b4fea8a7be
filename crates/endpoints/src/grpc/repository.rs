//! The repository's methods.

use std::sync::Arc;

use despina_serving::{Error, LoadOptions, Quoted, Result, Server, failure};

use super::messages::control_parameter::Value;
use super::messages::{ControlRequest, IndexReply, IndexRequest};
use crate::repository::{self, FILE_PREFIX};

pub(super) async fn index(server: Arc<Server>, request: IndexRequest) -> Result<IndexReply> {
    check_unnamed(&request.repository_name)?;
    Ok(IndexReply { models: repository::index(server, request.ready).await? })
}

pub(super) async fn load(server: Arc<Server>, request: ControlRequest) -> Result<()> {
    check_unnamed(&request.repository_name)?;
    let mut options = LoadOptions::default();
    for (name, parameter) in request.parameters {
        match (name.strip_prefix(FILE_PREFIX), parameter.value) {
            (Some(path), Some(Value::Data(data))) => options.files.push((path.into(), data)),
            (Some(_), _) => return Err(wrong(&name, "bytes_param")),
            (None, Some(Value::Text(text))) if name == "config" => options.config = Some(text),
            (None, _) if name == "config" => return Err(wrong(&name, "string_param")),
            (None, _) => {
                let name = Quoted(&name);
                return Err(failure!(
                    InvalidArgument,
                    "a load takes the parameters 'config' and 'file:PATH', not {name}"
                ));
            }
        }
    }
    repository::load(server, request.model_name, options).await
}

pub(super) async fn unload(server: Arc<Server>, request: ControlRequest) -> Result<()> {
    check_unnamed(&request.repository_name)?;
    let dependents = match request.parameters.get("unload_dependents").map(|given| &given.value) {
        Some(Some(Value::Flag(flag))) => *flag,
        Some(_) => return Err(wrong("unload_dependents", "bool_param")),
        None => false,
    };
    repository::unload(server, request.model_name, dependents).await
}

fn check_unnamed(repository: &str) -> Result<()> {
    if repository.is_empty() {
        return Ok(());
    }
    Err(failure!(Unsupported, "repository_name is not supported; leave it empty"))
}

fn wrong(name: &str, field: &str) -> Error {
    failure!(InvalidArgument, "parameter {} must be a {field}", Quoted(name))
}

//! Error replies.

use despina_serving::{Code, Error, Quoted};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, StatusCode};
use serde_json::json;

use super::reply::{self, Reply};
use super::route::Methods;
use crate::access::{Denial, NO_KEY};
use crate::stall::{Interruption, STALLED};

pub(super) struct Refusal {
    pub status: StatusCode,
    pub message: String,
    header: Option<(HeaderName, &'static str)>,
}

impl Refusal {
    fn new(status: StatusCode, message: String) -> Self {
        Self { status, message, header: None }
    }

    pub fn no_route(path: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("no route {}", Quoted(path)))
    }

    pub fn wrong_method(path: &str, method: &Method, allowed: Methods) -> Self {
        let message = format!("{} does not take {}", Quoted(path), Quoted(method.as_str()));
        Self::new(StatusCode::METHOD_NOT_ALLOWED, message).with(header::ALLOW, allowed.names())
    }

    pub fn with(self, name: HeaderName, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }
}

pub(super) fn status_of(code: Code) -> StatusCode {
    match code {
        Code::InvalidArgument | Code::AlreadyExists | Code::Cancelled => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Unsupported => StatusCode::NOT_IMPLEMENTED,
        Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

pub(super) fn error_object(message: &str) -> String {
    json!({ "error": message }).to_string()
}

impl From<Error> for Refusal {
    fn from(Error { code, message }: Error) -> Self {
        Self::new(status_of(code), message)
    }
}

impl From<despina::Error> for Refusal {
    fn from(error: despina::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Unauthenticated => Self::new(StatusCode::UNAUTHORIZED, NO_KEY.into())
                .with(header::WWW_AUTHENTICATE, "Bearer"),
            Denial::Restricted(key) => {
                let message = format!("This API is restricted, expecting header '{key}'");
                Self::new(StatusCode::FORBIDDEN, message)
            }
            Denial::Crowded(message) => Self::new(StatusCode::SERVICE_UNAVAILABLE, message),
        }
    }
}

impl From<Interruption> for Refusal {
    fn from(interruption: Interruption) -> Self {
        match interruption {
            Interruption::Stalled => Self::new(StatusCode::REQUEST_TIMEOUT, STALLED.into())
                .with(header::CONNECTION, "close"),
            Interruption::Broken(error) => {
                Self::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))
            }
        }
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal { status, message, header }: Refusal) -> Self {
        let mut reply = reply::json_text(error_object(&message));
        *reply.status_mut() = status;
        if let Some((name, value)) = header {
            reply.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        reply
    }
}

//! Who may call what. Both protocols ask here before they read a request's body.

use std::str::FromStr;

use despina_serving::{Error, Quoted, Result, failure, require};
use hyper::header::{HeaderName, HeaderValue};

/// A group of routes and methods that is restricted as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Health,
    Metadata,
    Inference,
    SharedMemory,
    ModelConfig,
    ModelRepository,
    Statistics,
    Trace,
    Logging,
}

const NAMES: [(&str, Api); 9] = [
    ("health", Api::Health),
    ("metadata", Api::Metadata),
    ("inference", Api::Inference),
    ("shared-memory", Api::SharedMemory),
    ("model-config", Api::ModelConfig),
    ("model-repository", Api::ModelRepository),
    ("statistics", Api::Statistics),
    ("trace", Api::Trace),
    ("logging", Api::Logging),
];

/// Some APIs, and the header that their callers must send. It is parsed from `APIS:KEY=VALUE`.
#[derive(Clone, Debug)]
pub struct Restriction {
    pub(crate) apis: Vec<Api>,
    pub(crate) key: HeaderName,
    pub(crate) secret: HeaderValue,
}

impl FromStr for Restriction {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || failure!(InvalidArgument, "the form is API[,API...]:KEY=VALUE");
        let (apis, header) = text.split_once(':').ok_or_else(malformed)?;
        let (key, secret) = header.split_once('=').ok_or_else(malformed)?;
        require!(!secret.is_empty(), "the value after = is empty");
        let mut secret = HeaderValue::from_str(secret)
            .map_err(|_| failure!(InvalidArgument, "no header can carry the value after ="))?;
        secret.set_sensitive(true);
        let key = HeaderName::from_str(key)
            .map_err(|_| failure!(InvalidArgument, "{} is no name for a header", Quoted(key)))?;
        Ok(Self { apis: apis.split(',').map(Api::named).collect::<Result<_>>()?, key, secret })
    }
}

impl Api {
    fn named(name: &str) -> Result<Self> {
        NAMES.iter().find(|known| known.0 == name.trim()).map(|known| known.1).ok_or_else(|| {
            let names = NAMES.map(|known| known.0).join(", ");
            failure!(InvalidArgument, "there is no API {}; there are {names}", Quoted(name))
        })
    }
}

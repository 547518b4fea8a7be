//! Who may call what. Both protocols ask here before they read a request's body.

use std::str::FromStr;
use std::sync::Arc;

use despina_serving::{Error, Quoted, Result, Server, failure, metrics, require};
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use subtle::ConstantTimeEq;

use crate::keys::Keys;

pub(crate) const NO_KEY: &str = "this needs a valid API key, sent as 'Authorization: Bearer KEY'";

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
    apis: Vec<Api>,
    key: HeaderName,
    secret: HeaderValue,
}

/// The rules of one port.
pub(crate) struct Access {
    keys: Option<Arc<Keys>>,
    restrictions: Vec<Restriction>,
}

/// What is known of a caller before its request is read.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub headers: &'a HeaderMap,
    /// The limit on connections, if the caller's own is past it.
    pub exceeded_limit: Option<usize>,
}

/// Why a caller is turned away. Each protocol has its own status for each kind.
pub(crate) enum Denial {
    Unauthenticated,
    /// The header that it lacks.
    Restricted(HeaderName),
    Crowded(String),
}

impl Access {
    /// Each restriction's header is its key after `prefix`.
    pub fn new(
        keys: Option<Arc<Keys>>,
        restrictions: &[Restriction],
        prefix: &str,
    ) -> Result<Self> {
        for (name, api) in NAMES {
            let count = restrictions.iter().filter(|rule| rule.apis.contains(&api)).count();
            require!(count <= 1, "the API '{name}' is in {count} restrictions, but may be in one");
        }
        let prefixed = |rule: &Restriction| {
            let key = HeaderName::try_from(format!("{prefix}{}", rule.key))
                .map_err(|error| failure!(InvalidArgument, "{error}"))?;
            Ok(Restriction { key, ..rule.clone() })
        };
        Ok(Self { keys, restrictions: restrictions.iter().map(prefixed).collect::<Result<_>>()? })
    }

    /// With no `api`, the route is unknown, which only a caller with a key gets to hear.
    pub fn check(
        &self,
        server: &Server,
        api: Option<Api>,
        caller: Caller<'_>,
    ) -> Result<(), Denial> {
        self.judge(api, caller).inspect_err(|denial| {
            server.count_denial(match denial {
                Denial::Unauthenticated => metrics::Denial::Key,
                Denial::Restricted(_) => metrics::Denial::Restriction,
                Denial::Crowded(_) => metrics::Denial::Connections,
            });
        })
    }

    fn judge(&self, api: Option<Api>, caller: Caller<'_>) -> Result<(), Denial> {
        let keys = self.keys.as_ref().filter(|_| api != Some(Api::Health));
        if keys.is_some_and(|keys| !keys.admit(caller.headers)) {
            return Err(Denial::Unauthenticated);
        }
        let Some(api) = api else { return Ok(()) };
        if let Some(rule) = self.restrictions.iter().find(|rule| rule.apis.contains(&api)) {
            let given = caller.headers.get(&rule.key).map_or(&[][..], HeaderValue::as_bytes);
            if !bool::from(given.ct_eq(rule.secret.as_bytes())) {
                return Err(Denial::Restricted(rule.key.clone()));
            }
        }
        match caller.exceeded_limit {
            // A failed probe would have a server restarted for being busy.
            Some(limit) if api != Api::Health => Err(Denial::Crowded(format!(
                "the server already has {limit} connections on this port; see --max-connections"
            ))),
            _ => Ok(()),
        }
    }

    /// Whether `header` carries a secret.
    pub fn is_credential(&self, header: &HeaderName) -> bool {
        (self.keys.is_some() && header == AUTHORIZATION)
            || self.restrictions.iter().any(|rule| rule.key == header)
    }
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
            .map_err(|_| failure!(InvalidArgument, "no header can have the name before ="))?;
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

//! The table of routes: which paths there are, with which methods, and in which API.

use std::borrow::Cow;

use hyper::Method;
use percent_encoding::percent_decode_str;

use crate::access::Api;

/// One more than the longest route has.
const MAX_SEGMENTS: usize = 8;

pub(super) enum Route<'a> {
    Live,
    Ready,
    Metadata,
    Model(ModelPath<'a>, ModelAction),
    Index,
    Load(Cow<'a, str>),
    Unload(Cow<'a, str>),
    /// The region's name is empty if the path has none.
    SharedMemory(Memory, Cow<'a, str>, RegionAction),
    Logging,
    Embeddings,
    /// One of the models that make embeddings, or their list.
    EmbeddingModels(Option<Cow<'a, str>>),
}

/// The model that a path names. Either part is empty if it is left out.
#[derive(Default)]
pub(super) struct ModelPath<'a> {
    pub name: Cow<'a, str>,
    pub version: &'a str,
}

#[derive(Clone, Copy)]
pub(super) enum ModelAction {
    Infer,
    Generate,
    GenerateStream,
    Ready,
    Metadata,
    Config,
    Statistics,
    Trace,
}

#[derive(Clone, Copy)]
pub(super) enum Memory {
    System,
    Cuda,
}

#[derive(Clone, Copy)]
pub(super) enum RegionAction {
    Status,
    Register,
    Unregister,
}

/// The methods that a route takes.
#[derive(Clone, Copy)]
pub(super) enum Methods {
    Get,
    Post,
    Both,
}

impl<'a> Route<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let mut segments = [""; MAX_SEGMENTS];
        let places = segments.iter_mut().zip(path.strip_prefix('/')?.split('/'));
        let count = places.map(|(place, segment)| *place = segment).count();
        let all_models = |action| Self::Model(ModelPath::default(), action);
        Some(match segments[..count] {
            ["v2", "models", "stats"] => all_models(ModelAction::Statistics),
            ["v2", "models", name, ref rest @ ..] => Self::of_model(decode(name)?, rest)?,
            ["v2"] => Self::Metadata,
            ["v2", "health", "live"] => Self::Live,
            ["v2", "health", "ready"] => Self::Ready,
            ["v2", "repository", "index"] => Self::Index,
            ["v2", "repository", "models", name, "load"] => Self::Load(decode(name)?),
            ["v2", "repository", "models", name, "unload"] => Self::Unload(decode(name)?),
            ["v2", "systemsharedmemory", ref rest @ ..] => Self::of_memory(Memory::System, rest)?,
            ["v2", "cudasharedmemory", ref rest @ ..] => Self::of_memory(Memory::Cuda, rest)?,
            ["v2", "trace", "setting"] => all_models(ModelAction::Trace),
            ["v2", "logging"] => Self::Logging,
            ["v1", "embeddings"] => Self::Embeddings,
            ["v1", "models"] => Self::EmbeddingModels(None),
            ["v1", "models", name] => Self::EmbeddingModels(Some(decode(name)?)),
            _ => return None,
        })
    }

    fn of_model(name: Cow<'a, str>, rest: &[&'a str]) -> Option<Self> {
        let (version, rest) = match rest {
            ["versions", version, rest @ ..] if version.parse::<u64>().is_ok() => (*version, rest),
            _ => ("", rest),
        };
        let action = match rest {
            ["infer"] => ModelAction::Infer,
            ["generate"] => ModelAction::Generate,
            ["generate_stream"] => ModelAction::GenerateStream,
            ["ready"] => ModelAction::Ready,
            [] => ModelAction::Metadata,
            ["config"] => ModelAction::Config,
            ["stats"] => ModelAction::Statistics,
            ["trace", "setting"] => ModelAction::Trace,
            _ => return None,
        };
        Some(Self::Model(ModelPath { name, version }, action))
    }

    fn of_memory(memory: Memory, rest: &[&'a str]) -> Option<Self> {
        let (region, action) = match *rest {
            ["region", region, action] => (decode(region)?, action),
            [action] => (Cow::default(), action),
            _ => return None,
        };
        let action = match action {
            "status" => RegionAction::Status,
            "register" => RegionAction::Register,
            "unregister" => RegionAction::Unregister,
            _ => return None,
        };
        Some(Self::SharedMemory(memory, region, action))
    }

    pub fn rules(&self) -> (Api, Methods) {
        use ModelAction::{Config, Generate, GenerateStream, Infer, Statistics, Trace};
        match self {
            Self::Model(_, Infer | Generate | GenerateStream) => (Api::Inference, Methods::Post),
            Self::Live | Self::Ready | Self::Model(_, ModelAction::Ready) => {
                (Api::Health, Methods::Get)
            }
            Self::Metadata | Self::Model(_, ModelAction::Metadata) => (Api::Metadata, Methods::Get),
            Self::Model(_, Config) => (Api::ModelConfig, Methods::Get),
            Self::Model(_, Statistics) => (Api::Statistics, Methods::Get),
            Self::Model(_, Trace) => (Api::Trace, Methods::Both),
            Self::Index | Self::Load(_) | Self::Unload(_) => (Api::ModelRepository, Methods::Post),
            Self::SharedMemory(.., RegionAction::Status) => (Api::SharedMemory, Methods::Get),
            Self::SharedMemory(..) => (Api::SharedMemory, Methods::Post),
            Self::Embeddings => (Api::Inference, Methods::Post),
            Self::EmbeddingModels(_) => (Api::Metadata, Methods::Get),
            Self::Logging => (Api::Logging, Methods::Both),
        }
    }
}

impl Methods {
    pub fn contains(self, method: &Method) -> bool {
        matches!(
            (self, method),
            (Self::Get | Self::Both, &Method::GET) | (Self::Post | Self::Both, &Method::POST)
        )
    }

    pub fn names(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Both => "GET, POST",
        }
    }
}

/// A name, which is never empty.
fn decode(segment: &str) -> Option<Cow<'_, str>> {
    percent_decode_str(segment).decode_utf8().ok().filter(|name| !name.is_empty())
}

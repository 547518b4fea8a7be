//! The requests that are made of the Hub: list a revision, identify a file, and read it.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use ureq::http::{HeaderValue, Method, Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};
use url::Url;

use crate::location::stays_inside;
use crate::{Location, Settings};

/// The tag of a file that the Hub keeps elsewhere.
const LINKED_ETAG: &str = "x-linked-etag";
const MAX_REDIRECTS: usize = 10;
const MAX_LISTING_SIZE: u64 = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a mirror that fetches a file before it answers.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const PATH: &AsciiSet = &SEGMENT.remove(b'/');

pub(crate) struct Client<'a> {
    agent: Agent,
    endpoint: &'a str,
    hub_origin: String,
    authorization: Option<HeaderValue>,
}

pub(crate) struct Listing {
    pub commit: String,
    pub files: Vec<String>,
}

/// Marks a failure of the network or of the Hub, as opposed to a refusal.
#[derive(Debug)]
pub(crate) struct Unreachable(String);

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot reach {}", self.0)
    }
}

impl<'a> Client<'a> {
    pub(crate) fn new(settings: &'a Settings) -> Result<Self> {
        let agent = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .user_agent(concat!("despina/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // A redirect carries the file's tag, and decides whether the token goes along.
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .build()
            .new_agent();
        let authorization = settings.token.as_ref().map(|token| format!("Bearer {token}").parse());
        Ok(Self {
            agent,
            endpoint: &settings.endpoint,
            hub_origin: Url::parse(&settings.endpoint)
                .ok()
                .filter(Url::has_host)
                .map(|url| url.origin().ascii_serialization())
                .context("HF_ENDPOINT is not a URL such as https://hub.example")?,
            authorization: authorization.transpose().context("the Hub token is not valid")?,
        })
    }

    pub(crate) fn list(&self, location: &Location) -> Result<Listing> {
        #[derive(Deserialize)]
        struct Info {
            sha: String,
            siblings: Vec<Sibling>,
        }
        #[derive(Deserialize)]
        struct Sibling {
            rfilename: String,
        }

        let revision = utf8_percent_encode(&location.revision, SEGMENT);
        let path = format!("api/models/{}/revision/{revision}", location.repository());
        let mut response = self.send(Method::GET, &path, location)?;
        let body = response.body_mut().with_config().limit(MAX_LISTING_SIZE).read_to_vec();
        let body = body.context(Unreachable(self.hub_origin.clone()))?;
        let info: Info = serde_json::from_slice(&body)
            .with_context(|| format!("{} did not answer with a list of files", self.hub_origin))?;
        ensure!(is_commit(&info.sha), "the Hub gave {:?} as the commit of {location}", info.sha);
        let names = info.siblings.into_iter().map(|sibling| sibling.rfilename);
        Ok(Listing { commit: info.sha, files: names.filter(|name| stays_inside(name)).collect() })
    }

    /// What the cache calls the contents of `file`. It is safe to use as a file name.
    pub(crate) fn etag(&self, location: &Location, commit: &str, file: &str) -> Result<String> {
        // Mirrors may give the tag only to HEAD, which is how the Hub's own client asks.
        let response = self.send_for_file(Method::HEAD, location, commit, file)?;
        let etag = header(&response, LINKED_ETAG).or_else(|| header(&response, "etag"));
        let etag = etag.unwrap_or_default().trim_start_matches("W/").trim_matches('"').to_owned();
        let is_plain = etag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        ensure!(is_plain && !etag.is_empty(), "the Hub gave {etag:?} as its ETag");
        Ok(etag)
    }

    pub(crate) fn open(&self, location: &Location, commit: &str, file: &str) -> Result<Body> {
        Ok(self.send_for_file(Method::GET, location, commit, file)?.into_body())
    }

    fn send_for_file(
        &self,
        method: Method,
        location: &Location,
        commit: &str,
        file: &str,
    ) -> Result<Response<Body>> {
        let (repository, escaped) = (location.repository(), utf8_percent_encode(file, PATH));
        let path = format!("{repository}/resolve/{commit}/{escaped}");
        self.send(method, &path, &location.with_file(file))
    }

    /// Follows redirects, except that HEAD stops at one that already has the file's tag.
    fn send(&self, method: Method, path: &str, subject: &Location) -> Result<Response<Body>> {
        let mut url = Url::parse(&format!("{}/{path}", self.endpoint))?;
        for _ in 0..=MAX_REDIRECTS {
            let host = url.origin().ascii_serialization();
            let mut request = Request::builder().method(&method).uri(url.as_str());
            if let Some(token) = self.authorization.as_ref().filter(|_| host == self.hub_origin) {
                request = request.header("authorization", token);
            }
            let response = self.agent.run(request.body(())?).context(Unreachable(host.clone()))?;
            let is_tagged = method == Method::HEAD && response.headers().contains_key(LINKED_ETAG);
            let status = response.status();
            match (status.as_u16(), header(&response, "location")) {
                (200, _) => return Ok(response),
                (300..=399, _) if is_tagged => return Ok(response),
                (300..=399, Some(target)) => url = url.join(&target)?,
                (401 | 403, _) => bail!(
                    "{host} answered {status} for {subject}. Check the name; a private or gated \
                     model needs HF_TOKEN set to a token that may read it"
                ),
                (404, _) => bail!("{host} does not have {subject}. Check the name and revision"),
                (429 | 500.., _) => return Err(anyhow!("{status}").context(Unreachable(host))),
                _ => bail!("{host} answered {status} for {subject}"),
            }
        }
        bail!("{subject} is redirected more than {MAX_REDIRECTS} times")
    }
}

fn header(response: &Response<Body>, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

pub(crate) fn is_commit(text: &str) -> bool {
    is_hex(text, 40)
}

pub(crate) fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

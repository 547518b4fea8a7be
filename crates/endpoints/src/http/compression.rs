//! gzip and deflate, for requests and for replies.

use std::io::{self, Read};

use despina_serving::{Quoted, Result, failure};
use flate2::Compression;
use flate2::bufread::{GzEncoder, ZlibEncoder};
use hyper::header::{self, HeaderMap, HeaderValue};

use super::refusal::Refusal;

#[derive(Clone, Copy)]
pub(super) enum Coding {
    Gzip,
    Deflate,
}

impl Coding {
    fn named(name: &str) -> Option<Self> {
        [Self::Gzip, Self::Deflate]
            .into_iter()
            .find(|known| name.eq_ignore_ascii_case(known.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Deflate => "deflate",
        }
    }

    pub fn of_request(headers: &HeaderMap) -> Result<Option<Self>, Refusal> {
        let Some(value) = headers.get(header::CONTENT_ENCODING) else { return Ok(None) };
        let name = String::from_utf8_lossy(value.as_bytes());
        let coding = Self::named(&name);
        if coding.is_some() || name.is_empty() || name.eq_ignore_ascii_case("identity") {
            return Ok(coding);
        }
        let error =
            failure!(Unsupported, "Content-Encoding {} is not gzip or deflate", Quoted(&name));
        Err(Refusal::from(error).with(header::ACCEPT_ENCODING, "gzip, deflate"))
    }

    /// The one that the client likes best, or the first of those that it likes equally.
    pub fn for_reply(headers: &HeaderMap) -> Option<Self> {
        let offers = headers.get(header::ACCEPT_ENCODING).map(HeaderValue::to_str)?.ok()?;
        let weigh = |offer: &str| {
            let (name, weight) = offer.split_once(';').unwrap_or((offer, "q=1"));
            let weight: f32 = weight.trim().strip_prefix(['q', 'Q'])?.get(1..)?.parse().ok()?;
            Some((Self::named(name.trim())?, weight)).filter(|_| weight > 0.0)
        };
        Some(offers.rsplit(',').filter_map(weigh).max_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }

    pub fn compress(self, data: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip => read_all(GzEncoder::new(data, Compression::fast())),
            Self::Deflate => read_all(ZlibEncoder::new(data, Compression::fast())),
        }
    }
}

fn read_all(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map(|_| bytes)
}

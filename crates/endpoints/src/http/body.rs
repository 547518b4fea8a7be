//! Receives a request's body, within the limits.

use std::time::Duration;

use bytes::Bytes;
use despina_serving::{Result, failure};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::compression::Coding;
use super::refusal::Refusal;
use crate::call;

/// Enough for the default limit on size, in chunks of half a kilobyte.
const MAX_CHUNKS: usize = 131_072;
/// So much room is made for a body on the word of its `Content-Length`.
const TRUSTED_CLAIM: usize = 1 << 20;
/// How long the rest of a refused body is read and thrown away.
const DISCARD_TIME: Duration = Duration::from_secs(5);
/// Deflate packs at most so many bytes into one.
const MAX_INFLATION: usize = 1032;
/// In kibibytes, what the compressed requests that are under way may inflate to, together.
const INFLATION_BUDGET: usize = 2 << 20;

static INFLATED: Semaphore = Semaphore::const_new(INFLATION_BUDGET);

/// The whole body, inflated if it was compressed. In that case its share of the budget comes along,
/// to be held until the request is answered.
pub(super) async fn read(
    headers: &HeaderMap,
    mut body: Incoming,
    limit: usize,
) -> Result<(Bytes, Option<SemaphorePermit<'static>>), Refusal> {
    let bytes = match receive(&mut body, limit).await {
        Ok(bytes) => bytes,
        Err(error) => {
            discard(headers, body);
            return Err(error.into());
        }
    };
    if Coding::of_request(headers)?.is_none() || bytes.is_empty() {
        return Ok((bytes, None));
    }
    let most = bytes.len().saturating_mul(MAX_INFLATION).min(limit);
    let share = INFLATED.acquire_many(most.div_ceil(1024).min(INFLATION_BUDGET) as u32).await;
    let mut share = share.map_err(|error| failure!(Internal, "{error}"))?;
    let inflate = move || {
        let bytes = Coding::inflate(&bytes, limit)?;
        Ok((share.split(bytes.len().div_ceil(1024).min(share.num_permits())), bytes))
    };
    let (share, bytes) = call::convert(most, inflate).await?;
    Ok((bytes, share))
}

/// Memory grows with what arrives, and not with what is claimed.
async fn receive(body: &mut Incoming, limit: usize) -> Result<Bytes> {
    let is_chunked = body.size_hint().exact().is_none();
    let (mut bytes, mut chunks) = (Vec::new(), 0);
    while (bytes.len() as u64).saturating_add(body.size_hint().lower()) <= limit as u64 {
        let Some(frame) = body.frame().await else { return Ok(bytes.into()) };
        let frame = frame.map_err(|e| failure!(InvalidArgument, "cannot read the body: {e}"))?;
        let data = frame.into_data().unwrap_or_default();
        if !is_chunked && bytes.capacity() - bytes.len() < data.len() {
            let trusted = (bytes.len() * 3).max(TRUSTED_CLAIM);
            bytes.reserve_exact(data.len() + trusted.min(body.size_hint().lower() as usize));
        }
        bytes.extend_from_slice(&data);
        chunks += usize::from(is_chunked);
        if chunks > MAX_CHUNKS {
            return Err(failure!(InvalidArgument, "the body has over {MAX_CHUNKS} chunks"));
        }
    }
    Err(failure!(InvalidArgument, "the body is over {limit} bytes; see --http-max-input-size"))
}

/// Most clients read no reply until they have sent everything, so an early refusal would be lost.
pub(super) fn discard(headers: &HeaderMap, mut body: Incoming) {
    let is_waiting_to_send = headers.contains_key(header::EXPECT) && body.size_hint().lower() > 0;
    if !is_waiting_to_send && !body.is_end_stream() {
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(tokio::time::timeout(DISCARD_TIME, discard));
    }
}

//! Receives a request's body, within the limits.

use std::time::Duration;

use bytes::Bytes;
use despina_serving::memory::{self, LEAST_COUNTED, Share};
use despina_serving::{Result, failure};
use hyper::header::{self, HeaderMap};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::compression::Coding;
use super::refusal::Refusal;
use crate::call;
use crate::door::SizeLimit;
use crate::inflation::{MAX_INFLATION, inflate};
use crate::stall::RequestBody;

/// Enough for the default limit on size, in chunks of half a kilobyte.
const MAX_CHUNKS: usize = 131_072;
/// So much room is made for a body on the word of its `Content-Length`.
const TRUSTED_CLAIM: usize = 1 << 20;
/// How long the rest of a refused body is read and thrown away.
const DISCARD_TIME: Duration = Duration::from_secs(5);
/// In kibibytes, what the compressed requests that are under way may inflate to, together.
const INFLATION_BUDGET: usize = 2 << 20;

static INFLATED: Semaphore = Semaphore::const_new(INFLATION_BUDGET);

/// The whole body, inflated if it was compressed. In that case its share of the budget comes along,
/// to be held until the request is answered.
pub(super) async fn read(
    headers: &HeaderMap,
    mut body: RequestBody,
    limit: SizeLimit,
) -> Result<(Bytes, Option<SemaphorePermit<'static>>), Refusal> {
    let bytes = match receive(&mut body, limit).await {
        Ok(bytes) => bytes,
        Err(refusal) => {
            discard(headers, body);
            return Err(refusal);
        }
    };
    if Coding::of_request(headers)?.is_none() || bytes.is_empty() {
        return Ok((bytes, None));
    }
    let most = bytes.len().saturating_mul(MAX_INFLATION).min(limit.bytes);
    let share = INFLATED.acquire_many(most.div_ceil(1024).min(INFLATION_BUDGET) as u32).await;
    let mut share = share.map_err(|error| failure!(Internal, "{error}"))?;
    let inflate = move || {
        let SizeLimit { bytes: limit, advice } = limit;
        let too_large =
            || failure!(InvalidArgument, "the body inflates to over {limit} bytes; {advice}");
        let bytes = inflate(&bytes, limit)?.ok_or_else(too_large)?;
        Ok((share.split(bytes.len().div_ceil(1024).min(share.num_permits())), bytes))
    };
    let (share, bytes) = call::convert(most, inflate).await?;
    Ok((bytes, share))
}

/// Memory grows with what arrives, and not with what is claimed.
async fn receive(body: &mut RequestBody, limit: SizeLimit) -> Result<Bytes, Refusal> {
    let SizeLimit { bytes: limit, advice } = limit;
    let is_chunked = body.size_hint().exact().is_none();
    let (mut bytes, mut chunks, mut share) = (Vec::new(), 0, Share::for_request(0)?);
    while (bytes.len() as u64).saturating_add(body.size_hint().lower()) <= limit as u64 {
        let Some(data) = body.next().await.transpose()? else {
            let is_counted = bytes.len() >= LEAST_COUNTED;
            return Ok(if is_counted { memory::attach(bytes.into(), share) } else { bytes.into() });
        };
        if bytes.len() + data.len() >= LEAST_COUNTED {
            share.resize(bytes.len() + data.len())?;
        }
        if !is_chunked && bytes.capacity() - bytes.len() < data.len() {
            let trusted = (bytes.len() * 3).max(TRUSTED_CLAIM);
            bytes.reserve_exact(data.len() + trusted.min(body.size_hint().lower() as usize));
        }
        bytes.extend_from_slice(&data);
        chunks += usize::from(is_chunked);
        if chunks > MAX_CHUNKS {
            return Err(failure!(InvalidArgument, "the body has over {MAX_CHUNKS} chunks").into());
        }
    }
    Err(failure!(InvalidArgument, "the body is over {limit} bytes; {advice}").into())
}

/// Most clients read no reply until they have sent everything, so an early refusal would be lost.
pub(super) fn discard(headers: &HeaderMap, mut body: RequestBody) {
    let is_waiting_to_send = headers.contains_key(header::EXPECT) && body.size_hint().lower() > 0;
    if !is_waiting_to_send && !body.has_ended() {
        let discard = async move { while let Some(Ok(_)) = body.next().await {} };
        tokio::spawn(tokio::time::timeout(DISCARD_TIME, discard));
    }
}

//! Inflates a compressed request, within its limit and the memory budget.

use std::io::Read;

use bytes::Bytes;
use despina_serving::memory::{self, Share};
use despina_serving::{Result, failure};
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

/// Deflate packs at most so many bytes into one.
pub(crate) const MAX_INFLATION: usize = 1032;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The budget is asked after each.
const STEP: u64 = 256 << 10;

/// None if there are more than `limit` bytes. It goes by the data, since clients mix up gzip and
/// deflate, and Triton lets them.
pub(crate) fn inflate(data: &[u8], limit: usize) -> Result<Option<Bytes>> {
    let mut reader: Box<dyn Read> = match data.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(data)),
        false => Box::new(ZlibDecoder::new(data)),
    };
    let (mut bytes, mut share) = (Vec::new(), Share::for_request(0)?);
    while bytes.len() <= limit {
        let read = reader.by_ref().take(STEP).read_to_end(&mut bytes);
        if read.map_err(|error| failure!(InvalidArgument, "cannot inflate the body: {error}"))? == 0
        {
            return Ok(Some(memory::attach(bytes.into(), share)));
        }
        share.resize(bytes.len())?;
    }
    Ok(None)
}

//! The response cache: one pool for all models, from which the least recently used answer goes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;

use crate::{NamedTensor, Parameter, Request, Response};

/// Stands for an entry's key, its links and the allocator's own share.
const ENTRY_OVERHEAD: usize = 192;

/// The hash is cryptographic, so no client can make another's request collide with its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    share: u64,
    request: blake3::Hash,
}

pub(crate) struct Cache {
    capacity: usize,
    shares: AtomicU64,
    entries: Mutex<Entries>,
}

struct Entries {
    responses: LruCache<Key, Response>,
    bytes: usize,
}

/// One loaded model's use of the cache. Its entries go with it, so a reload starts empty.
pub(crate) struct Share {
    cache: Arc<Cache>,
    id: u64,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        let entries = Mutex::new(Entries { responses: LruCache::unbounded(), bytes: 0 });
        Self { capacity, shares: AtomicU64::new(0), entries }
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share { cache: Arc::clone(self), id: self.shares.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Share {
    /// Covers all that a model can see of a checked request, but for its id. `steps` tells
    /// apart the loads of an ensemble's steps, which change while the ensemble stays.
    pub fn key(&self, request: &Request, outputs: &[usize], steps: &[u64]) -> Key {
        let mut hasher = blake3::Hasher::new();
        let mut field = |bytes: &[u8]| {
            hasher.update(&bytes.len().to_le_bytes()).update(bytes);
        };
        field(bytemuck::cast_slice(outputs));
        field(bytemuck::cast_slice(steps));
        field(&request.inputs.len().to_le_bytes());
        // An input's name fixes its type.
        for input in &request.inputs {
            field(input.name.as_bytes());
            field(bytemuck::cast_slice(&input.shape));
            field(&input.data);
        }
        let mut parameters: Vec<_> = request.parameters.iter().collect();
        parameters.sort_by_key(|(name, _)| name);
        for (name, value) in parameters {
            field(name.as_bytes());
            field(format!("{value:?}").as_bytes());
        }
        Key { share: self.id, request: hasher.finalize() }
    }

    pub fn get(&self, key: &Key) -> Option<Response> {
        self.cache.entries.lock().responses.get(key).cloned()
    }

    pub fn put(&self, key: Key, response: &Response) {
        let size = size(response);
        if size > self.cache.capacity {
            return;
        }
        // An output may be a slice of a whole batch, which it would keep alive.
        let mut response = response.clone();
        for output in &mut response.outputs {
            output.data = Bytes::copy_from_slice(&output.data);
        }
        let mut entries = self.cache.entries.lock();
        entries.bytes += size;
        entries.bytes -= entries.responses.put(key, response).as_ref().map_or(0, self::size);
        while entries.bytes > self.cache.capacity
            && let Some((_, evicted)) = entries.responses.pop_lru()
        {
            entries.bytes -= self::size(&evicted);
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut entries = self.cache.entries.lock();
        let keys = entries.responses.iter().map(|(key, _)| *key);
        for key in keys.filter(|key| key.share == self.id).collect::<Vec<_>>() {
            entries.bytes -= entries.responses.pop(&key).as_ref().map_or(0, size);
        }
    }
}

fn size(response: &Response) -> usize {
    let tensor = |t: &NamedTensor| size_of_val(t) + t.name.len() + t.data.len();
    let parameter = |(name, value): &(String, Parameter)| match value {
        Parameter::Text(text) => name.len() + text.len(),
        _ => name.len(),
    };
    ENTRY_OVERHEAD
        + response.outputs.iter().map(tensor).sum::<usize>()
        + response.parameters.iter().map(parameter).sum::<usize>()
}

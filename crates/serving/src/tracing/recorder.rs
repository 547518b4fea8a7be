//! Gathers what happens to one traced request, and to those that are made on its behalf.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;

use super::Level;
use super::entries::{Entry, Event};
use super::files::{Batch, Pending};
use crate::NamedTensor;
use crate::context::Member;
use crate::trace::{Record, Trace, Tracer};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

pub(super) fn start(batch: &Arc<Batch>, level: Level) -> Trace {
    let (batch, pending) = (Arc::clone(batch), Mutex::default());
    let family = Family { level, _open: batch.open_trace(), batch, pending };
    Recorder::start(Arc::new(family), None)
}

/// A client's request and its descendants. They are written together, when the last has ended.
struct Family {
    level: Level,
    batch: Arc<Batch>,
    pending: Mutex<Pending>,
    _open: Member,
}

impl Drop for Family {
    fn drop(&mut self) {
        self.batch.submit(mem::take(self.pending.get_mut()));
    }
}

struct Recorder {
    id: u64,
    parent: Option<u64>,
    family: Arc<Family>,
}

impl Recorder {
    fn start(family: Arc<Family>, parent: Option<u64>) -> Trace {
        Arc::new(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), parent, family })
    }

    fn note(&self, event: Event) {
        let Family { batch, pending, .. } = &*self.family;
        batch.hold(&mut pending.lock(), Entry { id: self.id, event });
    }

    fn note_tensors(&self, activity: &'static str, tensors: &[NamedTensor]) {
        if self.family.level.tensors {
            tensors.iter().for_each(|tensor| self.note(Event::Tensor(activity, tensor.clone())));
        }
    }
}

impl Tracer for Recorder {
    fn child(&self, _model: &str, _version: i64) -> Option<Trace> {
        Some(Self::start(Arc::clone(&self.family), Some(self.id)))
    }

    fn inputs(&self, tensors: &[NamedTensor]) {
        self.note_tensors("TENSOR_QUEUE_INPUT", tensors);
    }

    fn outputs(&self, tensors: &[NamedTensor]) {
        self.note_tensors("TENSOR_BACKEND_OUTPUT", tensors);
        self.stamp("INFER_RESPONSE_COMPLETE", Instant::now());
    }

    fn stamp(&self, name: &'static str, time: Instant) {
        if self.family.level.timestamps {
            self.note(Event::Stamp(name, time));
        }
    }

    fn finish(&self, record: &Record<'_>) {
        self.note(Event::Request {
            model: record.model.to_owned(),
            version: record.version,
            request_id: record.request_id.to_owned(),
            parent: self.parent,
        });
        record.stamps().for_each(|(name, time)| self.stamp(name, time));
    }
}

//! Turns what happened to a request into spans, under Triton's names.
//!
//! `InferRequest` covers the call. Under it each model has a span, with `compute` and the models that
//! it called under that.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use despina_serving::Code;
use despina_serving::trace::{Record, Trace, TraceContext, Tracer};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Event, SpanContext, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, InstrumentationScope, KeyValue, SpanId, TraceFlags};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, IdGenerator, RandomIdGenerator, SpanData, SpanEvents, SpanProcessor,
};
use parking_lot::Mutex;

/// A client chooses its request's id, and spans wait in a queue.
const MAX_ID_LENGTH: usize = 256;

type Stamp = (&'static str, Instant);

/// None unless the headers are valid.
pub(crate) fn remote_parent(caller: &TraceContext) -> Option<SpanContext> {
    let headers = [("traceparent", &caller.traceparent), ("tracestate", &caller.tracestate)];
    let headers: HashMap<String, String> = headers.map(|(k, v)| (k.into(), v.clone())).into();
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

pub(crate) fn start(processor: Arc<BatchSpanProcessor>, caller: Option<SpanContext>) -> Trace {
    let (trace, parent, state) = match caller {
        Some(caller) => (caller.trace_id(), caller.span_id(), caller.trace_state().clone()),
        None => (RandomIdGenerator::default().new_trace_id(), SpanId::INVALID, <_>::default()),
    };
    let own = SpanContext::new(trace, new_id(), TraceFlags::SAMPLED, false, state);
    let (clocks, summary) = ((Instant::now(), SystemTime::now()), Mutex::default());
    let call = Arc::new(Call { processor, own, parent, clocks, summary });
    Arc::new(ModelSpan { id: new_id(), parent: call.own.span_id(), call })
}

fn new_id() -> SpanId {
    RandomIdGenerator::default().new_span_id()
}

/// A client's request. Its span is sent when the door and all the models have let go of it.
struct Call {
    processor: Arc<BatchSpanProcessor>,
    own: SpanContext,
    parent: SpanId,
    /// One moment on both.
    clocks: (Instant, SystemTime),
    summary: Mutex<Summary>,
}

#[derive(Default)]
struct Summary {
    stamps: Vec<Stamp>,
    attributes: Vec<KeyValue>,
    failure: Option<Code>,
}

impl Call {
    /// The span reaches from the first of its stamps to the last.
    fn send(&self, name: String, id: SpanId, parent: SpanId, summary: Summary) {
        let Summary { mut stamps, attributes, failure } = summary;
        stamps.sort_by_key(|stamp| stamp.1);
        let (now, wall) = self.clocks;
        let on_the_wall = |time: Instant| wall + (time - now) - (now - time);
        let mut events = SpanEvents::default();
        let event = |&(name, time): &Stamp| Event::new(name, on_the_wall(time), Vec::new(), 0);
        events.events = stamps.iter().map(event).collect();
        let (Some(first), Some(last)) = (events.first(), events.last()) else { return };
        let (own, is_top) = (&self.own, id == self.own.span_id());
        let state = own.trace_state().clone();
        self.processor.on_end(SpanData {
            span_context: SpanContext::new(own.trace_id(), id, own.trace_flags(), false, state),
            parent_span_id: parent,
            parent_span_is_remote: is_top && parent != SpanId::INVALID,
            span_kind: if is_top { SpanKind::Server } else { SpanKind::Internal },
            name: name.into(),
            start_time: first.timestamp,
            end_time: last.timestamp,
            attributes,
            dropped_attributes_count: 0,
            events,
            links: <_>::default(),
            status: failure.map_or(Status::Unset, |code| Status::error(format!("{code:?}"))),
            instrumentation_scope: InstrumentationScope::builder("despina").build(),
        });
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let summary = std::mem::take(self.summary.get_mut());
        self.send("InferRequest".into(), self.own.span_id(), self.parent, summary);
    }
}

struct ModelSpan {
    call: Arc<Call>,
    id: SpanId,
    parent: SpanId,
}

impl Tracer for ModelSpan {
    fn child(&self, _model: &str, _version: i64) -> Option<Trace> {
        Some(Arc::new(Self { call: Arc::clone(&self.call), id: new_id(), parent: self.id }))
    }

    fn context(&self) -> Option<String> {
        let own = &self.call.own;
        let state = own.trace_state().clone();
        let span = SpanContext::new(own.trace_id(), self.id, own.trace_flags(), false, state);
        let (context, mut headers) =
            (Context::new().with_remote_span_context(span), HashMap::new());
        TraceContextPropagator::new().inject_context(&context, &mut headers);
        serde_json::to_string(&headers).ok()
    }

    fn stamp(&self, name: &'static str, time: Instant) {
        self.call.summary.lock().stamps.push((name, time));
    }

    fn finish(&self, record: &Record<'_>) {
        let request_id = &record.request_id[..record.request_id.floor_char_boundary(MAX_ID_LENGTH)];
        let attributes = vec![
            KeyValue::new("triton.model_name", record.model.to_owned()),
            KeyValue::new("triton.model_version", record.version as i64),
            KeyValue::new("triton.request_id", request_id.to_owned()),
        ];
        let (computing, stamps) =
            record.stamps().partition(|(name, _)| name.starts_with("COMPUTE"));
        let summary = Summary { stamps, attributes, failure: record.failure };
        if self.parent == self.call.own.span_id() {
            let mut whole = self.call.summary.lock();
            whole.stamps.extend([("REQUEST_START", record.start), ("REQUEST_END", record.end)]);
            (whole.attributes, whole.failure) = (summary.attributes.clone(), summary.failure);
        }
        let computing = Summary { stamps: computing, ..Summary::default() };
        self.call.send("compute".into(), new_id(), self.id, computing);
        self.call.send(record.model.into(), self.id, self.parent, summary);
    }
}

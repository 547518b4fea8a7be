//! Sends the server's traces to an OpenTelemetry collector, as OTLP over HTTP.

mod spans;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use despina_serving::trace::{Exporter, Trace, TraceContext};
use despina_serving::{Result, failure};
use opentelemetry::KeyValue;
use opentelemetry_otlp::WithExportConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanExporter, SpanProcessor,
};

/// What is left out here comes from OpenTelemetry's own variables, or is its default.
#[derive(Default)]
pub struct Settings {
    pub url: Option<String>,
    /// The service's name, unless a variable or `resource` gives one.
    pub name: String,
    pub resource: Vec<(String, String)>,
    pub max_queue_size: Option<usize>,
    pub max_batch_size: Option<usize>,
    pub delay: Option<Duration>,
}

/// Spans wait in a bounded queue for a thread of their own. No request waits for the collector.
#[derive(Debug)]
pub struct Collector(Arc<BatchSpanProcessor>);

impl Collector {
    pub fn connect(settings: Settings) -> Result<Self> {
        let Settings { url, name, resource, max_queue_size, max_batch_size, delay } = settings;
        let with_scheme =
            |url: String| if url.contains("://") { url } else { format!("http://{url}") };
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_endpoint(url.filter(|url| !url.is_empty()).map(with_scheme).unwrap_or_default())
            .build()
            .map_err(|error| failure!(InvalidArgument, "cannot export traces: {error}"))?;
        let mut batches = BatchConfigBuilder::default();
        if let Some(size) = max_queue_size {
            batches = batches.with_max_queue_size(size);
        }
        if let Some(size) = max_batch_size {
            batches = batches.with_max_export_batch_size(size);
        }
        if let Some(delay) = delay {
            batches = batches.with_scheduled_delay(delay);
        }
        let exporter = Reporting { exporter, has_failed: AtomicBool::new(false) };
        let mut processor = BatchSpanProcessor::new(exporter, batches.build());
        processor.set_resource(&describe_service(name, resource));
        Ok(Self(Arc::new(processor)))
    }

    /// Sends the spans that wait, for up to five seconds.
    pub fn finish(&self) {
        if let Err(error) = self.0.shutdown() {
            log::warn!("the last traces were not exported: {error}");
        }
    }
}

impl Exporter for Collector {
    fn start(&self, caller: Option<&TraceContext>, is_due: &dyn Fn() -> bool) -> Option<Trace> {
        let caller = caller.and_then(spans::remote_parent);
        let is_sampled = caller.as_ref().map_or_else(is_due, |caller| caller.is_sampled());
        is_sampled.then(|| spans::start(Arc::clone(&self.0), caller))
    }
}

/// Later sources win.
fn describe_service(name: String, given: Vec<(String, String)>) -> Resource {
    let named = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
    Resource::builder_empty()
        .with_service_name(name)
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_detectors(&[
            Box::new(TelemetryResourceDetector),
            Box::new(EnvResourceDetector::new()),
        ])
        .with_attributes(named.map(|name| KeyValue::new("service.name", name)))
        .with_attributes(given.into_iter().map(|(key, value)| KeyValue::new(key, value)))
        .build()
}

/// Logs when exports begin to fail, and when they work again.
#[derive(Debug)]
struct Reporting {
    exporter: opentelemetry_otlp::SpanExporter,
    has_failed: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.exporter.export(batch).await;
        match (&outcome, self.has_failed.swap(outcome.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => log::error!("cannot export traces, so they are lost: {error}"),
            (Ok(()), true) => log::info!("traces are exported again"),
            _ => {}
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

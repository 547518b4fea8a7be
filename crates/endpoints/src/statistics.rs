//! The models' statistics. One set of messages serves as protobuf and as JSON.

use std::time::UNIX_EPOCH;

use despina_serving::statistics::{self, Phases};
use despina_serving::{Code, Error, Model, Result, Server};

use crate::grpc::messages::{BatchStatistics, ModelStatistics, RequestStatistics};
use crate::grpc::messages::{StatisticsReply, Tally};

/// An empty `name` means every model, and an empty `version` every version.
pub(crate) fn of(server: &Server, name: &str, version: &str) -> Result<StatisticsReply> {
    // Here Triton takes an unknown model for a wrong argument.
    let wrong = |error| Error { code: Code::InvalidArgument, ..error };
    let models = match name {
        "" => server.models(),
        name => server.versions(name, version).map_err(wrong)?,
    };
    Ok(StatisticsReply { model_stats: models.iter().map(|model| of_model(model)).collect() })
}

fn of_model(model: &Model) -> ModelStatistics {
    let totals = model.statistics();
    let last = totals.last_request.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let batch = |(&size, phases): (&usize, &Phases)| BatchStatistics {
        batch_size: size as u64,
        compute_input: tally(phases.input),
        compute_infer: tally(phases.infer),
        compute_output: tally(phases.output),
    };
    ModelStatistics {
        name: model.name().into(),
        version: model.version().to_string(),
        last_inference: last.unwrap_or_default().as_millis() as u64,
        inference_count: totals.items,
        execution_count: totals.executions,
        inference_stats: Some(RequestStatistics {
            success: tally(totals.success),
            fail: tally(totals.fail),
            queue: tally(totals.queue),
            compute_input: tally(totals.compute.input),
            compute_infer: tally(totals.compute.infer),
            compute_output: tally(totals.compute.output),
            cache_hit: tally(totals.cache_hit),
            cache_miss: tally(totals.cache_miss),
        }),
        batch_stats: totals.batches.iter().map(batch).collect(),
        ..ModelStatistics::default()
    }
}

fn tally(statistics::Tally { count, time }: statistics::Tally) -> Option<Tally> {
    Some(Tally { count, ns: time.as_nanos() as u64 })
}

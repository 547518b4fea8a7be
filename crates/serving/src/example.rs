//! Finds inputs on which a model is known to run, by running it.

use std::collections::HashSet;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use despina::DType;

use crate::model::only_response;
use crate::responder::Origin;
use crate::signature::ANY;
use crate::{Model, NamedTensor, Request, TensorSpec, Ticket};

/// Tried in turn for the open axes. Convolutions and patches need more than 1.
const SIZES: [usize; 9] = [1, 2, 4, 8, 16, 32, 64, 224, 256];
/// Larger tensors are left as zeros, which take no room to write down.
const MAX_ONES: usize = 256;
/// A lone request waits out the whole of a batcher's delay.
const MAX_QUEUE_DELAY_US: u64 = 100_000;

pub(crate) fn find(model: &Model, max_bytes: usize, deadline: Instant) -> Option<Vec<NamedTensor>> {
    if waits_on_purpose(model) {
        return None;
    }
    let signature = model.signature();
    let shapes = SIZES.map(|size| (1, size)).into_iter();
    let shapes = shapes.chain(SIZES[1..].iter().map(|&size| (size, size)));
    let mut tried = HashSet::new();
    // Ones suit masks and divisors; zeros suit an index into a table of one row.
    for ((first, others), ones) in shapes.flat_map(|sizes| [(sizes, true), (sizes, false)]) {
        let mut room = max_bytes;
        let inputs = signature.inputs.iter().map(|spec| fill(spec, first, others, ones, &mut room));
        let Some(inputs) = inputs.collect::<Option<Vec<_>>>() else { continue };
        // Without open axes, every size gives the same inputs.
        let attempt = (ones, inputs.iter().map(|input| input.shape.clone()).collect::<Vec<_>>());
        if !tried.insert(attempt) {
            continue;
        }
        if runs(model, inputs.clone(), deadline.checked_duration_since(Instant::now())?) {
            return Some(inputs);
        }
    }
    None
}

fn waits_on_purpose(model: &Model) -> bool {
    let config = model.config();
    let batching = config.dynamic_batching();
    let delay = config.parameters.get("execute_delay_ms");
    batching.is_some_and(|batching| batching.max_queue_delay_microseconds > MAX_QUEUE_DELAY_US)
        || delay.is_some_and(|delay| delay.string_value != "0")
}

/// A run that takes longer than `patience` is cancelled.
fn runs(model: &Model, inputs: Vec<NamedTensor>, patience: Duration) -> bool {
    let ticket = Ticket::default();
    let (sender, receiver) = mpsc::channel();
    let reply = Box::new(only_response(move |outcome| drop(sender.send(outcome))));
    let request = Request { inputs, ..Request::default() };
    model.submit(request, Origin::Server, ticket.flag(), reply).is_ok()
        && receiver.recv_timeout(patience).is_ok_and(|outcome| outcome.is_ok())
}

/// A tensor of ones or zeros, or of a word or empty strings, if there is `room` for it. Its first
/// axis, if open, is `first`.
fn fill(
    spec: &TensorSpec,
    first: usize,
    others: usize,
    ones: bool,
    room: &mut usize,
) -> Option<NamedTensor> {
    let shape = spec.shape.iter().enumerate().map(|axis| match axis {
        (0, &ANY) => first,
        (_, &ANY) => others,
        (_, &size) => size as usize,
    });
    let (name, dtype) = (spec.name.clone(), spec.dtype);
    let mut tensor = NamedTensor { name, dtype, shape: shape.collect(), data: Bytes::new() };
    let bytes = tensor.byte_size().ok()?;
    *room = room.checked_sub(bytes)?;
    let count = tensor.count().ok()?;
    tensor.data = match dtype {
        _ if !ones || count > MAX_ONES => vec![0; bytes],
        DType::String => b"\x04\0\0\0text".repeat(count),
        DType::F32 => 1f32.to_le_bytes().repeat(count),
        DType::F64 => 1f64.to_le_bytes().repeat(count),
        // JSON cannot carry these, so only zeros can be written down.
        DType::F16 | DType::BF16 => vec![0; bytes],
        _ => 1u64.to_le_bytes()[..dtype.size()].repeat(count),
    }
    .into();
    Some(tensor)
}

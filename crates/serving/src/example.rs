//! Finds inputs on which a model is known to run, by running it.

use std::collections::HashSet;
use std::sync::mpsc;

use bytes::Bytes;
use despina::DType;

use crate::model::only_response;
use crate::responder::Origin;
use crate::signature::ANY;
use crate::{Model, NamedTensor, Request, TensorSpec};

/// Tried in turn for the open axes. Convolutions and patches need more than 1.
const SIZES: [usize; 9] = [1, 2, 4, 8, 16, 32, 64, 224, 256];
/// Larger tensors are left as zeros, which take no room to write down.
const MAX_ONES: usize = 256;

pub(crate) fn find(model: &Model, max_bytes: usize) -> Option<Vec<NamedTensor>> {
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
        if runs(model, inputs.clone()) {
            return Some(inputs);
        }
    }
    None
}

fn runs(model: &Model, inputs: Vec<NamedTensor>) -> bool {
    let (sender, receiver) = mpsc::channel();
    let reply = Box::new(only_response(move |outcome| drop(sender.send(outcome))));
    let request = Request { inputs, ..Request::default() };
    model.submit(request, Origin::Server, <_>::default(), reply).is_ok()
        && receiver.recv().is_ok_and(|outcome| outcome.is_ok())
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

//! Runs one checked request on the engine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use bytes::Bytes;
use despina::{DType, RunOptions, Session, Tensor, TensorView};

use crate::signature::CheckedRequest;
use crate::{
    NamedTensor, Quoted, Response, Result, Signature, TensorSpec, failure, require, strings,
};

/// A loaded model, shared by all its instances.
pub(crate) struct Executor {
    pub session: Session,
    pub signature: Signature,
}

/// How long each phase of a run took.
pub(crate) struct Phases {
    pub input: Duration,
    pub infer: Duration,
    pub output: Duration,
}

impl Executor {
    /// Blocks until the run ends. A panic fails this request alone.
    pub fn run(&self, request: &CheckedRequest, cancel: &AtomicBool) -> Result<(Response, Phases)> {
        catch_unwind(AssertUnwindSafe(|| self.run_unguarded(request, cancel)))
            .unwrap_or_else(|_| Err(failure!(Internal, "the run panicked; see the server's log")))
    }

    fn run_unguarded(
        &self,
        request: &CheckedRequest,
        cancel: &AtomicBool,
    ) -> Result<(Response, Phases)> {
        let start = Instant::now();
        let memory_limit = self.session.model().memory_limit();
        let copies = request.inputs.iter().map(|input| copy_if_needed(input, memory_limit));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        let mut inputs = Vec::with_capacity(copies.len());
        for (input, copy) in request.inputs.iter().zip(&copies) {
            let view = match copy {
                Some(copy) => copy.view(),
                None => TensorView::from_bytes(input.dtype, &input.shape, &input.data)?,
            };
            inputs.push((&*input.name, view));
        }
        let specs = || request.outputs.iter().map(|&index| &self.signature.outputs[index]);
        let names: Vec<&str> = specs().map(|spec| &*spec.name).collect();

        let prepared = Instant::now();
        let options = RunOptions::new().outputs(&names).cancel(cancel);
        let tensors = self.session.run_with(&inputs, options)?;

        let computed = Instant::now();
        let outputs = specs().zip(tensors).map(|(spec, t)| present(spec, t, request.batch_size));
        let response = Response { outputs: outputs.collect::<Result<_>>()? };
        let (input, infer, output) = (prepared - start, computed - prepared, computed.elapsed());
        Ok((response, Phases { input, infer, output }))
    }
}

fn copy_if_needed(input: &NamedTensor, memory_limit: usize) -> Result<Option<Tensor>> {
    if input.dtype == DType::String {
        // Short strings take many times the room that they did in the request.
        let needed = input.count()? * (size_of::<String>() + input.dtype.size()) + input.data.len();
        require!(
            needed <= memory_limit,
            "the strings of input {} need {needed} bytes, and the memory limit is {memory_limit}",
            Quoted(&input.name)
        );
        let texts = strings::split(&input.data).map(|text| text.map(String::from));
        return Ok(Some(Tensor::from_strings(&input.shape, texts.collect::<Result<_>>()?)?));
    }
    // Tensors lie in a request's body wherever the text before them happens to end.
    if input.data.as_ptr().addr().is_multiple_of(input.dtype.size()) {
        return Ok(None);
    }
    Ok(Some(Tensor::from_bytes(input.dtype, &input.shape, &input.data)?))
}

/// An output as clients see it, if it is what the configuration promised them.
fn present(spec: &TensorSpec, tensor: Tensor, batch_size: Option<usize>) -> Result<NamedTensor> {
    let (name, made) = (Quoted(&spec.name), tensor.shape());
    let shape = spec.to_client(made).ok_or_else(|| {
        let promised = &spec.model_shape;
        failure!(Internal, "output {name} has shape {made:?}, but is configured as {promised:?}")
    })?;
    if let Some(rows) = batch_size.filter(|&rows| rows != shape[0]) {
        return Err(failure!(
            Internal,
            "output {name} has shape {made:?} for a batch of {rows}; if its first axis is not the \
             batch, list the inputs and outputs in config.pbtxt with max_batch_size: 0"
        ));
    }
    let data = if spec.dtype == DType::String {
        let mut data = Vec::new();
        tensor.strings()?.try_for_each(|text| strings::push(&mut data, text.as_bytes()))?;
        data.into()
    } else {
        Bytes::from_owner(tensor)
    };
    Ok(NamedTensor { name: spec.name.clone(), dtype: spec.dtype, shape, data })
}

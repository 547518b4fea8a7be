//! `TRTSERVER_InferenceRequestOptions`: a request's header, built call by call.

use despina_ffi::Array;
use parking_lot::Mutex;

use crate::boundary::export;
use crate::failure::Result;
use crate::handle::{self, Handle, New, Object};
use crate::message::schema::InferRequestHeader;
use crate::message::schema::infer_request_header::output::Class;
use crate::message::schema::infer_request_header::{Input, Output};

pub struct RequestOptions {
    pub model: String,
    pub version: i64,
    pub header: Mutex<InferRequestHeader>,
}

impl Object for RequestOptions {
    const NAME: &str = "TRTSERVER_InferenceRequestOptions";
}

impl RequestOptions {
    fn change(&self, change: impl FnOnce(&mut InferRequestHeader)) -> Result {
        change(&mut self.header.lock());
        Ok(())
    }

    fn add_output(&self, name: String, cls: Option<Class>) -> Result {
        self.change(|header| header.output.push(Output { name, cls, shared_memory: None }))
    }
}

type Options = Handle<RequestOptions>;

export! {
    fn TRTSERVER_InferenceRequestOptionsNew(
        request_options: New<RequestOptions>, model_name: String, model_version: i64,
    ) {
        let header = Mutex::default();
        request_options.give(RequestOptions { model: model_name, version: model_version, header })
    }

    fn TRTSERVER_InferenceRequestOptionsDelete(request_options: Option<Options>) {
        handle::delete(request_options)
    }

    fn TRTSERVER_InferenceRequestOptionsSetId(request_options: Options, id: u64) {
        request_options.change(|header| header.id = id)
    }

    fn TRTSERVER_InferenceRequestOptionsSetFlags(request_options: Options, flags: u32) {
        request_options.change(|header| header.flags = flags)
    }

    fn TRTSERVER_InferenceRequestOptionsSetCorrelationId(request_options: Options, id: u64) {
        request_options.change(|header| header.correlation_id = id)
    }

    fn TRTSERVER_InferenceRequestOptionsSetBatchSize(request_options: Options, batch_size: u32) {
        request_options.change(|header| header.batch_size = batch_size)
    }

    fn TRTSERVER_InferenceRequestOptionsAddInput(
        request_options: Options, input_name: String, dims: Array<i64>, dim_count: u64,
        batch_byte_size: u64,
    ) {
        // SAFETY: the count is the caller's.
        let dims = unsafe { dims.first(dim_count as usize) }?.to_vec();
        let input = Input { name: input_name, dims, batch_byte_size, shared_memory: None };
        request_options.change(|header| header.input.push(input))
    }

    fn TRTSERVER_InferenceRequestOptionsAddOutput(request_options: Options, output_name: String) {
        request_options.add_output(output_name, None)
    }

    fn TRTSERVER_InferenceRequestOptionsAddClassificationOutput(
        request_options: Options, output_name: String, count: u32,
    ) {
        request_options.add_output(output_name, Some(Class { count }))
    }
}

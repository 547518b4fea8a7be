//! `TRTSERVER_InferenceRequestProvider`: a header that suits its model, and where the data lies.

use std::sync::Arc;

use despina_ffi::{Address, Array};
use despina_serving::{Code, Error, Model, NamedTensor, Quoted, Request, Sequence, SequenceId};
use despina_serving::{Signature, datatype, failure, require};
use despina_tensor::DType;
use parking_lot::RwLock;
use prost::Message;

use crate::boundary::{CPU, CPU_PINNED, Out, export};
use crate::failure::{Result, bail};
use crate::handle::{self, Handle, New, Object};
use crate::message::schema::InferRequestHeader;
use crate::message::schema::infer_request_header::{self, Flag};
use crate::request_options::RequestOptions;
use crate::server::Server;
use crate::shared_memory::{Region, Registry};

const LATEST: i64 = -1;

pub struct Provider {
    /// The number of its server's handle.
    pub server: usize,
    pub question: Arc<Question>,
    inputs: Vec<Input>,
    shared_memory: Arc<Registry>,
}

impl Object for Provider {
    const NAME: &str = "TRTSERVER_InferenceRequestProvider";
}

/// What is asked of which model. Requests share it, so that their provider may go.
pub struct Question {
    pub model: Arc<Model>,
    /// As it was asked for.
    pub version: i64,
    pub header: InferRequestHeader,
}

struct Input {
    /// With the batch in its shape, and no data.
    tensor: NamedTensor,
    size: u64,
    chunks: RwLock<Vec<Chunk>>,
}

struct Chunk {
    base: Address,
    size: usize,
    memory_type: i32,
    _region: Option<Arc<Region>>,
}

impl Provider {
    fn new(
        server: &Handle<Server>,
        name: &str,
        version: i64,
        header: InferRequestHeader,
    ) -> Result<Self> {
        let wanted = if version == LATEST { String::new() } else { version.to_string() };
        let found = server.running()?.model(name, &wanted);
        let model = found.map_err(|error| Error { code: Code::Unavailable, ..error })?;
        let inputs = describe_inputs(model.signature(), &header)
            .map_err(|error| error.at(format_args!("model {}", Quoted(name))))?;
        Ok(Self {
            server: server.id(),
            question: Arc::new(Question { model, version, header }),
            inputs,
            shared_memory: Arc::clone(&server.shared_memory),
        })
    }

    fn input(&self, name: &str) -> Option<&Input> {
        self.inputs.iter().find(|input| input.tensor.name == name)
    }

    /// A request with its own copy of the data.
    pub fn request(&self) -> Result<Request> {
        let inputs = self.inputs.iter().map(Input::copy).collect::<Result<_>>()?;
        Ok(request(&self.question.header, inputs))
    }
}

fn request(header: &InferRequestHeader, inputs: Vec<NamedTensor>) -> Request {
    let has = |flag: Flag| header.flags & flag as u32 != 0;
    Request {
        id: if header.id == 0 { String::new() } else { header.id.to_string() },
        inputs,
        outputs: header.output.iter().map(|output| output.name.clone()).collect(),
        sequence: Sequence {
            id: (header.correlation_id != 0).then_some(SequenceId::Number(header.correlation_id)),
            start: has(Flag::SequenceStart),
            end: has(Flag::SequenceEnd),
        },
        ..Request::default()
    }
}

fn describe_inputs(
    signature: &Signature,
    header: &InferRequestHeader,
) -> despina_serving::Result<Vec<Input>> {
    let (batch_size, limit) = (header.batch_size, signature.max_batch_size.max(1));
    require!(
        (1..=limit).contains(&(batch_size as usize)),
        "the batch size is {batch_size}, and must be set to a number from 1 to {limit}"
    );
    let batch_axis = (signature.max_batch_size > 0).then_some(i64::from(batch_size));
    let describe = |given| Input::describe(signature, given, batch_axis);
    let inputs: Vec<_> =
        header.input.iter().map(describe).collect::<despina_serving::Result<_>>()?;
    let tensors = inputs.iter().map(|input| input.tensor.clone()).collect();
    signature.check_without_data(request(header, tensors))?;
    Ok(inputs)
}

impl Input {
    fn describe(
        signature: &Signature,
        given: &infer_request_header::Input,
        batch_axis: Option<i64>,
    ) -> despina_serving::Result<Self> {
        let (name, spec) = (Quoted(&given.name), signature.input(&given.name)?);
        let configured = &spec.shape[usize::from(batch_axis.is_some())..];
        require!(
            !given.dims.is_empty() || configured.iter().all(|&size| size >= 0),
            "input {name} needs dims, as those of the model vary: {configured:?}"
        );
        let dims = if given.dims.is_empty() { configured } else { &given.dims };
        let shape: Vec<_> = batch_axis.iter().chain(dims).copied().collect();
        let tensor = NamedTensor::describe(given.name.clone(), datatype::name(spec.dtype), &shape)?;
        let claimed = given.batch_byte_size;
        let size = if spec.dtype == DType::String { claimed } else { tensor.byte_size()? as u64 };
        require!(
            claimed == 0 || claimed == size,
            "input {name} has a batch_byte_size of {claimed}, but its shape {shape:?} takes {size}"
        );
        Ok(Self { tensor, size, chunks: RwLock::default() })
    }

    fn copy(&self) -> Result<NamedTensor> {
        let (name, size, chunks) = (Quoted(&self.tensor.name), self.size, self.chunks.read());
        if chunks.is_empty() {
            bail!(InvalidArgument, "input {name} has no data; even an empty one needs a chunk");
        }
        let found: u128 = chunks.iter().map(|chunk| chunk.size as u128).sum();
        if found != size.into() {
            bail!(InvalidArgument, "input {name} has {found} bytes of data, but takes {size}");
        }
        let mut data = Vec::<u8>::new();
        data.try_reserve_exact(size as usize).map_err(|_| {
            failure!(InvalidArgument, "there is no memory for the {size} bytes of input {name}")
        })?;
        for chunk in chunks.iter().filter(|chunk| chunk.size > 0) {
            if !matches!(chunk.memory_type, CPU | CPU_PINNED) {
                bail!(InvalidArgument, "input {name} must lie in the CPU's memory, not a GPU's");
            }
            if chunk.base == Address(0) {
                bail!(InvalidArgument, "a chunk of input {name} is a null pointer");
            }
            // SAFETY: the program keeps its chunks readable and unchanged during this call.
            data.extend_from_slice(unsafe {
                std::slice::from_raw_parts(chunk.base.as_ptr().cast::<u8>(), chunk.size)
            });
        }
        Ok(NamedTensor { data: data.into(), ..self.tensor.clone() })
    }
}

export! {
    fn TRTSERVER_InferenceRequestProviderNewV2(
        request_provider: New<Provider>, server: Handle<Server>,
        request_options: Handle<RequestOptions>,
    ) {
        let RequestOptions { model, version, header } = &*request_options;
        let header = header.lock().clone();
        request_provider.give(Provider::new(&server, model, *version, header)?)
    }

    fn TRTSERVER_InferenceRequestProviderNew(
        request_provider: New<Provider>, server: Handle<Server>, model_name: String,
        model_version: i64, request_header_base: Array<u8>, byte_size: usize,
    ) {
        // SAFETY: the size is the caller's.
        let encoded = unsafe { request_header_base.first(byte_size) }?;
        let header = InferRequestHeader::decode(encoded).map_err(|error| {
            failure!(InvalidArgument, "the header is no encoded InferRequestHeader: {error}")
        })?;
        request_provider.give(Provider::new(&server, &model_name, model_version, header)?)
    }

    fn TRTSERVER_InferenceRequestProviderDelete(request_provider: Option<Handle<Provider>>) {
        handle::delete(request_provider)
    }

    fn TRTSERVER_InferenceRequestProviderInputBatchByteSize(
        request_provider: Handle<Provider>, name: String, byte_size: Out<u64>,
    ) {
        match request_provider.input(&name) {
            Some(input) => byte_size.set(input.size),
            None => bail!(InvalidArgument, "the request has no input {}", Quoted(&name)),
        }
    }

    fn TRTSERVER_InferenceRequestProviderSetInputData(
        request_provider: Handle<Provider>, name: String, base: Address, byte_size: usize,
        memory_type: i32, _memory_type_id: i64,
    ) {
        // As in Triton, mistakes are reported when the request is sent.
        if let Some(input) = request_provider.input(&name) {
            let _region = request_provider.shared_memory.regions().holding(base);
            input.chunks.write().push(Chunk { base, size: byte_size, memory_type, _region });
        }
        Ok(())
    }
}

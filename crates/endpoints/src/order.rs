//! An inference request as a door puts it together, with the extensions that the core never sees.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use despina::DType;
use despina_serving::{Model, NamedTensor, Quoted, Request, Response, Result};
use despina_serving::{datatype, failure, require};

use crate::call;
use crate::delivery::{Delivery, Treatment};
use crate::forwarding::Forwarded;
use crate::parameters::Parameters;
use crate::shared_memory::{SharedMemory, Window};
use crate::stamps::Arrival;

/// A few bytes of request can name any amount of shared memory, all of which is copied.
const MAX_SHARED_INPUT: usize = 2 << 30;

pub(crate) struct Order {
    pub model: Arc<Model>,
    pub request: Request,
    pub delivery: Delivery,
    pub arrival: Option<Arrival>,
    /// The inputs whose data is still in shared memory, by position.
    unread: Vec<(usize, Window)>,
}

impl Order {
    pub fn new(model: Arc<Model>, id: String, forwarded: Forwarded) -> Self {
        let delivery = Delivery {
            model_name: model.name().into(),
            model_version: model.version(),
            id: id.clone(),
            treatments: BTreeMap::new(),
            _departure: None,
        };
        let Forwarded { parameters, trace_context } = forwarded;
        let request =
            Request { id, parameters, trace_context, may_run_inline: true, ..Request::default() };
        Self { model, request, delivery, arrival: None, unread: Vec::new() }
    }

    /// `data` gives what the message itself holds for the tensor, if it holds anything. It is told
    /// whether the tensor is in shared memory.
    pub fn add_input(
        &mut self,
        mut tensor: NamedTensor,
        parameters: &impl Parameters,
        memory: &SharedMemory,
        data: impl FnOnce(&NamedTensor, bool) -> Result<Option<Bytes>>,
    ) -> Result<()> {
        let read = || {
            let window = memory.window(parameters)?;
            match (data(&tensor, window.is_some())?, window) {
                (Some(data), None) => Ok(data),
                (None, Some(window)) => self.read_later(&tensor, window).map(|()| Bytes::new()),
                (Some(_), Some(_)) => {
                    Err(failure!(InvalidArgument, "it has both data and a shared_memory_region"))
                }
                (None, None) => Err(failure!(
                    InvalidArgument,
                    "it needs either \"data\" or a binary_data_size or a shared_memory_region"
                )),
            }
        };
        tensor.data = read().map_err(|e| e.at(format_args!("input {}", Quoted(&tensor.name))))?;
        self.request.inputs.push(tensor);
        Ok(())
    }

    fn read_later(&mut self, tensor: &NamedTensor, window: Window) -> Result<()> {
        let (needed, given) = (tensor.byte_size()?, window.size);
        require!(
            tensor.dtype == DType::String || needed == given,
            "shared_memory_byte_size is {given}, but {} {:?} takes {needed}",
            datatype::name(tensor.dtype),
            tensor.shape
        );
        self.unread.push((self.request.inputs.len(), window));
        Ok(())
    }

    pub fn add_output(
        &mut self,
        name: String,
        parameters: &impl Parameters,
        memory: &SharedMemory,
    ) -> Result<()> {
        let treatment = || {
            let classes = parameters.count("classification")?.filter(|&count| count > 0);
            match (classes, memory.window(parameters)?) {
                (None, window) => Ok(window.map(Treatment::Shared)),
                (Some(count), None) => {
                    Ok(Some(Treatment::Classes(self.model.clone(), count as usize)))
                }
                (Some(_), Some(_)) => {
                    Err(failure!(InvalidArgument, "its classification cannot go to shared memory"))
                }
            }
        };
        if let Some(treatment) =
            treatment().map_err(|e| e.at(format_args!("output {}", Quoted(&name))))?
        {
            self.delivery.treatments.insert(name.clone(), treatment);
        }
        self.request.outputs.push(name);
        Ok(())
    }

    /// Copies the inputs that are in shared memory.
    pub async fn gather(&mut self) -> Result<()> {
        if self.unread.is_empty() {
            return Ok(());
        }
        let (unread, mut inputs) =
            (std::mem::take(&mut self.unread), std::mem::take(&mut self.request.inputs));
        let total = unread.iter().fold(0, |total, (_, window)| window.size.saturating_add(total));
        require!(
            total <= MAX_SHARED_INPUT,
            "the inputs take {total} bytes of shared memory, but the limit is {MAX_SHARED_INPUT}"
        );
        let read = move || {
            for (index, window) in unread {
                let input = &mut inputs[index];
                let place = format_args!("input {}", Quoted(&input.name));
                input.data = window.read().map_err(|error| error.at(place))?;
            }
            Ok(inputs)
        };
        self.request.inputs = call::convert(total, read).await?;
        Ok(())
    }

    /// Runs a model that is not decoupled. The response is not yet treated.
    pub async fn run(mut self) -> Result<(Response, Delivery)> {
        self.gather().await?;
        let Self { model, request, delivery, arrival, .. } = self;
        let answer = call::submit(&model, request, arrival).map_err(|e| delivery.attribute(e))?;
        drop(model);
        let (response, departure) = answer.await?;
        Ok((response, Delivery { _departure: departure, ..delivery }))
    }
}

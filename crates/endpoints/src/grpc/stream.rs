//! `ModelStreamInfer`: any number of requests on one call, and any number of responses to each.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use despina_serving::memory::Share;
use despina_serving::{Error, Parameter, Part, Result, failure};
use tokio::task::AbortHandle;
use tokio_stream::Stream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::bounded::BoundedInferRequest;
use super::detour::{Detour, Warning};
use super::messages::{InferReply, StreamReply};
use super::service::Service;
use super::{infer, status};
use crate::delivery::Delivery;
use crate::door::Door;
use crate::forwarding::Forwarded;
use crate::parameters::Parameters;
use crate::{call, outbox};

/// Metadata by which a client asks that an error end the call, with its status.
const ERRORS_END_THE_CALL: &str = "triton_grpc_error";
const WANTS_EMPTY_FINAL: &str = "triton_enable_empty_final_response";
const IS_FINAL: &str = "triton_final_response";

/// An error ends the call.
type Item = Result<StreamReply, Status>;

/// Dropping it, as happens when the client cancels or leaves, cancels every open request.
pub(super) struct Replies {
    outbox: outbox::Receiver<Item>,
    reader: AbortHandle,
    are_compressed: bool,
    warning: Warning,
    /// A reply that has been warned of.
    held: Option<StreamReply>,
    /// The encoder keeps a buffer for the largest reply so far, until the call ends.
    largest: (usize, Option<Share>),
}

struct Reader {
    door: Arc<Door>,
    outbox: outbox::Sender<Item>,
    forwarded: Forwarded,
    errors: Errors,
}

#[derive(Clone, Copy)]
enum Errors {
    AreMessages,
    EndTheCall,
}

pub(super) fn open(
    service: &Service,
    request: Request<Streaming<BoundedInferRequest>>,
) -> Result<Response<Replies>> {
    let (metadata, mut extensions, requests) = request.into_parts();
    let mut headers = metadata.into_headers();
    let errors = match headers.remove(ERRORS_END_THE_CALL) {
        Some(value) if value.as_bytes().eq_ignore_ascii_case(b"true") => Errors::EndTheCall,
        _ => Errors::AreMessages,
    };
    let (door, (sender, outbox)) = (service.door.clone(), outbox::open());
    let reader = Reader { forwarded: door.forwarded(&headers)?, door, outbox: sender, errors };
    let reading = Box::pin(reader.read(requests, service.closing.child_token()));
    let reading = Detour::new(reading, extensions.remove().unwrap_or_default());
    let warning = Warning::default();
    let mut response = Response::new(Replies {
        outbox,
        reader: tokio::spawn(reading).abort_handle(),
        are_compressed: service.compresses_replies,
        warning: warning.clone(),
        held: None,
        largest: (0, None),
    });
    response.extensions_mut().insert(warning);
    Ok(response)
}

impl Reader {
    async fn read(self, mut requests: Streaming<BoundedInferRequest>, closing: CancellationToken) {
        loop {
            self.outbox.room().await;
            // Requests that have arrived come first, so that each hears that it is too late.
            let message = tokio::select! {
                biased;
                message = requests.message() => message,
                () = closing.cancelled() => {
                    return self.outbox.fail(failure!(Unavailable, "the server is shutting down"));
                }
            };
            match message {
                Ok(Some(message)) => self.take(message).await,
                Ok(None) => return,
                Err(status) => return self.outbox.answer(Err(status)),
            }
            // Requests that run on this thread would otherwise keep it from other connections.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn take(&self, message: BoundedInferRequest) {
        let id = message.id().to_owned();
        if let Err(error) = call::contained(pin!(self.submit(message))).await.flatten() {
            self.outbox
                .answer(self.errors.report(error, InferReply { id, ..InferReply::default() }));
        }
    }

    async fn submit(&self, message: BoundedInferRequest) -> Result<()> {
        let message = message.into_request()?;
        let wants_empty_final = message.parameters.flag(WANTS_EMPTY_FINAL)?.unwrap_or(false);
        let mut order = infer::read(&self.door, message, self.forwarded.clone())?;
        order.gather().await?;
        let errors = self.errors;
        self.outbox.submit(order, move |delivery, part| {
            let is_wanted = wants_empty_final || !matches!(part.outcome, Ok(None));
            is_wanted.then(|| write(delivery, part, errors))
        })
    }
}

fn write(delivery: &Delivery, Part { outcome, is_final }: Part, errors: Errors) -> Item {
    let (response, error) = match outcome {
        Ok(response) => (response, None),
        Err(error) => (None, Some(error)),
    };
    let Delivery { model_name, model_version, id, .. } = delivery;
    let mut reply =
        infer::write(model_name.clone(), *model_version, id.clone(), response.unwrap_or_default());
    reply.parameters.insert(IS_FINAL.into(), infer::to_wire(Parameter::Bool(is_final)));
    match error {
        Some(error) => errors.report(error, reply),
        None => Ok(StreamReply { error_message: String::new(), reply: Some(reply) }),
    }
}

impl Errors {
    fn report(self, mut error: Error, reply: InferReply) -> Item {
        if error.message.is_empty() {
            // Clients take an empty message for success.
            error.message = "the model failed, and gave no reason".into();
        }
        match self {
            Self::AreMessages => {
                Ok(StreamReply { error_message: error.message, reply: Some(reply) })
            }
            Self::EndTheCall => Err(status(error)),
        }
    }
}

impl Stream for Replies {
    type Item = Item;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Item>> {
        if let Some(message) = self.held.take() {
            return Poll::Ready(Some(Ok(message)));
        }
        let next = ready!(self.outbox.poll_next(context)).map(|item| item.map_err(status)?);
        if let Some(Ok(StreamReply { reply: Some(reply), .. })) = &next
            && infer::size_of_outputs(reply) > self.largest.0
        {
            let size = infer::size_of_outputs(reply);
            self.largest = (size, Some(Share::owed(size)));
        }
        let is_costly = |reply: &InferReply| infer::is_costly(reply, self.are_compressed);
        match next {
            Some(Ok(message)) if message.reply.as_ref().is_some_and(is_costly) => {
                self.held = Some(message);
                self.warning.give();
                Poll::Pending
            }
            next => Poll::Ready(next),
        }
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

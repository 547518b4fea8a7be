//! One worker's requests to other models.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::cycles::Stall;
use super::entries::ResponseEntry;
use super::link::Link;
use super::messages::Event;
use crate::responder::Origin;
use crate::trace::Trace;
use crate::{Part, Quoted, Request, Result, Ticket, failure};

/// Dropping it cancels the calls that are under way.
pub(super) struct Calls {
    link: Arc<Link>,
    open: Arc<Mutex<HashMap<u64, Ticket>>>,
}

/// What to call, and how.
pub(super) struct Target {
    pub model: String,
    /// Negative for the highest.
    pub version: i64,
    pub parent: Option<Trace>,
    pub is_stream: bool,
    pub holds_instance: bool,
}

impl Calls {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, open: Arc::default() }
    }

    /// The worker gets a final response, whatever happens.
    pub fn start(&self, call: u64, target: &Target, request: Result<Request>) {
        if let Err(error) = request.and_then(|request| self.submit(call, target, request)) {
            self.cancel(call);
            let entry = ResponseEntry::describe(Err(error), &mut Vec::new());
            self.link.outbox.send(Event::Response(call, entry, true), Vec::new());
        }
    }

    pub fn cancel(&self, call: u64) {
        self.open.lock().remove(&call);
    }

    fn submit(&self, call: u64, target: &Target, mut request: Request) -> Result<()> {
        let name = Quoted(&target.model);
        // Models match on Triton's words.
        let model = (self.link.source.peers.model(&target.model, target.version))
            .map_err(|error| error.at(format_args!("Model {name} is not ready")))?;
        if model.config().is_decoupled() && !target.is_stream {
            return Err(failure!(
                Unsupported,
                "model {name} is decoupled, so a call to it needs decoupled=True"
            ));
        }
        request.trace =
            (target.parent.as_ref()).and_then(|p| p.child(&target.model, target.version));

        let ticket = Ticket::default();
        let flag = ticket.flag();
        let mut stall = target.holds_instance.then(|| Stall::begin(&self.link, ticket.flag()));
        self.open.lock().insert(call, ticket);
        let (outbox, open) = (self.link.outbox.clone(), Arc::downgrade(&self.open));
        let is_python = model.config().backend == "python";
        let reply = move |Part { mut outcome, is_final }| {
            // Callers take outputs by position, and Triton's other back ends give them by name.
            if let (Ok(Some(response)), false) = (&mut outcome, is_python) {
                response.outputs.sort_by(|a, b| a.name.cmp(&b.name));
            }
            drop(stall.take());
            if let Some(open) = open.upgrade().filter(|_| is_final) {
                open.lock().remove(&call);
            }
            let mut payload = Vec::new();
            let entry = ResponseEntry::describe(outcome, &mut payload);
            outbox.send(Event::Response(call, entry, is_final), payload);
        };
        model.submit(request, Origin::Model, flag, Box::new(reply))
    }
}

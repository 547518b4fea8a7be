//! One worker's requests to other models.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::entries::ResponseEntry;
use super::messages::Event;
use super::outbox::Outbox;
use super::source::Source;
use crate::context::Member;
use crate::responder::Origin;
use crate::trace::Trace;
use crate::{Model, Part, Quoted, Request, Result, Ticket, failure};

/// Dropping it cancels the calls that are under way.
pub(super) struct Calls {
    source: Arc<Source>,
    outbox: Outbox,
    open: Arc<Mutex<HashMap<u64, Ticket>>>,
    /// Alive while this worker's instance waits for another of its own model.
    stall: Weak<Member>,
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
    pub fn new(source: Arc<Source>, outbox: Outbox) -> Self {
        Self { source, outbox, open: Arc::default(), stall: Weak::new() }
    }

    /// The worker gets a final response, whatever happens.
    pub fn start(&mut self, call: u64, target: &Target, request: Result<Request>) {
        if let Err(error) = request.and_then(|request| self.submit(call, target, request)) {
            self.cancel(call);
            let entry = ResponseEntry::describe(Err(error), &mut Vec::new());
            self.outbox.send(Event::Response(call, entry, true), Vec::new());
        }
    }

    pub fn cancel(&self, call: u64) {
        self.open.lock().remove(&call);
    }

    fn submit(&mut self, call: u64, target: &Target, mut request: Request) -> Result<()> {
        let name = Quoted(&target.model);
        // Models match on Triton's words.
        let model = (self.source.peers.model(&target.model, target.version))
            .map_err(|error| error.at(format_args!("Model {name} is not ready")))?;
        if model.config().is_decoupled() && !target.is_stream {
            return Err(failure!(
                Unsupported,
                "model {name} is decoupled, so a call to it needs decoupled=True"
            ));
        }
        let mut stall = if target.holds_instance { self.stall_for(&model)? } else { None };
        request.trace =
            (target.parent.as_ref()).and_then(|p| p.child(&target.model, target.version));

        let ticket = Ticket::default();
        let flag = ticket.flag();
        self.open.lock().insert(call, ticket);
        let (outbox, open) = (self.outbox.clone(), Arc::downgrade(&self.open));
        let reply = move |Part { outcome, is_final }| {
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

    /// Refuses a model's call to itself if no instance would be left to run it.
    fn stall_for(&mut self, callee: &Model) -> Result<Option<Arc<Member>>> {
        let Source { name, version, stalled, .. } = &*self.source;
        if (callee.name(), callee.version()) != (name.as_str(), *version) {
            return Ok(None);
        }
        let stall = self.stall.upgrade().unwrap_or_else(|| Arc::new(stalled.enter()));
        self.stall = Arc::downgrade(&stall);
        if stalled.count() >= callee.config().instances().count() {
            return Err(failure!(
                Unavailable,
                "model {} calls itself, and has no instance left to run the call",
                Quoted(name)
            ));
        }
        Ok(Some(stall))
    }
}

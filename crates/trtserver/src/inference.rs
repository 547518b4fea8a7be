//! A request's way from `TRTSERVER_ServerInferAsync` to its completion callback.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use despina_ffi::Address;
use despina_serving::{Request, Ticket};
use parking_lot::Mutex;

use crate::allocator::{Allocator, Destination};
use crate::boundary::{Callback, call_back, contain, export};
use crate::failure::{Result, bail};
use crate::handle::{Handle, Raw};
use crate::provider::{Provider, Question};
use crate::response::{Answer, Response};
use crate::server::Server;
use crate::trace::{Manager, Traces};

type Complete =
    unsafe extern "C" fn(server: Raw, trace_manager: Raw, response: Raw, userp: *mut c_void);

/// The tickets of a server's requests, by the address of their [`Inference`].
#[derive(Default)]
pub struct Pending(Mutex<HashMap<usize, Option<Ticket>>>);

impl Pending {
    /// Each request is still called back.
    pub fn cancel_all(&self) {
        self.0.lock().clear();
    }
}

struct Inference {
    server: Handle<Server>,
    question: Arc<Question>,
    destination: Destination,
    traces: Option<Arc<Traces>>,
    complete: Complete,
    userp: Address,
    /// A panic on the way in may fail a request twice.
    is_complete: AtomicBool,
}

impl Inference {
    fn key(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// Unless this fails, the core sees to it that the request is completed.
    fn submit(self: &Arc<Self>, mut request: Request) -> Result {
        let Question { model, version, .. } = &*self.question;
        request.trace =
            self.traces.as_ref().map(|traces| traces.open(model.name(), *version, None));
        self.server.running()?;
        // The entry comes first, as the answer may come before the ticket.
        self.server.pending.0.lock().insert(self.key(), None);
        let this = Arc::clone(self);
        let ticket =
            model.infer(request, move |outcome| this.complete(outcome.map_err(Into::into)))?;
        self.server.pending.0.lock().entry(self.key()).and_modify(|entry| *entry = Some(ticket));
        Ok(())
    }

    fn complete(&self, outcome: Result<despina_serving::Response>) {
        if self.is_complete.swap(true, Ordering::Relaxed) {
            return;
        }
        self.server.pending.0.lock().remove(&self.key());
        let answer = contain(|| {
            self.traces.as_ref().inspect(|traces| traces.close());
            Answer::new(&self.question, &outcome?.outputs, &self.destination)
        });
        let response = Handle::new(Response(answer)).raw();
        let manager = self.traces.as_ref().map_or(ptr::null(), |traces| traces.manager.raw());
        // SAFETY: the program gave a function of this type, for this request.
        call_back(|| unsafe {
            (self.complete)(self.server.raw(), manager, response, self.userp.as_ptr());
        });
    }
}

export! {
    fn TRTSERVER_ServerInferAsync(
        server: Handle<Server>, trace_manager: Option<Handle<Manager>>,
        request_provider: Handle<Provider>, response_allocator: Handle<Allocator>,
        allocator_userp: Address, complete_fn: Callback<Complete>, complete_userp: Address,
    ) {
        if request_provider.server != server.id() {
            bail!(InvalidArgument, "request_provider was made for another server");
        }
        let (complete, request) = (complete_fn.required()?, request_provider.request()?);
        let inference = Arc::new(Inference {
            question: Arc::clone(&request_provider.question),
            destination: Destination::new(response_allocator, allocator_userp, &server.shared_memory),
            traces: trace_manager.map(Traces::new),
            server,
            complete,
            userp: complete_userp,
            is_complete: AtomicBool::new(false),
        });
        // From here on, a failure is the response's.
        if let Err(failure) = contain(|| inference.submit(request)) {
            inference.complete(Err(failure));
        }
        Ok(())
    }
}

//! Carries the answers of one streamed reply from the models' threads to its connection.
//!
//! What waits here is bounded. A reader that is slow holds back first its own requests, and then a
//! decoupled model. One that stops reading is given up, so that the model is free for others.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use despina_serving::{Error, Part, Response, Result, Ticket, failure, hold_back};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use crate::call;
use crate::delivery::Delivery;
use crate::order::Order;

const MAX_BYTES: usize = 128 << 20;
/// What an answer is counted as, beyond its tensors.
const OVERHEAD: usize = 1024;
/// Below the default limit of a model's queue, so that one eager stream waits and is not refused.
const MAX_OPEN_REQUESTS: usize = 8192;
/// How long a model waits on a reader that takes nothing.
const PATIENCE: Duration = Duration::from_secs(10);

/// The end that submits requests. The stream ends once this is dropped and all is answered.
pub(crate) struct Sender<T>(Arc<Shared<T>>);

/// The end that the connection reads. Dropping it cancels the requests.
pub(crate) struct Receiver<T>(Arc<Shared<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    room_for_answers: Condvar,
    room_for_requests: Notify,
}

struct State<T> {
    /// With their sizes.
    ready: VecDeque<(T, usize)>,
    /// The answers that keep the order of their requests, from number `first_turn` on.
    turns: VecDeque<Option<(T, usize)>>,
    first_turn: u64,
    /// Of `ready`, and of `turns` too.
    ready_bytes: usize,
    bytes: usize,
    /// By request, until its final answer.
    open: HashMap<u64, Option<Ticket>>,
    requests: u64,
    has_sender: bool,
    is_abandoned: bool,
    /// Why the stream is to end early.
    failure: Option<Error>,
    reader: Option<Waker>,
}

pub(crate) fn open<T>() -> (Sender<T>, Receiver<T>) {
    let state = Mutex::new(State {
        ready: VecDeque::new(),
        turns: VecDeque::new(),
        first_turn: 0,
        ready_bytes: 0,
        bytes: 0,
        open: HashMap::new(),
        requests: 0,
        has_sender: true,
        is_abandoned: false,
        failure: None,
        reader: None,
    });
    let shared = Arc::new(Shared {
        state,
        room_for_answers: Condvar::new(),
        room_for_requests: Notify::new(),
    });
    (Sender(shared.clone()), Receiver(shared))
}

impl<T: Send + 'static> Sender<T> {
    /// Waits until another request may be submitted.
    pub async fn room(&self) {
        while self.0.state.lock().is_full() {
            self.0.room_for_requests.notified().await;
        }
    }

    /// Queues a gathered order. `write` makes a message, or none, of each treated answer.
    ///
    /// Unless the model is decoupled, its answer follows those of the requests before it.
    pub fn submit(
        &self,
        order: Order,
        write: impl Fn(&Delivery, Part) -> Option<T> + Send + 'static,
    ) -> Result<()> {
        let Order { model, request, delivery, arrival, .. } = order;
        let is_decoupled = model.config().is_decoupled();
        let (number, turn) = {
            let mut state = self.0.state.lock();
            let number = state.requests;
            state.requests += 1;
            state.open.insert(number, None);
            (number, state.first_turn + state.turns.len() as u64)
        };
        let (shared, delivery) = (self.0.clone(), Arc::new(delivery));
        let own = delivery.clone();
        let reply = move |Part { outcome, is_final }| {
            let treat = |response: Option<Response>| response.map(|r| own.treat(r)).transpose();
            let outcome = outcome.and_then(treat);
            let response = outcome.as_ref().ok().and_then(Option::as_ref);
            let size = OVERHEAD + response.map_or(0, call::size_of_outputs);
            let message = write(&own, Part { outcome, is_final }).map(|message| (message, size));
            shared.accept(number, (!is_decoupled).then_some(turn), message, is_final);
        };
        let submitted = match is_decoupled {
            true => model.stream(request, reply),
            false => model.infer(request, move |outcome| {
                reply(Part { outcome: outcome.map(Some), is_final: true });
            }),
        };
        let mut state = self.0.state.lock();
        let ticket = submitted.map_err(|error| {
            state.open.remove(&number);
            delivery.attribute(error)
        })?;
        // A stream's replies have no one time of sending.
        drop(arrival.map(|arrival| arrival.stamp(&ticket)));
        if !is_decoupled {
            state.reserve(turn);
        }
        if let Some(place) = state.open.get_mut(&number) {
            *place = Some(ticket);
        }
        Ok(())
    }

    /// Sends the answer to a request that no model got, in its turn.
    pub fn answer(&self, message: T) {
        let mut state = self.0.state.lock();
        let turn = state.first_turn + state.turns.len() as u64;
        state.put(Some(turn), (message, OVERHEAD));
        state.wake_reader();
    }

    /// Ends the stream with `error`, once the open requests are answered.
    pub fn fail(self, error: Error) {
        self.0.state.lock().failure.get_or_insert(error);
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.has_sender = false;
        if std::thread::panicking() {
            // Or the stream would end as if all its requests had been read.
            state.failure.get_or_insert_with(call::defect);
        }
        state.wake_reader();
    }
}

impl<T: Send + 'static> Shared<T> {
    fn accept(
        self: &Arc<Self>,
        request: u64,
        turn: Option<u64>,
        message: Option<(T, usize)>,
        is_final: bool,
    ) {
        let mut state = self.state.lock();
        if let Some(message) = message {
            state.put(turn, message);
        }
        if is_final {
            state.open.remove(&request);
            self.room_for_requests.notify_one();
        }
        state.wake_reader();
        // A thread that serves connections may be the very one that would make room.
        if !is_final && state.ready_bytes > MAX_BYTES && Handle::try_current().is_err() {
            drop(state);
            let shared = Arc::clone(self);
            hold_back(move || shared.wait_for_reader());
        }
    }

    fn wait_for_reader(&self) {
        let mut state = self.state.lock();
        while state.ready_bytes > MAX_BYTES {
            if self.room_for_answers.wait_for(&mut state, PATIENCE).timed_out() {
                state.abandon();
                state.failure = Some(failure!(
                    Cancelled,
                    "the client read nothing for {PATIENCE:?} while {MAX_BYTES} bytes waited for it"
                ));
                state.wake_reader();
            }
        }
    }
}

impl<T> State<T> {
    fn is_full(&self) -> bool {
        self.is_abandoned || self.bytes > MAX_BYTES || self.open.len() >= MAX_OPEN_REQUESTS
    }

    /// Makes a place for the answer whose turn is `turn`, unless it has already gone out.
    fn reserve(&mut self, turn: u64) {
        if turn == self.first_turn + self.turns.len() as u64 {
            self.turns.push_back(None);
        }
    }

    fn put(&mut self, turn: Option<u64>, message: (T, usize)) {
        if self.is_abandoned {
            return;
        }
        self.bytes += message.1;
        let Some(turn) = turn else { return self.make_ready(message) };
        self.reserve(turn);
        self.turns[(turn - self.first_turn) as usize] = Some(message);
        while let Some(message) = self.turns.front_mut().and_then(Option::take) {
            self.turns.pop_front();
            self.first_turn += 1;
            self.make_ready(message);
        }
    }

    fn make_ready(&mut self, message: (T, usize)) {
        self.ready_bytes += message.1;
        self.ready.push_back(message);
    }

    fn abandon(&mut self) {
        (self.is_abandoned, self.bytes, self.ready_bytes) = (true, 0, 0);
        (self.ready, self.turns, self.open) = Default::default();
    }

    fn wake_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}

impl<T> Receiver<T> {
    /// An error is the last item.
    pub fn poll_next(&self, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let mut state = self.0.state.lock();
        if let Some((message, size)) = state.ready.pop_front() {
            state.bytes -= size;
            state.ready_bytes -= size;
            self.0.room_for_answers.notify_all();
            self.0.room_for_requests.notify_one();
            return Poll::Ready(Some(Ok(message)));
        }
        if state.is_abandoned || (!state.has_sender && state.open.is_empty()) {
            return Poll::Ready(state.failure.take().map(Err));
        }
        state.reader = Some(context.waker().clone());
        Poll::Pending
    }

    pub async fn next(&self) -> Option<Result<T>> {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.state.lock().abandon();
        self.0.room_for_answers.notify_all();
    }
}

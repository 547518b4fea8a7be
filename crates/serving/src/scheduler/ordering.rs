//! `preserve_ordering`: holds an answer back until those of all earlier requests have gone.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Part;
use crate::responder::Reply;

#[derive(Default)]
pub(crate) struct Turnstile(Arc<Mutex<Line>>);

#[derive(Default)]
struct Line {
    /// The number of the first in `places`.
    first: u64,
    places: VecDeque<Place>,
    /// Whether a thread is delivering. It does so unlocked, as a reply may send another request.
    is_moving: bool,
}

struct Place {
    /// Away while it is being called.
    reply: Option<Reply>,
    held: VecDeque<Part>,
    is_complete: bool,
}

/// Gives the place up when dropped, as it is after the final answer or a refusal.
struct Holder {
    line: Arc<Mutex<Line>>,
    number: u64,
}

impl Turnstile {
    /// Takes the next place in the line, and returns what to call instead of `reply`.
    pub fn enter(&self, reply: Reply) -> Reply {
        let mut line = self.0.lock();
        let number = line.first + line.places.len() as u64;
        line.places.push_back(Place {
            reply: Some(reply),
            held: VecDeque::new(),
            is_complete: false,
        });
        let holder = Holder { line: Arc::clone(&self.0), number };
        Box::new(move |part| holder.update(|place| place.held.push_back(part)))
    }
}

impl Holder {
    fn update(&self, change: impl FnOnce(&mut Place)) {
        let mut line = self.line.lock();
        let index = (self.number - line.first) as usize;
        change(&mut line.places[index]);
        if std::mem::replace(&mut line.is_moving, true) {
            return;
        }
        while let Some(place) = line.places.front_mut() {
            if let Some(part) = place.held.pop_front() {
                let Some(mut reply) = place.reply.take() else { continue };
                parking_lot::MutexGuard::unlocked(&mut line, || reply(part));
                line.places[0].reply = Some(reply);
            } else if place.is_complete {
                let gone = line.places.pop_front();
                line.first += 1;
                parking_lot::MutexGuard::unlocked(&mut line, || drop(gone));
            } else {
                break;
            }
        }
        line.is_moving = false;
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.update(|place| place.is_complete = true);
    }
}

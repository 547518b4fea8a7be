//! A bounded first-in, first-out queue between the doors and a model's instances.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::{Result, failure};

pub(crate) struct Queue<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
    max_items: usize,
    max_bytes: usize,
}

struct State<T> {
    /// Each with its size in bytes.
    items: VecDeque<(T, usize)>,
    bytes: usize,
    is_closed: bool,
}

impl<T> Queue<T> {
    pub fn new(max_items: usize, max_bytes: usize) -> Self {
        let state = Mutex::new(State { items: VecDeque::new(), bytes: 0, is_closed: false });
        Self { state, changed: Condvar::new(), max_items, max_bytes }
    }

    /// Never waits. An empty queue takes an item of any size, which could otherwise never run.
    pub fn push(&self, item: T, bytes: usize) -> Result<()> {
        let mut state = self.lock();
        if state.is_closed {
            return Err(failure!(Unavailable, "the server is shutting down"));
        }
        let (items, held) = (state.items.len(), state.bytes);
        if items >= self.max_items || (items > 0 && held + bytes > self.max_bytes) {
            return Err(failure!(
                Unavailable,
                "the model's queue is full, with {items} requests and {held} bytes of input"
            ));
        }
        state.items.push_back((item, bytes));
        state.bytes += bytes;
        drop(state);
        self.changed.notify_one();
        Ok(())
    }

    /// Waits for the oldest item. Gives none once the queue is closed and empty.
    pub fn pop(&self) -> Option<T> {
        let must_wait = |state: &mut State<T>| state.items.is_empty() && !state.is_closed;
        let state = self.changed.wait_while(self.lock(), must_wait);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        let (item, bytes) = state.items.pop_front()?;
        state.bytes -= bytes;
        Some(item)
    }

    /// Refuses new items. Those already here are still given out.
    pub fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_all();
    }

    pub fn waiting(&self) -> usize {
        self.lock().items.len()
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Code;

    #[test]
    fn a_full_queue_refuses_until_an_item_leaves() {
        for (max_items, max_bytes) in [(2, 1000), (1000, 25)] {
            let queue = Queue::new(max_items, max_bytes);
            queue.push('a', 10).unwrap();
            queue.push('b', 10).unwrap();
            assert_eq!(queue.push('c', 10).unwrap_err().code, Code::Unavailable);
            assert_eq!(queue.pop(), Some('a'));
            queue.push('d', 10).unwrap();
            assert_eq!([queue.pop(), queue.pop()], [Some('b'), Some('d')]);
        }
    }

    #[test]
    fn an_empty_queue_takes_an_item_past_the_byte_limit() {
        let queue = Queue::new(8, 10);
        queue.push('a', 99).unwrap();
        assert_eq!(queue.waiting(), 1);
    }

    #[test]
    fn closing_keeps_what_was_accepted() {
        let queue = Queue::new(8, 10);
        queue.push('a', 1).unwrap();
        queue.close();
        assert!(queue.push('b', 1).unwrap_err().message.contains("shutting down"));
        assert_eq!([queue.pop(), queue.pop()], [Some('a'), None]);
    }
}

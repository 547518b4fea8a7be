//! How a slow reader holds back whatever makes its responses.

use std::cell::RefCell;

/// Blocks until a reader has room.
pub(crate) type Wait = Box<dyn FnOnce() + Send>;

thread_local! {
    /// Some during [`defer`].
    static DEFERRED: RefCell<Option<Vec<Wait>>> = const { RefCell::new(None) };
}

/// For a reply whose reader is behind. `wait` runs now, unless this thread carries the responses
/// of other requests too: then it runs later, where it holds back only the one request.
pub fn hold_back(wait: impl FnOnce() + Send + 'static) {
    match DEFERRED.take() {
        Some(mut waits) => {
            waits.push(Box::new(wait));
            DEFERRED.set(Some(waits));
        }
        None => wait(),
    }
}

/// Runs `send`, and returns the waits that it was spared.
pub(crate) fn defer(send: impl FnOnce()) -> Vec<Wait> {
    DEFERRED.set(Some(Vec::new()));
    send();
    DEFERRED.take().unwrap_or_default()
}

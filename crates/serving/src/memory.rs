//! The server's part in the process's memory budget.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
pub use despina::budget::Share;
use despina::{Options, Session, allocator, budget};
use parking_lot::Mutex;

use crate::{Result, Settings};

/// Less than this is not worth counting, since queues and streams are bounded in number.
pub const LEAST_COUNTED: usize = 1024;
/// Under overload every refusal asks for memory, and a pass over the heap is not cheap.
const TIDYING_INTERVAL: Duration = Duration::from_millis(250);

static SESSIONS: Mutex<Vec<Weak<Session>>> = Mutex::new(Vec::new());

/// From now on, the weights, runs, requests and replies of the whole process share `bytes`. That is
/// for a program that owns its process to decide, so no server does it by itself.
pub fn set_budget(bytes: Option<usize>, settings: &Settings) -> Result<()> {
    let usual = settings.engine.limits()?.1.max(Options::memory_share());
    let usual = usual - settings.cache_size.unwrap_or(0).min(usual / 2);
    budget::set(bytes.unwrap_or(usual), reclaim);
    Ok(())
}

/// Lets a shortage take the work memory that `session` keeps between runs.
pub(crate) fn enrol(session: Session) -> Arc<Session> {
    let (session, mut sessions) = (Arc::new(session), SESSIONS.lock());
    sessions.retain(|session| session.strong_count() > 0);
    sessions.push(Arc::downgrade(&session));
    session
}

fn reclaim() {
    static TIDIED: Mutex<Option<Instant>> = Mutex::new(None);
    let sessions: Vec<_> = SESSIONS.lock().iter().filter_map(Weak::upgrade).collect();
    sessions.iter().for_each(|session| session.drop_idle_memory());
    if let Some(mut tidied) = TIDIED.try_lock()
        && tidied.is_none_or(|time| time.elapsed() >= TIDYING_INTERVAL)
    {
        allocator::give_back();
        *tidied = Some(Instant::now());
    }
}

/// Makes a request's data, if there is room for `most` bytes, and counts it for as long as it lives.
pub fn for_request<T: Into<Bytes>>(most: usize, make: impl FnOnce() -> Result<T>) -> Result<Bytes> {
    if most < LEAST_COUNTED {
        return make().map(Into::into);
    }
    let mut share = Share::for_request(most)?;
    let data: Bytes = make()?.into();
    share.resize(data.len())?;
    Ok(attach(data, share))
}

/// Keeps `companion` until the last slice of `data` is gone.
pub fn attach(data: Bytes, companion: impl Send + 'static) -> Bytes {
    struct Pair<T>(Bytes, T);
    impl<T> AsRef<[u8]> for Pair<T> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Pair(data, companion))
}

/// When it is dropped, freed memory goes back to the system. As a field, it belongs last.
pub(crate) struct Tidy;

impl Drop for Tidy {
    fn drop(&mut self) {
        allocator::give_back();
    }
}

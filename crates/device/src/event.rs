//! Places in a stream that others can wait for.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use despina_tensor::{Result, error};
use parking_lot::Mutex;

use crate::stream::Gate;
use crate::{Job, Region, Stop, Stream};

/// It stands for the last place at which it was recorded. With none, it counts as reached.
#[derive(Default)]
pub struct Event(Mutex<Option<Mark>>);

#[derive(Clone)]
struct Mark {
    stream: Stream,
    position: u64,
    reached: Arc<Clock>,
}

#[derive(Default)]
struct Clock(OnceLock<Instant>);

impl Job for Clock {
    fn run(&self, _: &[Region]) -> Result<()> {
        self.0.get_or_init(Instant::now);
        Ok(())
    }
}

/// On another stream, a mark is the job of waiting for it.
impl Job for Mark {
    fn run(&self, _: &[Region]) -> Result<()> {
        self.stream.reach(self.position, None);
        Ok(())
    }
}

impl Gate for Mark {
    fn needs_caller(&self) -> bool {
        self.stream.waits_for_caller(self.position)
    }
}

impl Event {
    fn mark(&self) -> Option<Mark> {
        self.0.lock().clone()
    }

    pub fn record(&self, call: &'static str, stream: &Stream) -> Result<()> {
        let reached = Arc::new(Clock::default());
        let position = stream.submit(call, reached.clone(), [])?;
        *self.0.lock() = Some(Mark { stream: stream.clone(), position, reached });
        Ok(())
    }

    pub fn reset(&self) {
        *self.0.lock() = None;
    }

    /// Asking counts as waiting, so that a loop that polls ends in strict mode too.
    pub fn is_reached(&self) -> bool {
        self.mark().is_none_or(|mark| mark.stream.reach(mark.position, Some(Duration::ZERO)))
    }

    /// A failure of the work before it is reported, and is left for its stream to report too.
    pub fn synchronize(&self, timeout: Option<Duration>) -> Result<(), Stop> {
        self.mark().map_or(Ok(()), |mark| mark.stream.wait(mark.position, timeout))
    }

    /// Holds back what is launched on `stream` from now on.
    pub fn hold(&self, call: &'static str, stream: &Stream) -> Result<()> {
        self.mark().map_or(Ok(()), |mark| stream.submit_gate(call, Arc::new(mark)).map(drop))
    }

    /// When its stream got there.
    pub fn time(&self) -> Result<Instant> {
        let mark = self.mark().ok_or_else(|| error!(InvalidInput, "it was never recorded"))?;
        let time = mark.reached.0.get().copied();
        time.ok_or_else(|| {
            error!(InvalidInput, "its stream has not reached it, or dropped it after a failure")
        })
    }
}

//! `TRTSERVER_Trace` and `TRTSERVER_TraceManager`, as observers of the core.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::ptr;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use despina_ffi::{Address, c_string};
use despina_serving::trace::{self as observer, Compute, Record, Tracer};
use parking_lot::ReentrantMutex;

use crate::boundary::{Callback, Out, call_back, export};
use crate::failure::bail;
use crate::handle::{self, Handle, New, Object, Raw};

type Report = unsafe extern "C" fn(trace: Raw, activity: i32, time_ns: u64, userp: *mut c_void);
type Create =
    unsafe extern "C" fn(trace: &mut Raw, model: *const c_char, version: i64, userp: *mut c_void);
type Release = unsafe extern "C" fn(trace: Raw, activity_userp: *mut c_void, userp: *mut c_void);

/// What an id or a version is while there is none.
const NONE: i64 = -1;

static NEXT_ID: AtomicI64 = AtomicI64::new(0);

enum Activity {
    RequestStart = 0,
    QueueStart = 1,
    ComputeStart = 2,
    ComputeInputEnd = 3,
    ComputeOutputStart = 4,
    ComputeEnd = 5,
    RequestEnd = 6,
}

struct Trace {
    id: i64,
    /// How many activities its level covers, in the order of their delivery.
    activities: usize,
    report: Option<Report>,
    userp: Address,
    subject: OnceLock<Subject>,
}

impl Object for Trace {
    const NAME: &str = "TRTSERVER_Trace";
}

struct Subject {
    model: CString,
    version: i64,
    parent: i64,
}

pub struct Manager {
    create: Create,
    release: Release,
    userp: Address,
}

impl Object for Manager {
    const NAME: &str = "TRTSERVER_TraceManager";
}

/// The traces of one request: its own, and those of its steps.
pub struct Traces {
    pub manager: Handle<Manager>,
    /// Held while the program is called, so that [`Self::close`] waits for a step on another thread.
    state: ReentrantMutex<RefCell<State>>,
}

#[derive(Default)]
struct State {
    /// By id, each with the time of its start.
    open: BTreeMap<i64, (Handle<Trace>, Instant)>,
    is_closed: bool,
}

/// The run of one model for a request.
struct Execution {
    traces: Arc<Traces>,
    /// None if the program skips it. Its steps are offered all the same.
    id: Option<i64>,
}

impl Traces {
    pub fn new(manager: Handle<Manager>) -> Arc<Self> {
        Arc::new(Self { manager, state: ReentrantMutex::default() })
    }

    /// Offers an execution to the program.
    pub fn open(
        self: &Arc<Self>,
        model: &str,
        version: i64,
        parent: Option<i64>,
    ) -> observer::Trace {
        let state = self.state.lock();
        let subject = Subject { model: c_string(model), version, parent: parent.unwrap_or(NONE) };
        let is_closed = state.borrow().is_closed;
        let trace = if is_closed { None } else { self.create(subject) };
        let id = trace.as_ref().map(|trace| trace.id);
        state.borrow_mut().open.extend(trace.map(|trace| (trace.id, (trace, Instant::now()))));
        Arc::new(Execution { traces: Arc::clone(self), id })
    }

    fn create(&self, subject: Subject) -> Option<Handle<Trace>> {
        let (&Manager { create, userp, .. }, mut raw) = (&*self.manager, ptr::null());
        // SAFETY: the program gave a function of this type, and the pointers outlive the call.
        call_back(|| unsafe {
            create(&mut raw, subject.model.as_ptr(), subject.version, userp.as_ptr())
        });
        if raw.is_null() {
            return None;
        }
        let found = Handle::<Trace>::find(raw, "the trace that the create function gave");
        let trace = found.inspect_err(|failure| log::error!("{failure}")).ok()?;
        trace.subject.get_or_init(|| subject);
        Some(trace)
    }

    /// Hands back the traces that the core has not finished: that of a request that it refused, and
    /// those of steps that a failed ensemble left running. The program is not called after this.
    pub fn close(&self) {
        let state = self.state.lock();
        let unfinished = state.replace(State { is_closed: true, ..State::default() }).open;
        for (trace, start) in unfinished.into_values().rev() {
            self.hand_back(&trace, start, None, None, Instant::now());
        }
    }

    fn hand_back(
        &self,
        trace: &Handle<Trace>,
        start: Instant,
        queued: Option<Instant>,
        compute: Option<Compute>,
        end: Instant,
    ) {
        let activities = [
            (Activity::RequestStart, Some(start)),
            (Activity::QueueStart, queued),
            (Activity::ComputeStart, compute.map(|compute| compute.start)),
            (Activity::ComputeEnd, compute.map(|compute| compute.end)),
            (Activity::RequestEnd, Some(end)),
            (Activity::ComputeInputEnd, compute.map(|compute| compute.input_end)),
            (Activity::ComputeOutputStart, compute.map(|compute| compute.output_start)),
        ];
        let (raw, userp) = (trace.raw(), trace.userp.as_ptr());
        for (activity, time) in activities.into_iter().take(trace.activities) {
            if let Some((report, time)) = trace.report.zip(time.map(monotonic_ns)) {
                // SAFETY: the program gave a function of this type, for this trace.
                call_back(|| unsafe { report(raw, activity as i32, time, userp) });
            }
        }
        // SAFETY: the program gave a function of this type, for the traces of this manager.
        call_back(|| unsafe { (self.manager.release)(raw, userp, self.manager.userp.as_ptr()) });
    }
}

impl Tracer for Execution {
    fn child(&self, model: &str, version: i64) -> Option<observer::Trace> {
        Some(self.traces.open(model, version, self.id))
    }

    fn finish(&self, record: &Record<'_>) {
        let state = self.traces.state.lock();
        let open = self.id.and_then(|id| state.borrow_mut().open.remove(&id));
        if let Some((trace, start)) = open {
            self.traces.hand_back(&trace, start, record.queued, record.compute, record.end);
        }
    }
}

/// What `CLOCK_MONOTONIC` showed at `time`. An [`Instant`] does not tell.
fn monotonic_ns(time: Instant) -> u64 {
    static REFERENCE: LazyLock<(Instant, Duration)> = LazyLock::new(|| {
        // The thread may be interrupted between the two clocks, so the quickest reading counts.
        let readings = [(); 8].map(|()| {
            let (before, mut shown) = (Instant::now(), libc::timespec { tv_sec: 0, tv_nsec: 0 });
            // SAFETY: it only writes to `shown`.
            unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut shown) };
            (before.elapsed(), before, Duration::new(shown.tv_sec as u64, shown.tv_nsec as u32))
        });
        let (took, before, shown) = readings.into_iter().fold(readings[0], Ord::min);
        (before + took / 2, shown)
    });
    let (instant, shown) = *REFERENCE;
    // One of the two differences is zero.
    (shown + (time - instant)).saturating_sub(instant - time).as_nanos() as u64
}

export! {
    fn TRTSERVER_TraceNew(
        trace: New<Trace>, level: i32, activity_fn: Callback<Report>, activity_userp: Address,
    ) {
        let activities = match level {
            0 => 0,
            1 => 5,
            2 => 7,
            _ => bail!(InvalidArgument, "level is {level}, which is no TRTSERVER_Trace_Level"),
        };
        let (id, subject) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), OnceLock::new());
        trace.give(Trace { id, activities, report: activity_fn.0, userp: activity_userp, subject })
    }

    fn TRTSERVER_TraceDelete(trace: Option<Handle<Trace>>) {
        handle::delete(trace)
    }

    fn TRTSERVER_TraceId(trace: Handle<Trace>, id: Out<i64>) {
        id.set(trace.id)
    }

    fn TRTSERVER_TraceParentId(trace: Handle<Trace>, parent_id: Out<i64>) {
        parent_id.set(trace.subject.get().map_or(NONE, |subject| subject.parent))
    }

    fn TRTSERVER_TraceModelName(trace: Handle<Trace>, model_name: Out<*const c_char>) {
        model_name.set(trace.subject.get().map_or(c"", |subject| &subject.model).as_ptr())
    }

    fn TRTSERVER_TraceModelVersion(trace: Handle<Trace>, model_version: Out<i64>) {
        model_version.set(trace.subject.get().map_or(NONE, |subject| subject.version))
    }

    fn TRTSERVER_TraceManagerNew(
        trace_manager: New<Manager>, create_fn: Callback<Create>, release_fn: Callback<Release>,
        userp: Address,
    ) {
        let (create, release) = (create_fn.required()?, release_fn.required()?);
        trace_manager.give(Manager { create, release, userp })
    }

    fn TRTSERVER_TraceManagerDelete(trace_manager: Option<Handle<Manager>>) {
        handle::delete(trace_manager)
    }
}

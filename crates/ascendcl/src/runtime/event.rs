//! Events.

use std::ffi::c_void;

use despina_device::Event;
use despina_tensor::Context as _;

use super::stream::stopped;
use super::{Context, LaunchStream};
use crate::boundary::{Out, Timeout, export};
use crate::failure::{Code, Result, require};
use crate::handle::{Handle, Object};

/// `ACL_EVENT_SYNC`, `ACL_EVENT_CAPTURE_STREAM_PROGRESS` and `ACL_EVENT_TIME_LINE`. Every event
/// here can do all three.
const KNOWN_FLAGS: u32 = 1 | 2 | 8;

impl Object for Event {
    const NAME: &str = "aclrtEvent";
    const WRONG: Code = Code::RtInvalidHandle;
    const NEEDS_THREADS: bool = true;
}

fn create(event: &Out<*mut c_void>, flag: u32) -> Result {
    Context::current()?;
    require!(flag & !KNOWN_FLAGS == 0, FeatureUnsupported, "flag {flag:#x} is not supported");
    event.set(Handle::new(Event::default()).as_ptr())
}

export! {
    fn aclrtCreateEvent(event: Out<*mut c_void>) {
        create(&event, 0)
    }

    fn aclrtCreateEventWithFlag(event: Out<*mut c_void>, flag: u32) {
        create(&event, flag)
    }

    fn aclrtCreateEventExWithFlag(event: Out<*mut c_void>, flag: u32) {
        create(&event, flag)
    }

    fn aclrtDestroyEvent(event: Handle<Event>) {
        event.destroy()
    }

    fn aclrtRecordEvent(event: Handle<Event>, stream: LaunchStream) {
        Ok(event.record("aclrtRecordEvent", &stream)?)
    }

    /// Streams that wait for the event already keep the place that it had.
    fn aclrtResetEvent(event: Handle<Event>, _stream: LaunchStream) {
        event.reset();
        Ok(())
    }

    fn aclrtStreamWaitEvent(stream: LaunchStream, event: Handle<Event>) {
        Ok(event.hold("aclrtStreamWaitEvent", &stream)?)
    }

    fn aclrtSynchronizeEvent(event: Handle<Event>) {
        event.synchronize(None).map_err(|stop| stopped(stop, Code::RtEventSyncTimeout))
    }

    fn aclrtSynchronizeEventWithTimeout(event: Handle<Event>, timeout: Timeout) {
        event.synchronize(timeout.0).map_err(|stop| stopped(stop, Code::RtEventSyncTimeout))
    }

    fn aclrtQueryEvent(event: Handle<Event>, status: Out<i32>) {
        status.set(i32::from(!event.is_reached()))
    }

    fn aclrtQueryEventWaitStatus(event: Handle<Event>, status: Out<i32>) {
        status.set(i32::from(!event.is_reached()))
    }

    /// In this one, 1 is complete.
    fn aclrtQueryEventStatus(event: Handle<Event>, status: Out<i32>) {
        status.set(i32::from(event.is_reached()))
    }

    fn aclrtEventElapsedTime(ms: Out<f32>, startEvent: Handle<Event>, endEvent: Handle<Event>) {
        let start = startEvent.time().context(|| "startEvent")?;
        let end = endEvent.time().context(|| "endEvent")?;
        ms.set(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1000.0)
    }
}

//! Streams. Wherever one is an argument, null is the current context's default stream.

use std::ffi::c_void;
use std::ops::Deref;

use despina_device::{self as device, Fault, Stop};

use super::{Context, exception};
use crate::boundary::{Argument, Out, Timeout, export};
use crate::failure::{Code, Failure, Result, failure, require};
use crate::handle::{Handle, Object};
use crate::lifecycle::expect_running;

/// `ACL_STREAM_FAST_LAUNCH` and `ACL_STREAM_FAST_SYNC`, which are only hints.
const KNOWN_FLAGS: u32 = 3;

pub struct Stream {
    pub queue: device::Stream,
    pub context: usize,
    pub device: usize,
}

impl Object for Stream {
    const NAME: &str = "aclrtStream";
    const WRONG: Code = Code::RtInvalidHandle;
    const NEEDS_THREADS: bool = true;
}

impl Stream {
    pub fn create(context: &Handle<Context>) -> Result<Handle<Self>> {
        let id = context.id();
        // The program's handler calls us from the stream's thread, and needs a context there.
        let on_fault = move |fault: &Fault| {
            Context::make_current(Handle::find(id, "").ok().as_ref());
            exception::raise(fault);
        };
        let queue = device::Stream::new(context.device, on_fault)
            .map_err(|cause| failure!(BadAlloc, "cannot start a thread for the stream: {cause}"))?;
        Ok(Handle::new(Self { queue, context: id, device: context.device }))
    }

    pub fn close(&self) -> Result {
        self.queue.close().map_err(|stop| stopped(stop, Code::RtStreamSyncTimeout))
    }
}

pub fn stopped(stop: Stop, timeout: Code) -> Failure {
    let code = match &stop {
        Stop::Failed(fault) => exception::code(fault),
        Stop::TimedOut => timeout,
        Stop::Deadlock => Code::InvalidParam,
        Stop::Neglected(_) => Code::RtReportTimeout,
    };
    Failure { code, message: stop.to_string() }
}

/// A stream of any context that is still there.
pub struct AnyStream(Handle<Stream>);

impl Argument<Failure> for AnyStream {
    type Raw = *const c_void;

    unsafe fn read(raw: Self::Raw, name: &'static str) -> Result<Self> {
        if raw.is_null() {
            return Ok(Self(Context::current()?.default_stream().clone()));
        }
        expect_running()?;
        let stream = Handle::<Stream>::find(raw.addr(), name)?;
        Handle::<Context>::find(stream.context, format_args!("the context of {name}"))?;
        Ok(Self(stream))
    }
}

impl Deref for AnyStream {
    type Target = device::Stream;

    fn deref(&self) -> &Self::Target {
        &self.0.queue
    }
}

/// A stream that can be given work, since it belongs to the current context.
pub struct LaunchStream(AnyStream);

impl Argument<Failure> for LaunchStream {
    type Raw = *const c_void;

    unsafe fn read(raw: Self::Raw, name: &'static str) -> Result<Self> {
        // SAFETY: a handle is never followed.
        let stream = unsafe { AnyStream::read(raw, name) }?;
        require!(
            stream.0.context == Context::current()?.id(),
            RtStreamContext,
            "{name} belongs to another context than this thread's current one"
        );
        Ok(Self(stream))
    }
}

impl Deref for LaunchStream {
    type Target = device::Stream;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

export! {
    fn aclrtCreateStream(stream: Out<*mut c_void>) {
        stream.set(Stream::create(&Context::current()?)?.as_ptr())
    }

    fn aclrtCreateStreamWithConfig(stream: Out<*mut c_void>, _priority: u32, flag: u32) {
        require!(flag & !KNOWN_FLAGS == 0, FeatureUnsupported, "flag {flag:#x} is not supported");
        stream.set(Stream::create(&Context::current()?)?.as_ptr())
    }

    fn aclrtDestroyStream(stream: Handle<Stream>) {
        let context = Handle::<Context>::find(stream.context, "");
        let is_default = context.is_ok_and(|context| context.default_stream().id() == stream.id());
        require!(!is_default, InvalidParam, "a default stream ends only with its context");
        stream.destroy()?;
        stream.close()
    }

    fn aclrtSynchronizeStream(stream: AnyStream) {
        stream.synchronize(None).map_err(|stop| stopped(stop, Code::RtStreamSyncTimeout))
    }

    fn aclrtSynchronizeStreamWithTimeout(stream: AnyStream, timeout: Timeout) {
        stream.synchronize(timeout.0).map_err(|stop| stopped(stop, Code::RtStreamSyncTimeout))
    }

    fn aclrtStreamQuery(stream: AnyStream, status: Out<i32>) {
        status.set(i32::from(!stream.is_idle()))
    }

    fn aclrtStreamGetId(stream: AnyStream, streamId: Out<i32>) {
        streamId.set(stream.id() as i32)
    }

    fn aclrtSetStreamFailureMode(stream: AnyStream, mode: u64) {
        require!(mode <= 1, InvalidParam, "mode {mode} is neither ACL_CONTINUE_ON_FAILURE nor ACL_STOP_ON_FAILURE");
        stream.stop_on_failure(mode == 1);
        Ok(())
    }
}

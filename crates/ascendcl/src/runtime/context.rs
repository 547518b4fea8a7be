//! Contexts, and the one that is current on each thread.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;

use super::device::{Device, default_context};
use super::stream::Stream;
use crate::boundary::{Out, export};
use crate::failure::{Code, Result, all_of, failure, require};
use crate::handle::{Handle, Object, Owned};
use crate::lifecycle::expect_running;

pub struct Context {
    pub device: usize,
    is_default: bool,
    /// It is set as soon as the context has a handle.
    default_stream: OnceLock<Owned<Stream>>,
}

impl Object for Context {
    const NAME: &str = "aclrtContext";
    const WRONG: Code = Code::RtInvalidHandle;
    const NEEDS_THREADS: bool = true;
}

thread_local! {
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

impl Context {
    pub fn create(device: usize, is_default: bool) -> Result<Handle<Self>> {
        let context = Handle::new(Self { device, is_default, default_stream: OnceLock::new() });
        let stream = Stream::create(&context).inspect_err(|_| drop(context.destroy()))?;
        context.default_stream.get_or_init(|| Owned(stream));
        Ok(context)
    }

    pub fn current() -> Result<Handle<Self>> {
        expect_running()?;
        require!(
            CURRENT.get() != 0,
            RtContextNull,
            "this thread has no context; call aclrtSetDevice or aclrtSetCurrentContext on it first"
        );
        Handle::find(CURRENT.get(), "").map_err(|_| {
            failure!(RtContextNull, "this thread's context was destroyed, or its device was reset")
        })
    }

    pub fn make_current(context: Option<&Handle<Self>>) {
        CURRENT.set(context.map_or(0, Handle::id));
    }

    pub fn default_stream(&self) -> &Handle<Stream> {
        &self.default_stream.get().expect("set at creation").0
    }

    /// Its streams finish their work. Their handles stay, since programs destroy them afterwards.
    pub fn end(context: &Handle<Self>) -> Result {
        let streams = Handle::<Stream>::all().into_iter();
        let own = streams.filter(|stream| stream.context == context.id());
        all_of(own.map(|stream| stream.close())).and(context.destroy())
    }
}

export! {
    fn aclrtCreateContext(context: Out<*mut c_void>, deviceId: Device) {
        let created = Context::create(deviceId.0, false)?;
        Context::make_current(Some(&created));
        context.set(created.as_ptr())
    }

    fn aclrtDestroyContext(context: Handle<Context>) {
        require!(!context.is_default, InvalidParam, "a default context ends only with aclrtResetDevice");
        if CURRENT.get() == context.id() {
            Context::make_current(default_context(context.device).as_ref());
        }
        Context::end(&context)
    }

    fn aclrtSetCurrentContext(context: Handle<Context>) {
        Context::make_current(Some(&context));
        Ok(())
    }

    fn aclrtGetCurrentContext(context: Out<*mut c_void>) {
        context.set(Context::current()?.as_ptr())
    }

    fn aclrtCtxGetCurrentDefaultStream(stream: Out<*mut c_void>) {
        stream.set(Context::current()?.default_stream().as_ptr())
    }
}

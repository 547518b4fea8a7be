//! Callbacks, which run on a thread of the application's.

use despina_device::{Listener, NoReport};

use super::LaunchStream;
use super::stream::{AnyStream, stopped};
use crate::boundary::{Address, Callback, Timeout, export};
use crate::failure::{Code, failure, require};
use crate::lifecycle::expect_running;

export! {
    fn aclrtSubscribeReport(threadId: u64, stream: AnyStream) {
        require!(stream.subscribe(Listener(threadId)), RtStreamSubscribe, "the stream has a thread already");
        Ok(())
    }

    fn aclrtUnSubscribeReport(threadId: u64, stream: AnyStream) {
        require!(
            stream.listener() == Some(Listener(threadId)),
            RtThreadSubscribe,
            "thread {threadId} is not subscribed to the stream"
        );
        stream.unsubscribe().map_err(|stop| stopped(stop, Code::RtReportTimeout))
    }

    fn aclrtLaunchCallback(function: Callback, userData: Address, blockType: u32, stream: LaunchStream) {
        let function = function.0.ok_or_else(|| failure!(NullPointer, "the function is a null pointer"))?;
        require!(blockType <= 1, InvalidParam, "{blockType} is no aclrtCallbackBlockType");
        let listener = stream.listener().ok_or_else(|| {
            failure!(RtStreamNoCbReg, "no thread would run it; call aclrtSubscribeReport first")
        })?;
        // SAFETY: the program gave the function and its argument together.
        let callback = Box::new(move || unsafe { function(userData.as_ptr()) });
        Ok(stream.launch_callback("aclrtLaunchCallback", listener, blockType == 1, callback)?)
    }

    fn aclrtProcessReport(timeout: Timeout) {
        expect_running()?;
        let listener @ Listener(thread) = Listener::this_thread();
        listener.process(timeout.0).map_err(|reason| match reason {
            NoReport::TimedOut => failure!(RtReportTimeout, "no callback came in time"),
            NoReport::NotSubscribed => failure!(
                RtThreadSubscribe,
                "this thread, whose pthread_self() is {thread}, is subscribed to no stream"
            ),
        })
    }
}

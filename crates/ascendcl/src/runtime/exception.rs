//! The callback for work that fails on a device.

use std::ffi::c_void;

use despina_device::Fault;
use parking_lot::Mutex;

use crate::boundary::{Callback, OrMax, export};
use crate::failure::Code;
use crate::handle::{Handle, Object, Owned};

static HANDLER: Mutex<Option<unsafe extern "C" fn(*mut c_void)>> = Mutex::new(None);

impl Object for Fault {
    const NAME: &str = "aclrtExceptionInfo";
}

pub fn code(fault: &Fault) -> Code {
    match fault.call {
        "aclrtLaunchCallback" => Code::RtReportTimeout,
        call if call.starts_with("aclmdl") => Code::RtModelExecute,
        // On an NPU these run on the AI CPU.
        "aclnnSilentCheck" | "aclnnSilentCheckV2" => Code::RtAicpuException,
        _ => Code::RtAicoreException,
    }
}

pub fn has_handler() -> bool {
    HANDLER.lock().is_some()
}

pub fn raise(fault: &Fault) {
    let Some(handler) = *HANDLER.lock() else { return };
    let info = Owned(Handle::new(fault.clone()));
    // SAFETY: the program registered it as a function that takes this handle.
    unsafe { handler(info.0.as_ptr()) }
}

export! {
    fn aclrtSetExceptionInfoCallback(callback: Callback) {
        *HANDLER.lock() = callback.0;
        Ok(())
    }

    fn aclrtGetDeviceIdFromExceptionInfo(info: Handle<Fault>) -> OrMax<u32> {
        Ok(OrMax(info.device as u32))
    }

    fn aclrtGetStreamIdFromExceptionInfo(info: Handle<Fault>) -> OrMax<u32> {
        Ok(OrMax(info.stream))
    }

    fn aclrtGetTaskIdFromExceptionInfo(info: Handle<Fault>) -> OrMax<u32> {
        Ok(OrMax(info.task as u32))
    }

    fn aclrtGetErrorCodeFromExceptionInfo(info: Handle<Fault>) -> OrMax<u32> {
        Ok(OrMax(code(&info) as u32))
    }
}

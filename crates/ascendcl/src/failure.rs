//! Error codes, and the message of a thread's last failure.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::path::Path;

use despina::{Error, ErrorKind};
use despina_ffi::BadArgument;

use crate::boundary::{c_string, export};
use crate::log;

/// The numbers of `acl_base.h` and `error_codes/`, less their prefixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Code {
    InvalidParam = 100000,
    Uninitialize = 100001,
    RepeatInitialize = 100002,
    InvalidFile = 100003,
    WriteFile = 100004,
    ParseFile = 100006,
    InvalidDumpConfig = 100009,
    InvalidModelId = 100011,
    ParseModel = 100013,
    ModelInputNotMatch = 100017,
    ModelOutputNotMatch = 100018,
    ModelNotDynamic = 100019,
    UnsupportedDataType = 100026,
    RepeatFinalize = 100037,
    DumpAlreadyRun = 100044,
    DumpNotRun = 100045,
    RtInvalidDeviceId = 107001,
    RtContextNull = 107002,
    RtStreamContext = 107003,
    RtStreamSubscribe = 107011,
    RtThreadSubscribe = 107012,
    RtStreamNoCbReg = 107015,
    RtInvalidHandle = 107017,
    GeDynamicBatchSizeInvalid = 145013,
    GeShapeInvalid = 145021,
    /// Outside `aclnn` it is reported as `InvalidParam`.
    NullPointer = 161001,
    /// What `aclnn` reports for `InvalidParam` and `InvalidResourceHandle`.
    NnInvalidParam = 161002,
    BadAlloc = 200000,
    ApiNotSupport = 200001,
    InvalidResourceHandle = 200005,
    FeatureUnsupported = 200006,
    RtFeatureNotSupport = 207000,
    RtMemoryAllocation = 207001,
    RtMemoryFree = 207002,
    InternalError = 500000,
    RtModelExecute = 507011,
    RtReportTimeout = 507012,
    RtAicoreException = 507015,
    RtAicpuException = 507018,
    RtStreamSyncTimeout = 507046,
    RtEventSyncTimeout = 507047,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub code: Code,
    pub message: String,
}

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// Builds a [`Failure`] from a [`Code`] variant and a format string.
macro_rules! failure {
    ($code:ident, $($format:tt)+) => {
        $crate::failure::Failure { code: $crate::failure::Code::$code, message: format!($($format)+) }
    };
}
pub(crate) use failure;

/// Returns a [`failure!`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($failure:tt)+) => {
        if !$condition {
            return Err($crate::failure::failure!($($failure)+));
        }
    };
}
pub(crate) use require;

/// Takes every step. It fails with the first failure's code, and with all their messages.
pub fn all_of(steps: impl Iterator<Item = Result>) -> Result {
    let joined = steps.filter_map(Result::err).reduce(|first, next| Failure {
        message: format!("{}; {}", first.message, next.message),
        ..first
    });
    joined.map_or(Ok(()), Err)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::InvalidInput => Code::InvalidParam,
            ErrorKind::InvalidModel => Code::ParseModel,
            ErrorKind::Unsupported => Code::FeatureUnsupported,
            ErrorKind::OutOfMemory => Code::BadAlloc,
            ErrorKind::Io => Code::InvalidFile,
            _ => Code::InternalError,
        };
        Self { code, message: error.to_string() }
    }
}

impl From<BadArgument> for Failure {
    fn from(BadArgument { is_null, message }: BadArgument) -> Self {
        Self { code: if is_null { Code::NullPointer } else { Code::InvalidParam }, message }
    }
}

pub trait Coded<T> {
    /// Gives an error of the engine a more exact code than its kind implies.
    fn coded(self, code: Code) -> Result<T>;
}

impl<T> Coded<T> for despina::Result<T> {
    fn coded(self, code: Code) -> Result<T> {
        self.map_err(|error| Failure { code, message: error.to_string() })
    }
}

thread_local! {
    static RECENT: RefCell<CString> = RefCell::default();
}

impl Failure {
    pub fn in_file(self, path: &Path) -> Self {
        Self { message: format!("{path:?}: {}", self.message), ..self }
    }

    /// Keeps the message for `aclGetRecentErrMsg`, and gives the code that `call` returns.
    pub fn report(self, call: &str) -> i32 {
        let code = match (self.code, call.starts_with("aclnn")) {
            (Code::InvalidParam | Code::InvalidResourceHandle, true) => Code::NnInvalidParam,
            (Code::NullPointer, false) => Code::InvalidParam,
            (code, _) => code,
        };
        let message = format!("{call}: {}", self.message);
        // A loop on `aclrtProcessReport` meets these all the time.
        if call != "aclrtProcessReport" {
            log::failure(code as i32, &message);
        }
        // A static destructor may call us after this thread's storage has gone.
        RECENT.try_with(|recent| recent.replace(c_string(&message))).ok();
        code as i32
    }
}

export! {
    fn aclGetRecentErrMsg() -> *const c_char {
        Ok(RECENT.try_with(|recent| recent.borrow().as_ptr()).unwrap_or(c"".as_ptr()))
    }
}

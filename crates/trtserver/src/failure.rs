//! `TRTSERVER_Error`, which the library and the program both make.

use std::ffi::{CStr, CString, c_char};
use std::fmt::{self, Display};

use despina_ffi::{BadArgument, Text, c_string};
use despina_serving::{Code, Error, failure};

use crate::handle::{Handle, Object, Raw};

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// By the value of the code.
const CODE_NAMES: [&CStr; 7] = [
    c"UNKNOWN",
    c"INTERNAL",
    c"NOT_FOUND",
    c"INVALID_ARG",
    c"UNAVAILABLE",
    c"UNSUPPORTED",
    c"ALREADY_EXISTS",
];
const UNKNOWN: u32 = 0;

#[derive(Clone)]
pub struct Failure {
    code: u32,
    /// The program's need not be UTF-8.
    message: CString,
}

impl Object for Failure {
    const NAME: &str = "TRTSERVER_Error";
}

impl Failure {
    /// Puts `place` before the message.
    pub fn at(self, place: &str) -> Self {
        Self { code: self.code, message: c_string(&format!("{place}: {self}")) }
    }

    /// Takes over what a callback returned.
    pub fn adopt(returned: Raw) -> Result {
        if returned.is_null() {
            return Ok(());
        }
        let error = Handle::<Self>::find(returned, "the error that a callback returned")?;
        error.delete()?;
        Err(Self::clone(&error))
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message.to_string_lossy())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.code {
            Code::Internal => 1,
            Code::NotFound => 2,
            Code::InvalidArgument => 3,
            // Only a stop cancels requests here.
            Code::Unavailable | Code::Cancelled => 4,
            Code::Unsupported => 5,
            Code::AlreadyExists => 6,
        };
        Self { code, message: c_string(&error.message) }
    }
}

impl From<BadArgument> for Failure {
    fn from(bad: BadArgument) -> Self {
        failure!(InvalidArgument, "{}", bad.message).into()
    }
}

/// Returns a [`Failure`] with one of the core's codes.
macro_rules! bail {
    ($($failure:tt)+) => {
        return Err(despina_serving::failure!($($failure)+).into())
    };
}
pub(crate) use bail;

// These five have no way to report a failure, and do nothing that can panic.

fn find(error: Raw) -> Option<Handle<Failure>> {
    Handle::find(error, "error").ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TRTSERVER_ErrorNew(code: u32, message: *const c_char) -> Raw {
    let code = if (code as usize) < CODE_NAMES.len() { code } else { UNKNOWN };
    // SAFETY: the header asks for a C string.
    let message = unsafe { Text::copy(message, "msg") }.map(|text| text.0).unwrap_or_default();
    Handle::new(Failure { code, message }).raw()
}

#[unsafe(no_mangle)]
extern "C" fn TRTSERVER_ErrorDelete(error: Raw) {
    find(error).and_then(|error| error.delete().ok());
}

#[unsafe(no_mangle)]
extern "C" fn TRTSERVER_ErrorCode(error: Raw) -> u32 {
    find(error).map_or(UNKNOWN, |error| error.code)
}

#[unsafe(no_mangle)]
extern "C" fn TRTSERVER_ErrorCodeString(error: Raw) -> *const c_char {
    CODE_NAMES[TRTSERVER_ErrorCode(error) as usize].as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn TRTSERVER_ErrorMessage(error: Raw) -> *const c_char {
    find(error).map_or(c"".as_ptr(), |error| error.message.as_ptr())
}

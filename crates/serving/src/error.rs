//! Failures, in the classes that Triton's protocols tell apart.

use std::fmt::{self, Display};

use despina::ErrorKind;

/// The class of an [`Error`], from which a door takes its status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// The request or the configuration is wrong.
    InvalidArgument,
    /// There is no such model or version.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// The same request may succeed later, or on another replica.
    Unavailable,
    /// Triton can do this, and Despina cannot.
    Unsupported,
    /// The caller withdrew the request.
    Cancelled,
    /// The server or the model is at fault.
    Internal,
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Puts `place` before the message.
    pub fn at(self, place: impl Display) -> Self {
        Self { code: self.code, message: format!("{place}: {}", self.message) }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<despina::Error> for Error {
    fn from(error: despina::Error) -> Self {
        let code = match error.kind() {
            // A request past the memory limit would fail again, so it must not invite a retry.
            ErrorKind::InvalidInput | ErrorKind::InvalidModel | ErrorKind::OutOfMemory => {
                Code::InvalidArgument
            }
            ErrorKind::Busy => Code::Unavailable,
            ErrorKind::Unsupported => Code::Unsupported,
            ErrorKind::Cancelled => Code::Cancelled,
            _ => Code::Internal,
        };
        Self { code, message: error.to_string() }
    }
}

/// Shows someone else's text in a message: in quotes, on one line, and cut short if long.
#[derive(Clone, Copy)]
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.0[..self.0.floor_char_boundary(200)];
        let ellipsis = if shown.len() < self.0.len() { "..." } else { "" };
        write!(f, "'{}{ellipsis}'", shown.escape_debug())
    }
}

/// Builds an [`Error`] from a [`Code`] variant and a format string.
#[macro_export]
macro_rules! failure {
    ($code:ident, $($format:tt)+) => {
        $crate::Error { code: $crate::Code::$code, message: format!($($format)+) }
    };
}

/// Returns an invalid-argument [`Error`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($format:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::failure!(InvalidArgument, $($format)+)),
        }
    };
}

//! The one error type of the engine.

use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Whose fault an [`Error`] is, so that each door can choose its own status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The model file is damaged, foreign or inconsistent.
    InvalidModel,
    /// The model is valid, but needs something that Despina lacks.
    Unsupported,
    /// A tensor, name, shape, buffer or option given by the caller is wrong.
    InvalidInput,
    /// A size overflows, exceeds the memory limit, or could not be allocated.
    OutOfMemory,
    /// A file could not be read or written.
    Io,
    /// The caller stopped the run.
    Cancelled,
    /// An integrity check has found a fault from which the run could not recover.
    Corrupted,
    /// A defect in Despina.
    Internal,
    /// Others hold the memory that this needs. Only the server has such a budget.
    #[doc(hidden)]
    Busy,
    /// A shape rule needs a value that only a run has. It never leaves the engine.
    #[doc(hidden)]
    Undecided,
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of anything that can fail with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of `kind` that displays as `message`.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}

/// Says where a failure happened.
pub trait Context<T> {
    /// Puts `place` before the error's message.
    fn context<D: Display>(self, place: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, place: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error::new(error.kind, format!("{}: {}", place(), error.message))
        })
    }
}

/// The last line of defence: a panic fails one call, and not the host process.
pub fn contain<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(crate::error!(Internal, "internal error: {}", text.unwrap_or("a panic")))
    })
}

/// Builds an [`Error`] from an [`ErrorKind`] variant and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($format)+))
    };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::bail!($($error)+);
        }
    };
}

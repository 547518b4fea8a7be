//! The one way in from C: arguments are checked and converted, and nothing unwinds.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::time::Duration;

pub use despina_ffi::{Address, Argument, Array, Text, c_string};
use despina_tensor::contain;

use crate::failure::{Failure, Result, require};

pub type Out<T> = despina_ffi::Out<T, Failure>;

/// Defines exported functions. The types are those that the body sees: each is an [`Argument`] or
/// an [`Answer`], which says what C sees. With no answer, C gets an error code.
macro_rules! export {
    ($($(#[$meta:meta])* fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $answer:ty)? $body:block)*) => {$(
        $(#[$meta])*
        #[unsafe(no_mangle)]
        #[allow(non_snake_case, unused_parens)]
        unsafe extern "C" fn $name(
            $($arg: <$type as $crate::boundary::Argument<$crate::failure::Failure>>::Raw),*
        ) -> <($($answer)?) as $crate::boundary::Answer>::Raw {
            $crate::boundary::guard::<($($answer)?)>(stringify!($name), || {
                $(
                    // SAFETY: the header states what C must pass.
                    let $arg = unsafe { <$type as $crate::boundary::Argument<$crate::failure::Failure>>::read($arg, stringify!($arg)) }?;
                )*
                $body
            })
        }
    )*};
}
pub(crate) use export;

pub fn guard<A: Answer>(call: &str, body: impl FnOnce() -> Result<A>) -> A::Raw {
    match contain(|| Ok(body())).unwrap_or_else(|panic| Err(panic.into())) {
        Ok(answer) => answer.raw(),
        Err(failure) => A::failed(failure.report(call)),
    }
}

pub trait Answer {
    type Raw;

    fn raw(self) -> Self::Raw;
    fn failed(code: i32) -> Self::Raw;
}

impl Answer for () {
    type Raw = i32;

    fn raw(self) -> i32 {
        0
    }

    fn failed(code: i32) -> i32 {
        code
    }
}

/// The answer of a function that returns `void`.
pub struct Void;

impl Answer for Void {
    type Raw = ();

    fn raw(self) {}
    fn failed(_: i32) {}
}

/// A number for which a failure gives all ones.
pub struct OrMax<T>(pub T);

impl<T: Default + std::ops::Not<Output = T>> Answer for OrMax<T> {
    type Raw = T;

    fn raw(self) -> T {
        self.0
    }

    fn failed(_: i32) -> T {
        !T::default()
    }
}

macro_rules! plain_answers {
    ($($type:ty => $failed:expr),*) => {$(
        impl Answer for $type {
            type Raw = Self;

            fn raw(self) -> Self {
                self
            }

            fn failed(_: i32) -> Self {
                $failed
            }
        }
    )*};
}

// Programs print names unchecked, so a string is never null.
plain_answers!(u16 => 0, u32 => 0, usize => 0, f32 => 0.0, *mut c_void => ptr::null_mut(), *const c_char => c"".as_ptr());

/// A function of the program's, which takes one pointer.
pub struct Callback(pub Option<unsafe extern "C" fn(*mut c_void)>);

impl Argument<Failure> for Callback {
    type Raw = Option<unsafe extern "C" fn(*mut c_void)>;

    unsafe fn read(raw: Self::Raw, _: &'static str) -> Result<Self> {
        Ok(Self(raw))
    }
}

/// In milliseconds, where -1 is for ever.
pub struct Timeout(pub Option<Duration>);

impl Argument<Failure> for Timeout {
    type Raw = i32;

    unsafe fn read(raw: i32, name: &'static str) -> Result<Self> {
        require!(raw >= -1, InvalidParam, "{name} is {raw}; it must be -1, or milliseconds");
        Ok(Self(u64::try_from(raw).ok().map(Duration::from_millis)))
    }
}

/// Copies as much of `text` as fits before a closing zero.
pub fn truncated(text: &CStr, capacity: usize) -> impl Iterator<Item = c_char> {
    let bytes = text.to_bytes().iter().take(capacity.saturating_sub(1));
    bytes.map(|&byte| byte as c_char).chain([0]).take(capacity)
}

//! The one way in from C: arguments are checked and converted, and nothing unwinds.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::time::Duration;

use despina_tensor::contain;

use crate::failure::{Result, failure, require};

/// Defines exported functions. The types are those that the body sees: each is an [`Argument`] or
/// an [`Answer`], which says what C sees. With no answer, C gets an error code.
macro_rules! export {
    ($($(#[$meta:meta])* fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $answer:ty)? $body:block)*) => {$(
        $(#[$meta])*
        #[unsafe(no_mangle)]
        #[allow(non_snake_case, unused_parens)]
        unsafe extern "C" fn $name(
            $($arg: <$type as $crate::boundary::Argument>::Raw),*
        ) -> <($($answer)?) as $crate::boundary::Answer>::Raw {
            $crate::boundary::guard::<($($answer)?)>(stringify!($name), || {
                $(
                    // SAFETY: the header states what C must pass.
                    let $arg = unsafe { <$type as $crate::boundary::Argument>::read($arg, stringify!($arg)) }?;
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

pub trait Argument: Sized {
    type Raw;

    /// # Safety
    /// A pointer is null, or is valid for its type until the call returns.
    unsafe fn read(raw: Self::Raw, name: &'static str) -> Result<Self>;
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

macro_rules! plain_arguments {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            type Raw = Self;

            unsafe fn read(raw: Self, _: &'static str) -> Result<Self> {
                Ok(raw)
            }
        }
    )*};
}

plain_arguments!(i8, u8, u16, i32, u32, i64, u64, usize, f32, f64);

impl Argument for bool {
    type Raw = u8;

    unsafe fn read(raw: u8, _: &'static str) -> Result<Self> {
        Ok(raw != 0)
    }
}

fn not_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut())
        .ok_or_else(|| failure!(NullPointer, "{name} is a null pointer"))
}

/// A pointer that the boundary does not follow. It may be null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address(pub usize);

impl Address {
    pub fn as_ptr(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn not_null(self, name: &str) -> Result<usize> {
        not_null(self.as_ptr(), name).map(|_| self.0)
    }
}

impl Argument for Address {
    type Raw = *mut c_void;

    unsafe fn read(raw: Self::Raw, _: &'static str) -> Result<Self> {
        Ok(Self(raw.expose_provenance()))
    }
}

/// Where a result goes.
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    pub fn set(&self, value: T) -> Result {
        // SAFETY: `read` was promised a pointer that is valid during the call.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// # Safety
    /// The caller of the C function must have promised room for all of `values`.
    pub unsafe fn set_all(&self, values: impl IntoIterator<Item = T>) -> Result {
        // SAFETY: as above.
        values
            .into_iter()
            .enumerate()
            .try_for_each(|(at, value)| Self(unsafe { self.0.add(at) }).set(value))
    }
}

impl<T> Argument for Out<T> {
    type Raw = *mut T;

    unsafe fn read(raw: *mut T, name: &'static str) -> Result<Self> {
        not_null(raw, name).map(Self)
    }
}

/// An array whose length is another argument. With a length of zero it may be null.
pub struct Array<T>(*const T, &'static str);

impl<T> Array<T> {
    /// # Safety
    /// `len` must be the length that the caller of the C function gave.
    pub unsafe fn first(&self, len: usize) -> Result<&[T]> {
        if len == 0 {
            return Ok(&[]);
        }
        let (start, name) = (not_null(self.0, self.1)?, self.1);
        require!(start.is_aligned(), InvalidParam, "{name} is not aligned for its elements");
        require!(
            len <= isize::MAX as usize / size_of::<T>(),
            InvalidParam,
            "{name} cannot have {len} elements"
        );
        // SAFETY: as above.
        Ok(unsafe { std::slice::from_raw_parts(start.as_ptr(), len) })
    }
}

impl<T> Argument for Array<T> {
    type Raw = *const T;

    unsafe fn read(raw: *const T, name: &'static str) -> Result<Self> {
        Ok(Self(raw, name))
    }
}

/// A copy of a C string.
pub struct Text(pub CString);

impl Text {
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.0.to_bytes()))
    }
}

impl Argument for Text {
    type Raw = *const c_char;

    unsafe fn read(raw: Self::Raw, name: &'static str) -> Result<Self> {
        let start = not_null(raw, name)?;
        // SAFETY: a valid C string ends in a zero.
        Ok(Self(unsafe { CStr::from_ptr(start.as_ptr()) }.into()))
    }
}

impl<T: Argument<Raw = *const R>, R> Argument for Option<T> {
    type Raw = *const R;

    unsafe fn read(raw: *const R, name: &'static str) -> Result<Self> {
        // SAFETY: the same promise.
        (!raw.is_null()).then(|| unsafe { T::read(raw, name) }).transpose()
    }
}

/// A function of the program's, which takes one pointer.
pub struct Callback(pub Option<unsafe extern "C" fn(*mut c_void)>);

impl Argument for Callback {
    type Raw = Option<unsafe extern "C" fn(*mut c_void)>;

    unsafe fn read(raw: Self::Raw, _: &'static str) -> Result<Self> {
        Ok(Self(raw))
    }
}

/// In milliseconds, where -1 is for ever.
pub struct Timeout(pub Option<Duration>);

impl Argument for Timeout {
    type Raw = i32;

    unsafe fn read(raw: i32, name: &'static str) -> Result<Self> {
        require!(raw >= -1, InvalidParam, "{name} is {raw}; it must be -1, or milliseconds");
        Ok(Self(u64::try_from(raw).ok().map(Duration::from_millis)))
    }
}

/// A zero in the text is spelt out, since C would take it for the end.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no zero is left")
}

/// Copies as much of `text` as fits before a closing zero.
pub fn truncated(text: &CStr, capacity: usize) -> impl Iterator<Item = c_char> {
    let bytes = text.to_bytes().iter().take(capacity.saturating_sub(1));
    bytes.map(|&byte| byte as c_char).chain([0]).take(capacity)
}

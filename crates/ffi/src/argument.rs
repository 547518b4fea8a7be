//! What C passes, checked and converted.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};

/// Why an argument was refused, in words that name it.
#[derive(Debug)]
pub struct BadArgument {
    pub is_null: bool,
    pub message: String,
}

pub trait Argument<E>: Sized {
    type Raw;

    /// # Safety
    /// A pointer is null, or is valid for its type until the call returns.
    unsafe fn read(raw: Self::Raw, name: &'static str) -> Result<Self, E>;
}

macro_rules! plain_arguments {
    ($($type:ty),*) => {$(
        impl<E> Argument<E> for $type {
            type Raw = Self;

            unsafe fn read(raw: Self, _: &'static str) -> Result<Self, E> {
                Ok(raw)
            }
        }
    )*};
}

plain_arguments!(i8, u8, u16, i32, u32, i64, u64, usize, f32, f64);

impl<E> Argument<E> for bool {
    type Raw = u8;

    unsafe fn read(raw: u8, _: &'static str) -> Result<Self, E> {
        Ok(raw != 0)
    }
}

fn not_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>, BadArgument> {
    NonNull::new(pointer.cast_mut())
        .ok_or_else(|| BadArgument { is_null: true, message: format!("{name} is a null pointer") })
}

/// A pointer that the boundary does not follow. It may be null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address(pub usize);

impl Address {
    pub fn as_ptr(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn not_null(self, name: &str) -> Result<usize, BadArgument> {
        not_null(self.as_ptr(), name).map(|_| self.0)
    }
}

impl<E> Argument<E> for Address {
    type Raw = *mut c_void;

    unsafe fn read(raw: Self::Raw, _: &'static str) -> Result<Self, E> {
        Ok(Self(raw.expose_provenance()))
    }
}

/// Where a result goes. Setting it never fails, but can end a function that might have.
pub struct Out<T, E>(NonNull<T>, PhantomData<E>);

impl<T, E> Out<T, E> {
    pub fn set(&self, value: T) -> Result<(), E> {
        // SAFETY: `read` was promised a pointer that is valid during the call.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// # Safety
    /// The caller of the C function must have promised room for all of `values`.
    pub unsafe fn set_all(&self, values: impl IntoIterator<Item = T>) -> Result<(), E> {
        // SAFETY: as above.
        let place = |at| Self(unsafe { self.0.add(at) }, PhantomData);
        values.into_iter().enumerate().try_for_each(|(at, value)| place(at).set(value))
    }
}

impl<T, E: From<BadArgument>> Argument<E> for Out<T, E> {
    type Raw = *mut T;

    unsafe fn read(raw: *mut T, name: &'static str) -> Result<Self, E> {
        Ok(Self(not_null(raw, name)?, PhantomData))
    }
}

/// An array whose length is another argument. With a length of zero it may be null.
pub struct Array<T>(*const T, &'static str);

impl<T> Array<T> {
    /// # Safety
    /// `len` must be the length that the caller of the C function gave.
    pub unsafe fn first(&self, len: usize) -> Result<&[T], BadArgument> {
        if len == 0 {
            return Ok(&[]);
        }
        let (start, name) = (not_null(self.0, self.1)?, self.1);
        let message = if !start.is_aligned() {
            format!("{name} is not aligned for its elements")
        } else if len > isize::MAX as usize / size_of::<T>() {
            format!("{name} cannot have {len} elements")
        } else {
            // SAFETY: as above.
            return Ok(unsafe { std::slice::from_raw_parts(start.as_ptr(), len) });
        };
        Err(BadArgument { is_null: false, message })
    }
}

impl<T, E> Argument<E> for Array<T> {
    type Raw = *const T;

    unsafe fn read(raw: *const T, name: &'static str) -> Result<Self, E> {
        Ok(Self(raw, name))
    }
}

/// A copy of a C string.
pub struct Text(pub CString);

impl Text {
    /// # Safety
    /// `raw` is null or a C string.
    pub unsafe fn copy(raw: *const c_char, name: &str) -> Result<Self, BadArgument> {
        let start = not_null(raw, name)?;
        // SAFETY: a valid C string ends in a zero.
        Ok(Self(unsafe { CStr::from_ptr(start.as_ptr()) }.into()))
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.0.to_bytes()))
    }
}

impl<E: From<BadArgument>> Argument<E> for Text {
    type Raw = *const c_char;

    unsafe fn read(raw: Self::Raw, name: &'static str) -> Result<Self, E> {
        // SAFETY: the same promise.
        Ok(unsafe { Self::copy(raw, name) }?)
    }
}

/// A C string that must be UTF-8.
impl<E: From<BadArgument>> Argument<E> for String {
    type Raw = *const c_char;

    unsafe fn read(raw: Self::Raw, name: &'static str) -> Result<Self, E> {
        // SAFETY: the same promise.
        let Text(text) = unsafe { Text::copy(raw, name) }?;
        let bad = |_| BadArgument { is_null: false, message: format!("{name} is not UTF-8 text") };
        Ok(text.into_string().map_err(bad)?)
    }
}

impl<T: Argument<E, Raw = *const R>, R, E> Argument<E> for Option<T> {
    type Raw = *const R;

    unsafe fn read(raw: *const R, name: &'static str) -> Result<Self, E> {
        // SAFETY: the same promise.
        (!raw.is_null()).then(|| unsafe { T::read(raw, name) }).transpose()
    }
}

/// A zero in the text is spelt out, since C would take it for the end.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no zero is left")
}

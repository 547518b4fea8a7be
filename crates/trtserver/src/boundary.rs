//! The one way in from C, where arguments are checked and nothing unwinds, and the way back out.

use std::cell::Cell;
use std::ptr;

use despina_ffi::Argument;
use despina_serving::{Error, failure};

use crate::failure::{Failure, Result};
use crate::handle::{Handle, Raw};

pub type Out<T> = despina_ffi::Out<T, Failure>;

/// Values of `TRTSERVER_Memory_Type`.
pub const CPU: i32 = 0;
pub const CPU_PINNED: i32 = 2;

/// Defines exported functions that return an error. The types are those that the body sees: each is
/// an [`Argument`], which says what C sees.
macro_rules! export {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name(
            $($arg: <$type as despina_ffi::Argument<$crate::failure::Failure>>::Raw),*
        ) -> $crate::handle::Raw {
            $crate::boundary::guard(|| {
                $(
                    // SAFETY: the header states what C must pass.
                    let $arg: $type = unsafe { despina_ffi::Argument::read($arg, stringify!($arg)) }
                        .map_err(|bad: $crate::failure::Failure| bad.at(stringify!($name)))?;
                )*
                $body
            })
        }
    )*};
}
pub(crate) use export;

pub fn guard(body: impl FnOnce() -> Result) -> Raw {
    contain(body).map_or_else(|failure| Handle::new(failure).raw(), |()| ptr::null())
}

/// Turns a panic into a failure.
pub fn contain<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    despina_tensor::contain(|| Ok(body())).map_err(Error::from)?
}

/// A function of the program's.
pub struct Callback<F>(pub Option<F>, &'static str);

impl<F> Callback<F> {
    pub fn required(self) -> Result<F> {
        Ok(self.0.ok_or_else(|| failure!(InvalidArgument, "{} is a null pointer", self.1))?)
    }
}

impl<F> Argument<Failure> for Callback<F> {
    type Raw = Option<F>;

    unsafe fn read(raw: Option<F>, name: &'static str) -> Result<Self> {
        Ok(Self(raw, name))
    }
}

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Runs the program's code on behalf of a request, which cannot finish meanwhile.
pub fn call_back<T>(call: impl FnOnce() -> T) -> T {
    let was_in_callback = IS_IN_CALLBACK.replace(true);
    let result = call();
    IS_IN_CALLBACK.set(was_in_callback);
    result
}

/// Whether a wait for requests would be a wait for this very thread.
pub fn is_in_callback() -> bool {
    IS_IN_CALLBACK.get()
}

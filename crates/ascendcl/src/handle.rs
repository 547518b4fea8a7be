//! What C holds in the place of pointers.

use std::any::Any;
use std::ffi::c_void;
use std::fmt::Display;
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use despina_ffi::{Missing, Table};

use crate::boundary::{Answer, Argument};
use crate::failure::{Code, Failure, Result, require};
use crate::lifecycle::expect_owner;

static TABLE: Table = Table::new(0x0de5_0000_0000_0000);

pub trait Object: Any + Send + Sync {
    /// Its type in C.
    const NAME: &str;
    /// The code for a handle that is not one of these.
    const WRONG: Code = Code::InvalidResourceHandle;
    /// Whether it is of no use in a forked child.
    const NEEDS_THREADS: bool = false;
}

/// A live object. Dropping this does not end its handle: [`destroy`](Self::destroy) does.
pub struct Handle<T> {
    id: usize,
    object: Arc<T>,
}

impl<T: Object> Handle<T> {
    pub fn new(object: T) -> Self {
        let object = Arc::new(object);
        Self { id: TABLE.insert(object.clone(), T::NAME), object }
    }

    pub fn find(id: usize, name: impl Display) -> Result<Self> {
        require!(id != 0, NullPointer, "{name} is a null pointer");
        let problem = match TABLE.find(id) {
            Ok(object) => return Ok(Self { id, object }),
            Err(Missing::OtherType(other)) => format!("is an {other}, and must be an {}", T::NAME),
            Err(Missing::Removed) => "was destroyed already".into(),
            Err(Missing::NeverIssued) => format!("({id:#x}) is no {}", T::NAME),
        };
        Err(Failure { code: T::WRONG, message: format!("{name} {problem}") })
    }

    pub fn all() -> Vec<Self> {
        TABLE.all().into_iter().map(|(id, object)| Self { id, object }).collect()
    }

    /// It fails if another thread was first.
    pub fn destroy(&self) -> Result {
        let message = || format!("the {} was destroyed already", T::NAME);
        TABLE
            .remove(self.id)
            .then_some(())
            .ok_or_else(|| Failure { code: T::WRONG, message: message() })
    }

    pub fn id(&self) -> usize {
        self.id
    }

    pub fn as_ptr(&self) -> *mut c_void {
        ptr::without_provenance_mut(self.id)
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self { id: self.id, object: self.object.clone() }
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Object> Argument<Failure> for Handle<T> {
    type Raw = *const c_void;

    unsafe fn read(raw: Self::Raw, name: &'static str) -> Result<Self> {
        if T::NEEDS_THREADS {
            expect_owner()?;
        }
        Self::find(raw.addr(), name)
    }
}

impl<T: Object> Answer for Handle<T> {
    type Raw = *mut c_void;

    fn raw(self) -> Self::Raw {
        self.as_ptr()
    }

    fn failed(_: i32) -> Self::Raw {
        ptr::null_mut()
    }
}

/// A handle that ends with the object that holds it.
pub struct Owned<T: Object>(pub Handle<T>);

impl<T: Object> Drop for Owned<T> {
    fn drop(&mut self) {
        self.0.destroy().ok();
    }
}

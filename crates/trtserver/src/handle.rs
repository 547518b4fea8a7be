//! What C holds in the place of pointers.

use std::any::Any;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use despina_ffi::{Argument, Missing, Table};

use crate::boundary::Out;
use crate::failure::{Failure, Result, bail};

/// A handle as C sees it.
pub type Raw = *const c_void;

static TABLE: Table = Table::new(0x0de6_0000_0000_0000);

pub trait Object: Any + Send + Sync {
    /// Its type in C.
    const NAME: &str;
}

/// Keeps an object alive, even once C has deleted it. Dropping this does not delete it.
pub struct Handle<T> {
    id: usize,
    object: Arc<T>,
}

impl<T: Object> Handle<T> {
    pub fn new(object: T) -> Self {
        let object = Arc::new(object);
        Self { id: TABLE.insert(object.clone(), T::NAME), object }
    }

    pub fn find(raw: Raw, name: &str) -> Result<Self> {
        let (id, wanted) = (raw.addr(), T::NAME);
        let problem = match TABLE.find(id) {
            Ok(object) => return Ok(Self { id, object }),
            Err(_) if raw.is_null() => "is a null pointer".into(),
            Err(Missing::OtherType(other)) => format!("is a {other}, and must be a {wanted}"),
            Err(Missing::Removed) => "was deleted already".into(),
            Err(Missing::NeverIssued) => format!("({id:#x}) is no {wanted}"),
        };
        bail!(InvalidArgument, "{name} {problem}")
    }

    /// It fails if another thread was first.
    pub fn delete(&self) -> Result {
        if !TABLE.remove(self.id) {
            bail!(InvalidArgument, "the {} was deleted already", T::NAME);
        }
        Ok(())
    }

    pub fn id(&self) -> usize {
        self.id
    }

    pub fn raw(&self) -> Raw {
        ptr::without_provenance(self.id)
    }
}

/// Deleting null does nothing.
pub fn delete<T: Object>(handle: Option<Handle<T>>) -> Result {
    handle.map_or(Ok(()), |handle| handle.delete())
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self { id: self.id, object: Arc::clone(&self.object) }
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Object> Argument<Failure> for Handle<T> {
    type Raw = Raw;

    unsafe fn read(raw: Raw, name: &'static str) -> Result<Self> {
        Self::find(raw, name)
    }
}

/// Where the handle of a new object goes.
pub struct New<T>(Out<Raw>, PhantomData<T>);

impl<T: Object> New<T> {
    pub fn give(self, object: T) -> Result {
        self.0.set(Handle::new(object).raw())
    }
}

impl<T> Argument<Failure> for New<T> {
    type Raw = *mut Raw;

    unsafe fn read(raw: *mut Raw, name: &'static str) -> Result<Self> {
        // SAFETY: the same promise.
        Ok(Self(unsafe { Out::read(raw, name) }?, PhantomData))
    }
}

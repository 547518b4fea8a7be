//! What C holds in the place of pointers. No number is used twice, so a stale, foreign or mixed-up
//! handle is always noticed.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fmt::Display;
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::boundary::{Answer, Argument};
use crate::failure::{Code, Failure, Result, require};
use crate::lifecycle::expect_owner;

/// No process has memory here, so a program that follows a handle stops at once.
const FIRST: usize = 0x0de5_0000_0000_0000;
const STEP: usize = 16;

pub trait Object: Any + Send + Sync {
    /// Its type in C.
    const NAME: &str;
    /// The code for a handle that is not one of these.
    const WRONG: Code = Code::InvalidResourceHandle;
    /// Whether it is of no use in a forked child.
    const NEEDS_THREADS: bool = false;
}

struct Entry {
    object: Arc<dyn Any + Send + Sync>,
    name: &'static str,
}

struct Table {
    entries: BTreeMap<usize, Entry>,
    next: usize,
}

static TABLE: RwLock<Table> = RwLock::new(Table { entries: BTreeMap::new(), next: FIRST });

/// A live object. Dropping this does not end its handle: [`destroy`](Self::destroy) does.
pub struct Handle<T> {
    id: usize,
    object: Arc<T>,
}

impl<T: Object> Handle<T> {
    pub fn new(object: T) -> Self {
        let (object, mut table) = (Arc::new(object), TABLE.write());
        let id = table.next;
        table.next += STEP;
        table.entries.insert(id, Entry { object: object.clone(), name: T::NAME });
        Self { id, object }
    }

    pub fn find(id: usize, name: impl Display) -> Result<Self> {
        require!(id != 0, NullPointer, "{name} is a null pointer");
        let table = TABLE.read();
        let problem = match table.entries.get(&id) {
            Some(entry) => match entry.object.clone().downcast() {
                Ok(object) => return Ok(Self { id, object }),
                Err(_) => format!("is an {}, and must be an {}", entry.name, T::NAME),
            },
            None if (FIRST..table.next).contains(&id) && id.is_multiple_of(STEP) => {
                "was destroyed already".into()
            }
            None => format!("({id:#x}) is no {}", T::NAME),
        };
        Err(Failure { code: T::WRONG, message: format!("{name} {problem}") })
    }

    pub fn all() -> Vec<Self> {
        let table = TABLE.read();
        let typed = |(&id, entry): (&usize, &Entry)| {
            Some(Self { id, object: entry.object.clone().downcast().ok()? })
        };
        table.entries.iter().filter_map(typed).collect()
    }

    /// It fails if another thread was first.
    pub fn destroy(&self) -> Result {
        let entry = TABLE.write().entries.remove(&self.id);
        let message = || format!("the {} was destroyed already", T::NAME);
        entry.map(drop).ok_or_else(|| Failure { code: T::WRONG, message: message() })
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

impl<T: Object> Argument for Handle<T> {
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

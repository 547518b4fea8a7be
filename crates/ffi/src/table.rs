//! The numbers that C holds in the place of pointers. None is used twice, so a stale, foreign or
//! mixed-up handle is always noticed.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

/// So that a handle looks as well aligned as a pointer.
const STEP: usize = 16;

/// Why a number is not the object that was sought.
pub enum Missing {
    /// It is an object of this type in C.
    OtherType(&'static str),
    Removed,
    NeverIssued,
}

struct Entry {
    object: Arc<dyn Any + Send + Sync>,
    type_name: &'static str,
}

struct State {
    entries: BTreeMap<usize, Entry>,
    next: usize,
}

pub struct Table {
    first: usize,
    state: RwLock<State>,
}

impl Table {
    /// `first` should be where no process has memory, so that following a handle stops at once.
    pub const fn new(first: usize) -> Self {
        Self { first, state: RwLock::new(State { entries: BTreeMap::new(), next: first }) }
    }

    pub fn insert(&self, object: Arc<dyn Any + Send + Sync>, type_name: &'static str) -> usize {
        let mut state = self.state.write();
        let id = state.next;
        state.next += STEP;
        state.entries.insert(id, Entry { object, type_name });
        id
    }

    pub fn find<T: Any + Send + Sync>(&self, id: usize) -> Result<Arc<T>, Missing> {
        let state = self.state.read();
        match state.entries.get(&id) {
            Some(Entry { object, type_name }) => {
                object.clone().downcast().map_err(|_| Missing::OtherType(type_name))
            }
            None if (self.first..state.next).contains(&id) && id.is_multiple_of(STEP) => {
                Err(Missing::Removed)
            }
            None => Err(Missing::NeverIssued),
        }
    }

    pub fn all<T: Any + Send + Sync>(&self) -> Vec<(usize, Arc<T>)> {
        let typed =
            |(&id, entry): (&usize, &Entry)| Some((id, entry.object.clone().downcast().ok()?));
        self.state.read().entries.iter().filter_map(typed).collect()
    }

    /// Whether it was there. The object is dropped outside the lock, as it may hold other handles.
    pub fn remove(&self, id: usize) -> bool {
        let entry = self.state.write().entries.remove(&id);
        entry.is_some()
    }
}

//! State that a forked child must not inherit.

use std::sync::atomic::{AtomicU32, Ordering};

use once_cell::race::OnceBox;

/// A value that each process makes for itself.
///
/// A child of `fork` has none of its parent's threads, and may find a lock held by one of them for
/// ever. So the child leaves the parent's value alone, and takes no lock on the way to its own.
pub struct PerProcess<T>(OnceBox<Generation<T>>);

struct Generation<T> {
    process: u32,
    value: T,
    next: OnceBox<Generation<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn get(&self, make: impl Fn() -> T) -> &T {
        let process = process_id();
        let mut link = &self.0;
        loop {
            let generation = link.get_or_init(|| {
                Box::new(Generation { process, value: make(), next: OnceBox::new() })
            });
            // Only the newest can be ours: an ancestor's id may have been used again.
            if generation.process == process && generation.next.get().is_none() {
                return &generation.value;
            }
            link = &generation.next;
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// Remembered, since a system call for each use costs more than a tiny model's run.
fn process_id() -> u32 {
    static KNOWN: AtomicU32 = AtomicU32::new(0);
    extern "C" fn forget() {
        KNOWN.store(0, Ordering::Relaxed);
    }
    let mut id = KNOWN.load(Ordering::Relaxed);
    if id == 0 {
        id = std::process::id();
        // SAFETY: the handler only stores to an atomic, as a child may right after `fork`, and does
        // no harm if it is registered twice.
        if unsafe { libc::pthread_atfork(None, None, Some(forget)) } == 0 {
            KNOWN.store(id, Ordering::Relaxed);
        }
    }
    id
}

//! Which core a thread runs on, and the cores that compute no more.
//!
//! Only Linux lets a process choose. Elsewhere there seems to be no core to name.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const MAX_CORES: usize = 1024;

static RETIRED: [AtomicBool; MAX_CORES] = [const { AtomicBool::new(false) }; MAX_CORES];
static RETIRED_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_PINNED: Cell<bool> = const { Cell::new(false) };
}

pub use system::current;

/// Those on which this thread may run, less the retired ones.
pub fn usable() -> Vec<usize> {
    system::allowed().into_iter().filter(|&core| !is_retired(core)).collect()
}

pub fn is_retired(core: usize) -> bool {
    RETIRED.get(core).is_some_and(|flag| flag.load(Relaxed))
}

/// Keeps every later run of this process off a core, unless it is the last. Says whether it did.
pub fn retire(core: usize) -> bool {
    let has_others = usable().iter().any(|&other| other != core);
    let is_new = has_others && RETIRED.get(core).is_some_and(|flag| !flag.swap(true, Relaxed));
    RETIRED_COUNT.fetch_add(is_new.into(), Relaxed);
    is_new
}

pub(super) fn retired_count() -> usize {
    RETIRED_COUNT.load(Relaxed)
}

pub(super) fn is_pinned() -> bool {
    IS_PINNED.get()
}

/// Keeps this thread on some cores, until it is dropped.
pub struct Confinement {
    before: Vec<usize>,
    was_pinned: bool,
}

impl Confinement {
    /// To one core. Kernels meanwhile take no help from other threads.
    pub fn pin(core: Option<usize>) -> Self {
        let this = Self::to(core.as_slice());
        IS_PINNED.set(true);
        this
    }

    /// `None` while no core is retired.
    pub(super) fn to_usable() -> Option<Self> {
        (retired_count() > 0 && !is_pinned()).then(|| Self::to(&usable()))
    }

    fn to(cores: &[usize]) -> Self {
        let this = Self { before: system::allowed(), was_pinned: is_pinned() };
        system::allow(cores);
        this
    }
}

impl Drop for Confinement {
    fn drop(&mut self) {
        system::allow(&self.before);
        IS_PINNED.set(self.was_pinned);
    }
}

#[cfg(target_os = "linux")]
mod system {
    use super::MAX_CORES;

    type Set = [libc::c_ulong; MAX_CORES / BITS];
    const BITS: usize = libc::c_ulong::BITS as usize;

    pub fn current() -> Option<usize> {
        // SAFETY: it takes no arguments.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok()
    }

    pub fn allowed() -> Vec<usize> {
        let mut set = Set::default();
        // SAFETY: the set has the size that is given. A failure leaves it empty.
        unsafe { libc::sched_getaffinity(0, size_of::<Set>(), set.as_mut_ptr().cast()) };
        (0..MAX_CORES).filter(|core| set[core / BITS] >> (core % BITS) & 1 == 1).collect()
    }

    /// If the system refuses, as it does an empty set, the thread stays where it may be.
    pub fn allow(cores: &[usize]) {
        let mut set = Set::default();
        cores.iter().for_each(|core| set[core / BITS] |= 1 << (core % BITS));
        // SAFETY: the set has the size that is given.
        unsafe { libc::sched_setaffinity(0, size_of::<Set>(), set.as_ptr().cast()) };
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn current() -> Option<usize> {
        None
    }

    pub fn allowed() -> Vec<usize> {
        Vec::new()
    }

    pub fn allow(_: &[usize]) {}
}

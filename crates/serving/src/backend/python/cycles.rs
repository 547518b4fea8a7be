//! Refuses a call between models that could never run, as in A calls B calls A with one instance each.
//!
//! Models, workers and calls are known by their addresses. A call's is that of its flag of
//! cancellation, which the steps of an ensemble share, so a cycle through an ensemble shows too.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::link::Link;
use super::source::Source;
use crate::job::Job;
use crate::responder::Origin;
use crate::{Quoted, Result, failure};

type Id = usize;

/// By worker.
static STALLED: Mutex<BTreeMap<Id, Stalled>> = Mutex::new(BTreeMap::new());

/// A worker that takes no batch until all of its calls are answered.
struct Stalled {
    model: Id,
    /// By call: the jobs that it has in Python models.
    calls: BTreeMap<Id, Vec<Need>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// The job is queued.
    AnyInstance {
        model: Id,
        instances: usize,
    },
    Worker(Id),
}

/// A call that holds up its worker, until this is dropped.
pub(super) struct Stall {
    worker: Id,
    flag: Arc<AtomicBool>,
}

/// A batch in a worker's hands, until this is dropped.
pub(super) struct Turn<'a> {
    worker: &'a Link,
    calls: Vec<Id>,
}

fn id<T>(thing: &T) -> Id {
    ptr::from_ref(thing).addr()
}

fn call_of(job: &Job) -> Option<Id> {
    (job.responder.origin() == Origin::Model).then(|| id(&**job.responder.cancellation()))
}

/// The worker that `call` holds up, and what the call needs.
fn find(all: &mut BTreeMap<Id, Stalled>, call: Id) -> Option<(Id, &mut Vec<Need>)> {
    all.iter_mut().find_map(|(&worker, stalled)| Some((worker, stalled.calls.get_mut(&call)?)))
}

impl Stall {
    pub fn begin(worker: &Link, flag: Arc<AtomicBool>) -> Self {
        let idle = || Stalled { model: id(&*worker.source), calls: BTreeMap::new() };
        STALLED.lock().entry(id(worker)).or_insert_with(idle).calls.insert(id(&*flag), Vec::new());
        Self { worker: id(worker), flag }
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        if let Some(stalled) = STALLED.lock().get_mut(&self.worker) {
            stalled.calls.remove(&id(&*self.flag));
        }
    }
}

impl<'a> Turn<'a> {
    pub fn begin(worker: &'a Link, jobs: &[Job]) -> Self {
        let calls: Vec<_> = jobs.iter().filter_map(call_of).collect();
        let own = id(&*worker.source);
        let is_queued_here =
            |need: &&mut Need| matches!(need, Need::AnyInstance { model, .. } if *model == own);
        for &call in &calls {
            if let Some((_, needs)) = find(&mut STALLED.lock(), call)
                && let Some(need) = needs.iter_mut().find(is_queued_here)
            {
                *need = Need::Worker(id(worker));
            }
        }
        Self { worker, calls }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        release(self.worker);
        for &call in &self.calls {
            // A job that is still unanswered is with a thread of the model's, and needs no instance.
            if let Some((_, needs)) = find(&mut STALLED.lock(), call) {
                needs.retain(|&need| need != Need::Worker(id(self.worker)));
            }
        }
    }
}

/// For a worker that has finished a command, or has ended: whatever calls are open, none holds it.
pub(super) fn release(worker: &Link) {
    STALLED.lock().remove(&id(worker));
}

/// Notes that `job` is to be queued for `source`, unless it would then wait for ever.
pub(super) fn admit(source: &Source, instances: usize, job: &Job) -> Result<()> {
    let Some(call) = call_of(job) else { return Ok(()) };
    let (mut all, model) = (STALLED.lock(), id(source));
    let Some((caller, needs)) = find(&mut all, call) else { return Ok(()) };
    needs.push(Need::AnyInstance { model, instances });
    let has_none_free = all.values().filter(|each| each.model == model).count() >= instances;
    if !has_none_free || !deadlocked(&all).contains(&caller) {
        return Ok(());
    }
    find(&mut all, call).and_then(|(_, needs)| needs.pop());
    Err(failure!(
        Unavailable,
        "model {} has no instance left to run the call: the models call each other in a cycle, \
         and each instance waits for one of those calls",
        Quoted(&source.name)
    ))
}

/// The workers that remain once every one that can go on has been taken away.
fn deadlocked(all: &BTreeMap<Id, Stalled>) -> BTreeSet<Id> {
    let mut stuck: BTreeSet<_> = all.keys().copied().collect();
    loop {
        let is_unmet = |need: &Need| match *need {
            Need::Worker(worker) => stuck.contains(&worker),
            Need::AnyInstance { model, instances } => {
                stuck.iter().filter(|worker| all[worker].model == model).count() >= instances
            }
        };
        let can_go_on = |worker: &Id| !all[worker].calls.values().flatten().any(is_unmet);
        match stuck.iter().copied().find(can_go_on) {
            Some(worker) => stuck.remove(&worker),
            None => return stuck,
        };
    }
}

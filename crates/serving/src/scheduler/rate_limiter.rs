//! Holds an execution back until the resources that its instance names are free, across all models.
//!
//! There is one device, so a global resource and a per-device one are the same thing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};

use crate::config::ModelRateLimiter;
use crate::{Quoted, Result, require};

pub(crate) struct RateLimiter {
    /// The pools whose size is set. Any other is as large as the largest need of it.
    sizes: BTreeMap<String, u32>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    pools: BTreeMap<String, Pool>,
    /// By the virtual time at which each is due, and then by arrival.
    waiting: BTreeMap<(u64, u64), Arc<Needs>>,
    arrivals: u64,
    /// The virtual time at which the latest execution began.
    clock: u64,
}

#[derive(Default)]
struct Pool {
    /// Of every loaded instance that uses it.
    needs: Vec<u32>,
    in_use: u64,
}

type Needs = BTreeMap<String, u32>;

/// One instance's standing need.
pub(super) struct Claim {
    limiter: Arc<RateLimiter>,
    needs: Arc<Needs>,
    /// What an execution costs in virtual time, so priority 2 gets half the turns of priority 1.
    stride: u64,
    last_due: AtomicU64,
}

/// Holds the resources until it is dropped.
pub(super) struct Permit<'a>(&'a Claim);

impl RateLimiter {
    pub fn new(sizes: BTreeMap<String, u32>) -> Self {
        Self { sizes, state: Mutex::default(), changed: Condvar::new() }
    }

    /// None if the instance needs nothing.
    pub(super) fn claim(self: &Arc<Self>, config: &ModelRateLimiter) -> Result<Option<Claim>> {
        let needs: Needs = config.resources.iter().map(|r| (r.name.clone(), r.count)).collect();
        for (name, &need) in &needs {
            let size = self.sizes.get(name).copied().unwrap_or(need);
            require!(
                need <= size,
                "an instance needs {need} of the resource {}, but --rate-limit-resource gives {size}",
                Quoted(name)
            );
        }
        let mut state = self.state.lock();
        for (name, &need) in &needs {
            state.pools.entry(name.clone()).or_default().needs.push(need);
        }
        self.changed.notify_all();
        Ok((!needs.is_empty()).then(|| Claim {
            limiter: Arc::clone(self),
            needs: Arc::new(needs),
            stride: config.priority.max(1).into(),
            last_due: AtomicU64::new(0),
        }))
    }

    fn may_start(&self, state: &State, place: (u64, u64), needs: &Needs) -> bool {
        needs.iter().all(|(name, &need)| {
            let pool = &state.pools[name];
            let size = self.sizes.get(name).or(pool.needs.iter().max()).copied().unwrap_or(0);
            let mut earlier = state.waiting.range(..place);
            pool.in_use + u64::from(need) <= size.into()
                && !earlier.any(|(_, theirs)| theirs.contains_key(name))
        })
    }
}

impl Claim {
    pub fn acquire(&self) -> Permit<'_> {
        let mut state = self.limiter.state.lock();
        // An instance that was idle has saved up no turns.
        let begins = self.last_due.load(Ordering::Relaxed).max(state.clock);
        let place = (begins + self.stride, state.arrivals);
        self.last_due.store(place.0, Ordering::Relaxed);
        state.arrivals += 1;
        state.waiting.insert(place, Arc::clone(&self.needs));
        while !self.limiter.may_start(&state, place, &self.needs) {
            self.limiter.changed.wait(&mut state);
        }
        state.waiting.remove(&place);
        state.clock = state.clock.max(begins);
        self.for_each_pool(&mut state, |pool, need| pool.in_use += u64::from(need));
        Permit(self)
    }

    fn for_each_pool(&self, state: &mut State, change: impl Fn(&mut Pool, u32)) {
        for (name, &need) in self.needs.iter() {
            state.pools.get_mut(name).into_iter().for_each(|pool| change(pool, need));
        }
        self.limiter.changed.notify_all();
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.0.limiter.state.lock();
        self.0.for_each_pool(&mut state, |pool, need| pool.in_use -= u64::from(need));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = self.limiter.state.lock();
        self.for_each_pool(&mut state, |pool, need| {
            if let Some(index) = pool.needs.iter().position(|&other| other == need) {
                pool.needs.swap_remove(index);
            }
        });
        state.pools.retain(|_, pool| !pool.needs.is_empty());
    }
}

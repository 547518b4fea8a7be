//! The plans of the input shapes that were used last.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use despina_compiler::{FusedGraph, Plan, Program, Target};
use despina_kernels::PerProcess;
use despina_tensor::Result;

pub const CACHED_PLANS: usize = 64;

/// The most recently used first.
type Cache<R> = Vec<Arc<Plan<R>>>;

pub struct Planner<T: Target> {
    pub target: T,
    pub program: Program,
    /// For the work memory and the outputs of one run, in bytes.
    pub memory_limit: usize,
    cache: PerProcess<Mutex<Cache<T::Run>>>,
}

impl<T: Target> Planner<T> {
    pub fn new(graph: &FusedGraph, target: T, memory_limit: usize) -> Self {
        Self {
            program: Program::new(graph, &target),
            target,
            memory_limit,
            cache: PerProcess::new(),
        }
    }

    /// Allocates nothing if the shapes are in the cache.
    pub fn plan<'a>(
        &self,
        shapes: impl Iterator<Item = &'a [usize]> + Clone,
    ) -> Result<Arc<Plan<T::Run>>> {
        let matches = |plan: &Arc<Plan<T::Run>>| {
            self.program.inputs.iter().map(|&slot| &plan.tensors[slot].shape[..]).eq(shapes.clone())
        };
        {
            let mut cache = self.cache();
            if let Some(index) = cache.iter().position(matches) {
                cache[..=index].rotate_right(1);
                return Ok(cache[0].clone());
            }
        }
        // Planned without the lock, so that a new shape holds up no other caller.
        let plan = Arc::new(self.program.plan(
            &self.target,
            &Vec::from_iter(shapes.clone()),
            self.memory_limit,
        )?);
        let mut cache = self.cache();
        cache.retain(|other| !matches(other));
        // A model with gears takes no other shapes, so none of their plans is ever dropped.
        if self.program.contract.gears.is_none() {
            cache.truncate(CACHED_PLANS - 1);
        }
        cache.insert(0, plan.clone());
        Ok(plan)
    }

    fn cache(&self) -> MutexGuard<'_, Cache<T::Run>> {
        self.cache.get(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }
}

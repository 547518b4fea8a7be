//! What a kernel computes with.

use std::fmt;

use crate::threads::Disjoint;
use crate::{Audit, Isa, Team, TileHook};

/// The elements that make a task worth handing to another thread.
pub(crate) const GRAIN: usize = 8192;

#[derive(Clone, Copy)]
pub struct Cpu<'a> {
    pub isa: Isa,
    pub team: &'a Team,
    pub hook: Option<&'a dyn TileHook>,
    pub audit: Option<&'a Audit<'a>>,
}

impl<'a> Cpu<'a> {
    pub fn new(isa: Isa, team: &'a Team) -> Self {
        Self { isa, team, hook: None, audit: None }
    }

    /// Splits `output` into parts of whole units of `unit` elements, and calls `body` in parallel
    /// with the index of each part's first unit, and the part.
    pub fn for_each_part<T: Send>(
        &self,
        output: &mut [T],
        unit: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        self.for_each_costly_part(output, unit, unit, body);
    }

    /// As [`for_each_part`](Self::for_each_part), where a unit reads `cost` elements.
    pub fn for_each_costly_part<T: Send>(
        &self,
        output: &mut [T],
        unit: usize,
        cost: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let len = output.len();
        if len == 0 {
            return;
        }
        let units = (GRAIN / cost.max(1)).max(1);
        let part = units * unit;
        let output = Disjoint::new(output);
        self.team.for_each(len.div_ceil(part), &|task, _| {
            // SAFETY: each task runs once, and no two of these ranges overlap.
            let output = unsafe { output.slice(task * part, part.min(len - task * part)) };
            body(task * units, output);
        });
    }
}

impl fmt::Debug for Cpu<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} x{}", self.isa, self.team.threads())
    }
}

//! The operator that stands for a branch that cannot run.

use std::sync::Arc;

use despina_tensor::{DType, Datum, Result, bail};

use crate::eager::Unplanned;
use crate::{Eager, EagerCall, Fact, Op, Operands};

/// It has no inputs, claims to give `outputs`, and ends the run that reaches it.
pub fn failure(reason: String, outputs: Vec<Fact>) -> Arc<dyn Op> {
    Arc::new(Unplanned(Failure { reason, outputs }))
}

#[derive(Debug)]
struct Failure {
    reason: String,
    outputs: Vec<Fact>,
}

impl Eager for Failure {
    fn infer(&self, _: Operands) -> Result<Vec<Fact>> {
        Ok(self.outputs.clone())
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        self.outputs.iter().map(|fact| fact.dtype).collect()
    }

    fn compute(&self, _: &EagerCall) -> Result<Vec<Datum>> {
        bail!(InvalidInput, "these inputs take a branch that cannot run: {}", self.reason)
    }
}

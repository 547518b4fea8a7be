//! One run's share of a dump.

use std::mem::take;

use despina_kernels::Isa;
use despina_tensor::{Error, Result, StridedView, Tensor, TensorView};

use crate::queue::Ticket;
use crate::statistics::md5;
use crate::{Batch, DumpConfig, DumpContent, DumpMode, DumpRecord, DumpRun, DumpTensor};
use crate::{Queue, Statistics};

/// Statistics go out together at the end of a run, unless a loop makes more records than this.
const MAX_HELD: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Inputs,
    Outputs,
}

/// The dump stays open while it lives. Nothing that goes wrong here fails the run.
pub struct Take<'a> {
    ticket: Ticket<'a>,
    pub(super) config: &'a DumpConfig,
    isa: Isa,
    device: u32,
    stream: u32,
    run: Option<DumpRun>,
    held: Vec<DumpRecord>,
}

impl<'a> Take<'a> {
    /// `None` if the dump has ended.
    pub fn new(
        queue: &'a Queue,
        config: &'a DumpConfig,
        isa: Isa,
        [device, stream]: [u32; 2],
    ) -> Option<Self> {
        let ticket = queue.ticket()?;
        Some(Self { ticket, config, isa, device, stream, run: None, held: Vec::new() })
    }

    pub fn set_run(&mut self, run: DumpRun) {
        self.run = Some(run);
    }

    /// Keeps an error for the end of the dump.
    pub fn report<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.ticket.report(error)).ok()
    }

    pub(super) fn wants(&self, side: Side) -> bool {
        match (self.config.content, self.config.mode) {
            (DumpContent::Failures, _) => false,
            (DumpContent::Overflow, _) | (_, DumpMode::All) => true,
            (_, mode) => (mode == DumpMode::Input) == (side == Side::Inputs),
        }
    }

    /// As much of a tensor as was asked for.
    pub(super) fn capture(&self, name: &str, slot: usize, view: StridedView) -> Result<DumpTensor> {
        if self.config.content != DumpContent::Statistics {
            return Ok(whole(name, slot, view.to_tensor()?));
        }
        let md5 = self.config.md5.then(|| md5(view)).transpose()?;
        let statistics = Some(Statistics { md5, ..Statistics::with(self.isa, view.unordered()) });
        let (name, dtype, shape) = (name.into(), view.dtype(), view.shape().into());
        Ok(DumpTensor { name, slot, dtype, shape, values: None, statistics })
    }

    /// Only floats are looked at.
    pub(super) fn specials(&self, tensor: TensorView) -> Specials {
        let found = tensor.dtype().is_float().then(|| Statistics::with(self.isa, tensor));
        found.map_or(Specials::default(), |found| Specials {
            nan: found.nan > 0,
            infinity: found.non_finite() > found.nan,
        })
    }

    pub(super) fn specials_in<'t>(
        &self,
        tensors: impl IntoIterator<Item = &'t DumpTensor>,
    ) -> Specials {
        let each = tensors.into_iter().flat_map(|tensor| &tensor.values);
        each.map(|values| self.specials(values.view())).fold(Specials::default(), |all, one| {
            Specials { nan: all.nan || one.nan, infinity: all.infinity || one.infinity }
        })
    }

    pub fn submit(&mut self, record: DumpRecord) {
        let (run, timestamp) = (self.run.clone(), self.ticket.timestamp());
        let record =
            DumpRecord { run, device: self.device, stream: self.stream, timestamp, ..record };
        if self.config.content == DumpContent::Statistics && record.failure.is_none() {
            if self.held.len() == MAX_HELD {
                self.ticket.push(Batch { records: take(&mut self.held), is_last: false });
            }
            return self.held.push(record);
        }
        let is_urgent = record.failure.is_some();
        self.ticket.push(Batch { records: vec![record], is_last: false });
        // Programs often exit at once when a run has failed.
        if is_urgent {
            self.ticket.flush();
        }
    }

    /// Runs an operator that is part of no model. `read` copies the tensors of one side.
    pub fn single(
        &mut self,
        (operator, name, task): (&str, String, u64),
        read: &dyn Fn(Side) -> Result<Vec<(String, Tensor)>>,
        run: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut record =
            DumpRecord { operator: operator.into(), name, task, ..DumpRecord::default() };
        let side = |this: &Self, side| {
            let tensors = this.report(read(side)).unwrap_or_default().into_iter().enumerate();
            Vec::from_iter(tensors.map(|(slot, (name, values))| whole(&name, slot, values)))
        };
        // An operator may write over its inputs.
        let early_inputs = self.wants(Side::Inputs).then(|| side(self, Side::Inputs));
        if let Err(error) = run() {
            if self.config.keeps_failures() {
                record.inputs = early_inputs.unwrap_or_else(|| side(self, Side::Inputs));
                self.submit_failure(record, &error);
            }
            return Err(error);
        }
        record.inputs = early_inputs.unwrap_or_default();
        if self.wants(Side::Outputs) {
            record.outputs = side(self, Side::Outputs);
        }
        match self.config.content {
            DumpContent::Failures => return Ok(()),
            DumpContent::Tensors => {}
            DumpContent::Overflow => {
                record.overflow = self.specials_in(&record.outputs).any()
                    && !self.specials_in(&record.inputs).any();
                if !record.overflow {
                    return Ok(());
                }
            }
            DumpContent::Statistics => {
                for tensor in record.inputs.iter_mut().chain(&mut record.outputs) {
                    let values = tensor.values.take().expect("copied above");
                    let captured = self.capture(&tensor.name, tensor.slot, values.view().into());
                    tensor.statistics = self.report(captured).and_then(|own| own.statistics);
                }
            }
        }
        self.submit(record);
        Ok(())
    }

    pub(super) fn submit_failure(&mut self, record: DumpRecord, error: &Error) {
        self.submit(DumpRecord { failure: Some(error.to_string()), ..record });
    }
}

impl Drop for Take<'_> {
    fn drop(&mut self) {
        if !self.held.is_empty() {
            self.ticket.push(Batch { records: take(&mut self.held), is_last: self.run.is_some() });
        }
    }
}

/// What some tensors hold that is not finite.
#[derive(Clone, Copy, Default)]
pub(super) struct Specials {
    pub nan: bool,
    pub infinity: bool,
}

impl Specials {
    pub fn any(self) -> bool {
        self.nan || self.infinity
    }
}

pub(super) fn whole(name: &str, slot: usize, values: Tensor) -> DumpTensor {
    let (name, dtype, shape) = (name.into(), values.dtype(), values.shape().into());
    DumpTensor { name, slot, dtype, shape, values: Some(values), statistics: None }
}

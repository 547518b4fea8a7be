//! An operator's turn on a stream, under a dump.

use std::sync::Arc;

use despina::{Dump, Result, Tensor};
use despina_device::{Job, Region};
use despina_dump::Side;

use super::executor::Role;
use super::run::Planned;
use crate::dump::Dumps;

pub struct Dumped {
    pub call: &'static str,
    pub planned: Arc<Planned>,
    /// That of each tensor.
    pub roles: Vec<Role>,
    pub dumps: Dumps,
    /// The numbers of the device and the stream.
    pub place: [u32; 2],
}

impl Dumped {
    fn copies(&self, side: Side, regions: &[Region]) -> Result<Vec<(String, Tensor)>> {
        let other = if side == Side::Inputs { Role::Output } else { Role::Input };
        let tensors = self.planned.operation.tensors().enumerate();
        let own = tensors.filter(|(index, _)| self.roles[*index] != other);
        own.map(|(index, (name, view))| {
            // SAFETY: the operator is not running, and a program keeps its hands off what it has queued.
            let bytes = self
                .planned
                .region(index, regions)
                .map_or(&[][..], |region| unsafe { region.bytes() });
            Ok((name.into(), view.gather(bytes)?))
        })
        .collect()
    }

    fn run_under(&self, dumps: &[Arc<Dump>], regions: &[Region]) -> Result<()> {
        let [dump, others @ ..] = dumps else { return self.planned.run(regions) };
        let names = (self.call, self.call.trim_start_matches("aclnn"));
        let read = |side| self.copies(side, regions);
        dump.single_operator(names, self.place, &read, || self.run_under(others, regions))
    }
}

impl Job for Dumped {
    fn run(&self, regions: &[Region]) -> Result<()> {
        self.run_under(&self.dumps.0, regions)
    }
}

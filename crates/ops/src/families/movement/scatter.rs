//! Operators that copy a tensor, and change the elements that their indices name.

use despina_kernels::Cpu;
use despina_kernels::movement::{Indices, Merge, OutOfRange, copy, element_positions};
use despina_kernels::movement::{scatter, scatter_mean};
use despina_tensor::{DType, Dim, Result, bail, ensure};

use super::gather::{GatherElements, GatherNd, indices, stray};
use crate::fact::{decided, expect_shape};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

const UPDATES: usize = 2;

/// It writes where a gather with the same indices would read.
#[derive(Debug)]
pub(super) struct Scatter {
    targets: Targets,
    /// `None` for the mean, which no merge of two elements gives.
    merge: Option<Merge>,
}

#[derive(Debug)]
enum Targets {
    Elements(GatherElements),
    Rows(GatherNd),
}

type Locate = Box<dyn Fn(&Cpu, Indices, &mut [usize]) -> Result<(), OutOfRange> + Send + Sync>;

impl Scatter {
    pub fn elements(attributes: &mut Attributes) -> Result<Self> {
        Self::read(Targets::Elements(GatherElements::read(attributes)?), attributes)
    }

    pub fn rows(attributes: &mut Attributes) -> Result<Self> {
        Self::read(Targets::Rows(GatherNd::default()), attributes)
    }

    fn read(targets: Targets, attributes: &mut Attributes) -> Result<Self> {
        let merge = match attributes.text("reduction")?.as_deref() {
            None | Some("none") => Some(Merge::Replace),
            Some("add") => Some(Merge::Add),
            Some("mul") => Some(Merge::Mul),
            Some("max") => Some(Merge::Max),
            Some("min") => Some(Merge::Min),
            Some("mean") => None,
            Some(other) => bail!(Unsupported, "reduction {other:?} is not supported"),
        };
        Ok(Self { targets, merge })
    }

    /// What finds each update's row, the number of updates, and the elements of a row.
    fn geometry(&self, site: &Site) -> (Locate, usize, usize) {
        match &self.targets {
            Targets::Elements(gather) => {
                let (walk, axis) = gather.geometry(site);
                let locate: Locate = Box::new(move |cpu, indices, rows| {
                    element_positions(cpu, &walk, axis, indices, rows)
                });
                (locate, site.inputs[1].count().expect("concrete"), 1)
            }
            Targets::Rows(gather) => {
                let (tuples, count, len) = gather.geometry(site);
                (Box::new(move |_, indices, rows| tuples.rows(indices, rows)), count, len)
            }
        }
    }
}

impl Op for Scatter {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let data = &inputs[0];
        data.expect_same_type(&inputs[UPDATES])?;
        if self.merge != Some(Merge::Replace) {
            data.expect_type(Merge::TYPES)?;
            ensure!(
                self.merge.is_some() || data.dtype != DType::Bool,
                InvalidModel,
                "{data} has no mean"
            );
        }
        let picked = match &self.targets {
            Targets::Elements(gather) => gather.picked(data, &inputs[1]),
            Targets::Rows(gather) => gather.picked(data, &inputs[1]),
        };
        if let Some(shape) = decided(picked)? {
            expect_shape("updates", &inputs[UPDATES], &shape)?;
        }
        Ok(vec![data.like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let ((locate, count, len), merge) = (self.geometry(site), self.merge);
        let (dtype, index_type) = (site.inputs[0].dtype, site.inputs[1].dtype);
        let lists = if merge.is_some() { 1 } else { 2 };
        let scratch = count.saturating_mul(lists * size_of::<usize>());
        Kernel::fallible(move |call| {
            let (rows, order) = elements_mut(&mut call.scratch[..scratch]).split_at_mut(count);
            locate(call.cpu, indices(call.inputs, index_type), rows).map_err(stray)?;
            let (updates, output) = (call.inputs.get(UPDATES), &mut *call.outputs[0]);
            copy(call.cpu, call.inputs.get(0), output);
            match merge {
                Some(merge) => scatter(merge, dtype, (rows, len), updates, output),
                None => scatter_mean(dtype, (rows, len), order, updates, output),
            }
            Ok(())
        })
        .with_scratch_bytes(scratch)
    }

    fn operand(&self, index: usize) -> Operand {
        let moved = index != 1 && self.merge == Some(Merge::Replace);
        if moved { Operand::Moved } else { Operand::Data }
    }
}

/// Writes a stretch into a cache, at a place of its own for each item of the batch.
#[derive(Debug)]
pub(super) struct TensorScatter {
    axis: i64,
    circular: bool,
}

impl TensorScatter {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        let circular = match attributes.text("mode")?.as_deref() {
            None | Some("linear") => false,
            Some("circular") => true,
            Some(other) => bail!(Unsupported, "mode {other:?} is not supported"),
        };
        Ok(Self { axis: attributes.int("axis")?.unwrap_or(-2), circular })
    }
}

impl Op for TensorScatter {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (cache, update) = (&inputs[0], &inputs[1]);
        cache.expect_same_type(update)?;
        let (axis, mut shape) = (cache.axis(self.axis)?, cache.shape.clone());
        ensure!(axis > 0, InvalidModel, "the axis must not be that of the batch");
        shape[axis] = update.shape.get(axis).cloned().unwrap_or(Dim::from(0));
        expect_shape("update", update, &shape)?;
        let fits = shape[axis].known().zip(cache.shape[axis].known()).is_none_or(|(a, b)| a <= b);
        ensure!(fits, InvalidModel, "the update {update} is longer than the cache {cache}");
        if let Some(places) = inputs.get(2) {
            places.expect_type(&[DType::I64])?;
            expect_shape("write indices", places, &shape[..1])?;
        }
        Ok(vec![cache.like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (cache, circular) = (&site.inputs[0], self.circular);
        let (axis, shape) = (cache.axis(self.axis).expect("inferred"), cache.sizes());
        let (room, len) = (shape[axis], site.inputs[1].sizes()[axis]);
        let (heads, width) =
            (shape[1..axis].iter().product::<usize>(), super::bytes_from(cache, axis + 1));
        Kernel::fallible(move |call| {
            let (update, places) = (call.inputs.get::<u8>(1), call.inputs.optional::<i64>(2));
            copy(call.cpu, call.inputs.get(0), call.outputs[0]);
            for (block, output) in call.outputs[0].chunks_exact_mut(room * width).enumerate() {
                let place = places.map_or(0, |places| places[block / heads]);
                ensure!(
                    circular || place as u64 <= (room - len) as u64,
                    InvalidInput,
                    "{len} rows from index {place} do not fit in a cache of {room}"
                );
                let place = place.rem_euclid(room as i64) as usize;
                let update = &update[block * len * width..][..len * width];
                let (ahead, wrapped) = update.split_at(len.min(room - place) * width);
                output[place * width..][..ahead.len()].copy_from_slice(ahead);
                output[..wrapped.len()].copy_from_slice(wrapped);
            }
            Ok(())
        })
    }
}

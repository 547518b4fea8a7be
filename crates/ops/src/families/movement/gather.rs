//! Operators that pick the elements that their indices name.

use despina_kernels::Walk;
use despina_kernels::movement::{self as kernels, Indices, OutOfRange, Tuples};
use despina_tensor::shape::strides;
use despina_tensor::{DType, Dim, Error, Result, bail, ensure, error};

use super::bytes_from;
use crate::fact::{expect_shape, resolve_axis, undecided};
use crate::{Attributes, Fact, Host, Inputs, Kernel, Op, Operand, Operands, Site, elements_mut};

/// The indices are input 1 of every gather and scatter.
pub(super) fn indices<'a>(inputs: Inputs<'a>, dtype: DType) -> Indices<'a> {
    if dtype == DType::I32 { Indices::I32(inputs.get(1)) } else { Indices::I64(inputs.get(1)) }
}

fn expect_indices(fact: &Fact) -> Result<()> {
    let integers = matches!(fact.dtype, DType::I32 | DType::I64);
    ensure!(integers, InvalidModel, "the indices must be int32 or int64, not {}", fact.dtype);
    Ok(())
}

pub(super) fn stray(OutOfRange { index, size }: OutOfRange) -> Error {
    Gather::out_of_range(index, size)
}

#[derive(Debug)]
pub struct Gather {
    pub(super) axis: i64,
}

impl Gather {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self { axis: attributes.int("axis")?.unwrap_or(0) })
    }

    /// How many rows there are to pick from, and the bytes of each.
    pub fn rows(&self, site: &Site) -> (usize, usize) {
        let (data, axis) = (&site.inputs[0], site.inputs[0].axis(self.axis).expect("inferred"));
        (data.sizes()[axis], bytes_from(data, axis + 1))
    }

    /// The size of the axis that is indexed.
    pub fn choices(&self, data: &[usize]) -> usize {
        data[resolve_axis(self.axis, data.len()).expect("inferred")]
    }

    /// Whether each index picks one stretch of data of this rank.
    pub fn is_on_first_axis(&self, rank: usize) -> bool {
        resolve_axis(self.axis, rank) == Some(0)
    }

    pub fn out_of_range(index: i64, size: usize) -> Error {
        error!(InvalidInput, "index {index} is out of range for an axis of size {size}")
    }
}

impl Op for Gather {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (data, indices) = (&inputs[0], &inputs[1]);
        expect_indices(indices)?;
        let axis = data.axis(self.axis)?;
        let shape = [&data.shape[..axis], &indices.shape, &data.shape[axis + 1..]].concat();
        Ok(vec![Fact::new(data.dtype, shape)])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (rows, dtype) = (self.rows(site), site.inputs[1].dtype);
        Kernel::fallible(move |call| {
            let (data, indices) = (call.inputs.get(0), indices(call.inputs, dtype));
            kernels::gather(call.cpu, rows, data, indices, call.outputs[0]).map_err(stray)
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Data }
    }
}

/// Each index replaces one coordinate of its own place.
#[derive(Debug)]
pub(super) struct GatherElements {
    axis: i64,
}

impl GatherElements {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self { axis: attributes.int("axis")?.unwrap_or(0) })
    }

    /// The shape of what the indices name.
    pub fn picked(&self, data: &Fact, indices: &Fact) -> Result<Vec<Dim>> {
        expect_indices(indices)?;
        let indexed = data.axis(self.axis)?;
        let within = |(axis, (own, limit)): (usize, (&Dim, &Dim))| {
            axis == indexed || own.known().zip(limit.known()).is_none_or(|(own, most)| own <= most)
        };
        ensure!(
            indices.rank() == data.rank()
                && indices.shape.iter().zip(&data.shape).enumerate().all(within),
            InvalidModel,
            "the indices {indices} must have the rank of {data}, and be no larger but on axis {indexed}"
        );
        Ok(indices.shape.clone())
    }

    /// The walk through the indices and the data, and the size and stride of the indexed axis.
    pub fn geometry(&self, site: &Site) -> (Walk<2>, (usize, usize)) {
        let (data, shape) = (site.inputs[0].sizes(), site.inputs[1].sizes());
        let (axis, mut others) =
            (site.inputs[0].axis(self.axis).expect("inferred"), strides(&data));
        let stride = std::mem::take(&mut others[axis]);
        (Walk::new(&shape, [&strides(&shape), &others]), (data[axis], stride))
    }
}

impl Op for GatherElements {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(inputs[0].dtype, self.picked(&inputs[0], &inputs[1])?)])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (walk, axis) = self.geometry(site);
        let (size, dtype) = (site.inputs[0].dtype.size(), site.inputs[1].dtype);
        Kernel::fallible(move |call| {
            let (data, indices) = (call.inputs.get(0), indices(call.inputs, dtype));
            kernels::gather_elements(call.cpu, (&walk, axis), size, data, indices, call.outputs[0])
                .map_err(stray)
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Data }
    }
}

/// The last axis of the indices holds coordinates on the axes that follow those of the batch.
#[derive(Debug, Default)]
pub(super) struct GatherNd {
    batch_axes: usize,
}

impl GatherNd {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        let count = attributes.int("batch_dims")?.unwrap_or(0);
        ensure!(count >= 0, InvalidModel, "batch_dims is {count}, and must not be negative");
        Ok(Self { batch_axes: count as usize })
    }

    /// The shape of what the indices name.
    pub fn picked(&self, data: &Fact, indices: &Fact) -> Result<Vec<Dim>> {
        expect_indices(indices)?;
        let batch = self.batch_axes;
        let Some((length, tuples)) = indices.shape.split_last().filter(|_| batch < indices.rank())
        else {
            bail!(InvalidModel, "the indices {indices} must have more than {batch} axes")
        };
        let end = batch + length.size().ok_or_else(|| undecided("last size of the indices"))?;
        let mut shared = data.shape.iter().zip(&tuples[..batch]);
        ensure!(
            end <= data.rank() && !shared.any(|(a, b)| a.conflicts_with(b)),
            InvalidModel,
            "the indices {indices} do not fit {data} with {batch} batch axes"
        );
        Ok([tuples, &data.shape[end..]].concat())
    }

    /// The tuples, their number, and the elements of a row.
    pub fn geometry(&self, site: &Site) -> (Tuples, usize, usize) {
        let (data, indices, batch) =
            (site.inputs[0].sizes(), site.inputs[1].sizes(), self.batch_axes);
        let (&length, tuples) = indices.split_last().expect("inferred");
        let (sizes, row) = data[batch..].split_at(length);
        let per_batch = tuples[batch..].iter().product();
        (Tuples { sizes: sizes.to_vec(), per_batch }, tuples.iter().product(), row.iter().product())
    }
}

impl Op for GatherNd {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(inputs[0].dtype, self.picked(&inputs[0], &inputs[1])?)])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (tuples, count, len) = self.geometry(site);
        let (width, dtype) = (len * site.inputs[0].dtype.size(), site.inputs[1].dtype);
        let scratch = count.saturating_mul(size_of::<usize>());
        Kernel::fallible(move |call| {
            let rows = elements_mut(&mut call.scratch[..scratch]);
            tuples.rows(indices(call.inputs, dtype), rows).map_err(stray)?;
            kernels::gather_rows(call.cpu, width, call.inputs.get(0), rows, call.outputs[0]);
            Ok(())
        })
        .with_scratch_bytes(scratch)
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Data }
    }
}

#[derive(Debug)]
pub(super) struct ReverseSequence {
    time_major: bool,
}

impl ReverseSequence {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        let time = attributes.int("time_axis")?.unwrap_or(0);
        let batch = attributes.int("batch_axis")?.unwrap_or(1);
        ensure!(
            matches!((time, batch), (0, 1) | (1, 0)),
            InvalidModel,
            "time_axis and batch_axis must be 0 and 1 in either order, not {time} and {batch}"
        );
        Ok(Self { time_major: time == 0 })
    }
}

impl Op for ReverseSequence {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        ensure!(input.rank() >= 2, InvalidModel, "{input} must have two axes or more");
        inputs[1].expect_type(&[DType::I64])?;
        expect_shape("lengths", &inputs[1], &input.shape[usize::from(self.time_major)..][..1])?;
        Ok(vec![input.like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (input, time_major) = (&site.inputs[0], self.time_major);
        let (steps, width) = (input.sizes()[usize::from(!time_major)], bytes_from(input, 2));
        Kernel::fallible(move |call| {
            let (input, lengths) = (call.inputs.get(0), call.inputs.get::<i64>(1));
            if let Some(length) = lengths.iter().find(|&&length| length as u64 > steps as u64) {
                bail!(InvalidInput, "length {length} is not among 0 to {steps}");
            }
            let output = &mut *call.outputs[0];
            kernels::reverse_sequences(
                call.cpu,
                (steps, width),
                time_major,
                input,
                lengths,
                output,
            );
            Ok(())
        })
    }
}

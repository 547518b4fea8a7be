//! Cutting a tensor into a sequence, and joining a sequence into a tensor.

use std::ops::Range;

use despina_tensor::{DType, Datum, Result, Tensor, TensorView, ensure, error};

use super::sequence::{
    expect_integers, expect_sequence, expect_tensor, integers, items, rank, sequence_of, tensor_of,
};
use crate::attributes::required;
use crate::fact::resolve_axis;
use crate::{Attributes, Eager, EagerCall, Fact, Operands};

/// The least that an item takes, even an empty one, for the memory limit.
const ITEM_BYTES: usize = size_of::<Datum>() + size_of::<Tensor>();

#[derive(Debug)]
pub struct SplitToSequence {
    axis: i64,
    keep_axis: bool,
}

impl SplitToSequence {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        let axis = attributes.int("axis")?.unwrap_or(0);
        Ok(Self { axis, keep_axis: attributes.flag("keepdims", true)? })
    }
}

impl Eager for SplitToSequence {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (input, split) = (&inputs[0], inputs.get(1));
        expect_tensor(input)?;
        split.map_or(Ok(()), |split| expect_integers("split", split))?;
        if input.ranked {
            input.axis(self.axis)?;
        }
        let dropped = usize::from(!self.keep_axis && split.is_none());
        Ok(vec![sequence_of(input.dtype, rank(input).map(|rank| rank - dropped))])
    }

    fn takes_any_fact(&self) -> bool {
        true
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let (input, split) = (call.tensor(0)?, call.optional(1)?);
        let axis = axis_among(self.axis, input.shape().len())?;
        let (size, rows) = (input.shape()[axis], product(&input.shape()[..axis]));
        let inner = product(&input.shape()[axis + 1..]);
        let mut start = 0;
        let piece = |length: usize| {
            let mut shape = input.shape().to_vec();
            shape[axis] = length;
            if !self.keep_axis && split.is_none() {
                shape.remove(axis);
            }
            let runs = (0..rows).map(|row| {
                let first = (row * size + start) * inner;
                (input, first..first + length * inner)
            });
            let piece = joined(call, input.dtype(), &shape, runs);
            start += length;
            piece.map(Datum::from)
        };
        let pieces = lengths(split, size, call.room)?.into_iter().map(piece);
        Ok(vec![Datum::Sequence(pieces.collect::<Result<_>>()?)])
    }
}

/// The lengths of the pieces of an axis of `size`.
fn lengths(split: Option<TensorView>, size: usize, room: usize) -> Result<Vec<usize>> {
    let values = split.map_or(Ok(vec![1]), integers)?;
    if split.is_none_or(|split| split.shape().is_empty()) {
        ensure!(values[0] > 0, InvalidInput, "the split must be positive, not {}", values[0]);
        let (length, count) = (values[0] as usize, size.div_ceil(values[0] as usize));
        let mut lengths = Vec::new();
        let fits = count <= room / ITEM_BYTES && lengths.try_reserve_exact(count).is_ok();
        ensure!(fits, OutOfMemory, "a sequence of {count} items is over the memory limit");
        lengths.extend((0..size).step_by(length).map(|start| length.min(size - start)));
        return Ok(lengths);
    }
    let total = values.iter().try_fold(0usize, |sum, &x| sum.checked_add(x.try_into().ok()?));
    ensure!(
        total == Some(size) && split.is_some_and(|split| split.shape().len() == 1),
        InvalidInput,
        "the split must be a list of lengths that add up to {size}, not {values:?}"
    );
    Ok(values.iter().map(|&length| length as usize).collect())
}

#[derive(Debug)]
pub struct ConcatFromSequence {
    axis: i64,
    new_axis: bool,
}

impl ConcatFromSequence {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        let axis = required("axis", attributes.int("axis")?)?;
        Ok(Self { axis, new_axis: attributes.flag("new_axis", false)? })
    }
}

impl Eager for ConcatFromSequence {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_sequence(&inputs[0])?;
        let rank = rank(&inputs[0]).map(|rank| rank + usize::from(self.new_axis));
        rank.map(|rank| axis_among(self.axis, rank)).transpose()?;
        Ok(vec![tensor_of(inputs[0].dtype, rank)])
    }

    fn takes_any_fact(&self) -> bool {
        true
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let items = items(call)?.iter().map(Datum::as_tensor).collect::<Result<Vec<_>>>()?;
        let first = items.first().ok_or_else(|| error!(InvalidInput, "the sequence is empty"))?;
        let mut shape = first.shape().to_vec();
        let axis = axis_among(self.axis, shape.len() + usize::from(self.new_axis))?;
        for item in &items {
            let agrees = |at| item.shape()[at] == shape[at] || at == axis && !self.new_axis;
            ensure!(
                item.dtype() == first.dtype()
                    && item.shape().len() == shape.len()
                    && (0..shape.len()).all(agrees),
                InvalidInput,
                "{first:?} and {item:?} cannot be joined along axis {axis}"
            );
        }
        if self.new_axis {
            shape.insert(axis, items.len());
        } else {
            shape[axis] = items.iter().fold(0, |sum, item| item.shape()[axis].saturating_add(sum));
        }
        let widths = Vec::from_iter(items.iter().map(|item| product(&item.shape()[axis..])));
        let runs = (0..product(&shape[..axis])).flat_map(|row| {
            let run = move |(&item, width)| (item, row * width..(row + 1) * width);
            items.iter().zip(widths.iter().copied()).map(run)
        });
        Ok(vec![joined(call, first.dtype(), &shape, runs)?.into()])
    }
}

fn axis_among(axis: i64, rank: usize) -> Result<usize> {
    resolve_axis(axis, rank)
        .ok_or_else(|| error!(InvalidModel, "axis {axis} is out of range for rank {rank}"))
}

fn product(sizes: &[usize]) -> usize {
    sizes.iter().product()
}

/// A tensor of these runs of elements, one after another.
fn joined<'a>(
    call: &EagerCall,
    dtype: DType,
    shape: &[usize],
    runs: impl Iterator<Item = (TensorView<'a>, Range<usize>)>,
) -> Result<Tensor> {
    let mut output = call.zeros(dtype, shape)?;
    if output.bytes().is_empty() {
        return Ok(output);
    }
    if dtype == DType::String {
        let mut strings = Vec::new();
        for (source, run) in runs {
            strings.extend(run.map(|at| source.string(at).to_owned()));
        }
        return Tensor::from_strings(shape, strings);
    }
    let (mut rest, size) = (output.bytes_mut(), dtype.size());
    for (source, run) in runs {
        let target = rest.split_off_mut(..run.len() * size).expect("the runs fill the shape");
        target.copy_from_slice(&source.bytes()[run.start * size..run.end * size]);
    }
    Ok(output)
}

//! A Gather or Slice with constant positions, as fusion moves it towards the inputs.

use despina_kernels::movement::{Indices, gather};
use despina_tensor::{Dim, Result, ensure};

use super::slice::Stretch;
use super::{Gather, Slice, bytes_from};
use crate::{Fact, Host, Kernel, Op, Operand, Operands, Site};

/// Positions on an axis of any size. Negative ones count from the end.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    Listed(Vec<i64>),
    Spaced { bounds: [i64; 2], step: i64 },
}

impl Selection {
    /// The axes of which a Gather or a Slice takes a part, if it does so by constants.
    pub fn made_by(op: &dyn Op, inputs: Operands) -> Option<Vec<(usize, Self)>> {
        let list = |index: usize| -> Option<Vec<i64>> {
            inputs.get(index)?.ints()?.iter().map(Dim::known).collect()
        };
        if let Some(gather) = op.downcast::<Gather>() {
            return Some(vec![(inputs[0].axis(gather.axis).ok()?, Self::Listed(list(1)?))]);
        }
        op.downcast::<Slice>()?;
        let (starts, ends) = (list(1)?, list(2)?);
        let list_or = |index, default| inputs.get(index).map_or(Some(default), |_| list(index));
        let axes = list_or(3, (0..starts.len() as i64).collect())?;
        let steps = list_or(4, vec![1; starts.len()])?;
        let mut selections = Vec::new();
        for (((start, end), axis), step) in starts.into_iter().zip(ends).zip(axes).zip(steps) {
            if (start, end, step) != (0, i64::MAX, 1) {
                let selection = Self::Spaced { bounds: [start, end], step };
                selections.push((inputs[0].axis(axis).ok()?, selection));
            }
        }
        Some(selections)
    }

    /// How many positions it has on an axis of `size`.
    pub fn count(&self, size: &Dim) -> Dim {
        match self {
            Self::Listed(indices) => Dim::of(indices.len()),
            Self::Spaced { bounds, step } => stretch(size, *bounds, *step).len,
        }
    }

    /// It fails as the Gather would.
    pub(crate) fn positions(&self, size: usize) -> Result<Vec<usize>> {
        match self {
            Self::Listed(indices) => {
                let position = |&index: &i64| {
                    let at = if index < 0 { index + size as i64 } else { index };
                    let at = usize::try_from(at).ok().filter(|&at| at < size);
                    at.ok_or_else(|| Gather::out_of_range(index, size))
                };
                indices.iter().map(position).collect()
            }
            Self::Spaced { bounds, step } => {
                let Stretch { start, len, step } = stretch(&Dim::of(size), *bounds, *step);
                let [start, len] = [start, len].map(|dim| dim.known().expect("concrete"));
                Ok((0..len).map(|index| (start + index * step) as usize).collect())
            }
        }
    }
}

fn stretch(size: &Dim, [start, end]: [i64; 2], step: i64) -> Stretch {
    Stretch::new(size, [&start.into(), &end.into()], step)
}

/// Takes rows from an axis, which may have been merged with its neighbours.
///
/// Input 1 has the sizes of the axes merged before the rows, of the rows, and of those merged
/// after. An axis of size 1 broadcasts to them.
#[derive(Debug)]
pub struct PickRows {
    pub axis: usize,
    pub selection: Selection,
}

fn factors(inputs: Operands) -> [Dim; 3] {
    inputs[1].ints().and_then(|sizes| sizes.try_into().ok()).expect("given by fusion")
}

impl Op for PickRows {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (mut output, [before, rows, after]) = (inputs[0].like(), factors(inputs));
        let (own, whole) = (&output.shape[self.axis], &before * &rows * &after);
        ensure!(
            own.known() == Some(1) || !own.conflicts_with(&whole),
            InvalidModel,
            "axis {} of {output} does not broadcast to {whole}",
            self.axis
        );
        output.shape[self.axis] = before * &self.selection.count(&rows) * &after;
        Ok(vec![output])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let [before, rows, after] = factors(site.inputs).map(|dim| dim.size().expect("concrete"));
        let (size, width) =
            (site.inputs[0].sizes()[self.axis], bytes_from(&site.inputs[0], self.axis + 1));
        let indices = self.selection.positions(rows).map(|positions| {
            let picked = (0..before).flat_map(|at| positions.iter().map(move |to| at * rows + to));
            let merged = picked.flat_map(|row| row * after..(row + 1) * after);
            Vec::from_iter(merged.map(|index| if size == 1 { 0 } else { index as i64 }))
        });
        Kernel::fallible(move |call| {
            let indices = Indices::I64(indices.as_ref().map_err(Clone::clone)?);
            gather(call.cpu, (size, width), call.inputs.get(0), indices, call.outputs[0])
                .map_err(super::gather::stray)
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Planned }
    }
}

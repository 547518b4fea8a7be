//! Evenly spaced parts of a tensor.

use despina_kernels::Walk;
use despina_tensor::{Dim, Result, ensure};

use super::transpose::copy;
use crate::fact::{decided, mark_axes};
use crate::{Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site};

#[derive(Debug)]
pub struct Slice;

/// What a slice takes along one axis.
pub(super) struct Stretch {
    pub start: Dim,
    pub len: Dim,
    pub step: i64,
}

impl Slice {
    /// One for each axis: `None` where only a run can tell.
    fn stretches(&self, inputs: Operands) -> Result<Vec<Option<Stretch>>> {
        let data = &inputs[0];
        let (starts, ends) = (decided(inputs.dims(1, "starts"))?, decided(inputs.dims(2, "ends"))?);
        let (axes, steps) = (decided(inputs.ints(3, "axes"))?, decided(inputs.ints(4, "steps"))?);
        let (Some(count), Some(axes)) = (inputs[1].count(), axes) else {
            return Ok(data.shape.iter().map(|_| None).collect());
        };
        let aligned = inputs.present().skip(1).all(|list| list.count().is_none_or(|n| n == count));
        ensure!(aligned, InvalidModel, "the starts, ends, axes and steps differ in length");
        ensure!(count <= data.rank(), InvalidModel, "{data} cannot be sliced on {count} axes");
        let axes = axes.unwrap_or_else(|| (0..count as i64).collect());
        let steps = steps.map(|steps| steps.unwrap_or_else(|| vec![1; count]));
        ensure!(!steps.iter().flatten().any(|&step| step == 0), InvalidModel, "a step is zero");
        mark_axes(&axes, data.rank())?;

        let whole = |size: &Dim| Some(Stretch { start: 0.into(), len: size.clone(), step: 1 });
        let mut stretches = Vec::from_iter(data.shape.iter().map(whole));
        let lists = starts.flatten().zip(ends.flatten()).zip(steps);
        for (index, &axis) in axes.iter().enumerate() {
            let axis = data.axis(axis)?;
            stretches[axis] = lists.as_ref().map(|((starts, ends), steps)| {
                Stretch::new(&data.shape[axis], [&starts[index], &ends[index]], steps[index])
            });
        }
        Ok(stretches)
    }

    pub fn walk(&self, site: &Site) -> Walk<1> {
        let strides = site.input_layouts[0].strides(&site.inputs[0].sizes());
        let (mut start, mut steps) = (0, Vec::new());
        for (stretch, stride) in self.stretches(site.inputs).expect("inferred").iter().zip(strides)
        {
            let Stretch { start: first, len, step } = stretch.as_ref().expect("concrete");
            start += first.size().expect("not empty") * stride;
            // A step that is never taken may be too large to multiply.
            steps.push(if len.size() == Some(1) { 0 } else { stride as isize * *step as isize });
        }
        let steps = site.stored_order(&steps);
        Walk::signed(&site.stored_order(&site.outputs[0].sizes()), |axis| [steps[axis]], [start])
    }
}

impl Stretch {
    pub fn new(size: &Dim, bounds: [&Dim; 2], step: i64) -> Self {
        let zero = Dim::from(0);
        let [start, end] = bounds.map(|bound| {
            // 1 if the bound is negative, and so counts from the end; otherwise 0.
            let from_the_end = (-&bound.larger(&(-1).into())).larger(&zero);
            if bound.is_non_negative() { bound.clone() } else { from_the_end * size + bound }
        });
        // No axis is longer, and exporters' extremes would overflow.
        let step = step.clamp(-(1 << 48), 1 << 48);
        let back = i64::from(step < 0);
        let last = size - back;
        let start = start.larger(&zero).smaller(&last);
        let end = end.larger(&(-back).into()).smaller(&last);
        let span = if step > 0 { end - &start } else { &start - &end };
        let len = (span - 1).floor_div(&step.abs().into()) + 1;
        Self { start, len: len.larger(&zero), step }
    }
}

impl Op for Slice {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let len = |stretch: Option<Stretch>| stretch.map_or_else(Dim::unknown, |known| known.len);
        let shape = self.stretches(inputs)?.into_iter().map(len);
        Ok(vec![Fact::new(inputs[0].dtype, shape.collect())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        copy(site, self.walk(site))
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Planned }
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

//! Operators that pick elements, or join tensors.

use despina_kernels::Walk;
use despina_tensor::shape::strides;
use despina_tensor::{DType, Dim, Element, Error, Result, ensure, error};

use super::transpose::copy;
use crate::attributes::required;
use crate::fact::{expect_shape, mark_axes, resolve_axis};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site};

#[derive(Debug)]
pub struct Concat {
    axis: i64,
}

impl Concat {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self { axis: required("axis", attributes.int("axis")?)? })
    }

    /// The bytes that each input adds to a row of the output.
    pub fn widths(&self, site: &Site) -> Vec<usize> {
        let axis = site.inputs[0].axis(self.axis).expect("inferred");
        let bytes =
            |fact: &Fact| fact.sizes()[axis..].iter().product::<usize>() * fact.dtype.size();
        site.inputs.present().map(bytes).collect()
    }
}

impl Op for Concat {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (axis, mut output) = (inputs[0].axis(self.axis)?, inputs[0].like());
        let mut total = Dim::from(0);
        for input in inputs.present() {
            output.expect_same_type(input)?;
            output.shape[axis] = input.shape.get(axis).cloned().unwrap_or(0.into());
            expect_shape("inputs", input, &output.shape)?;
            total = total + &output.shape[axis];
        }
        output.shape[axis] = total;
        Ok(vec![output])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let widths = self.widths(site);
        let row = widths.iter().sum();
        Kernel::new(move |call| {
            let mut start = 0;
            for (index, &width) in widths.iter().enumerate().filter(|(_, width)| **width > 0) {
                let input = call.inputs.get::<u8>(index);
                call.cpu.for_each_costly_part(call.outputs[0], row, width / 4, |first, output| {
                    for (output, input) in
                        output.chunks_mut(row).zip(input[first * width..].chunks(width))
                    {
                        output[start..][..width].copy_from_slice(input);
                    }
                });
                start += width;
            }
        })
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Moved
    }
}

#[derive(Debug)]
pub struct Gather {
    axis: i64,
}

impl Gather {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self { axis: attributes.int("axis")?.unwrap_or(0) })
    }

    /// How many rows there are to pick from, and the bytes of each.
    pub fn rows(&self, site: &Site) -> (usize, usize) {
        let (data, axis) = (&site.inputs[0], site.inputs[0].axis(self.axis).expect("inferred"));
        let shape = data.sizes();
        (shape[axis], shape[axis + 1..].iter().product::<usize>() * data.dtype.size())
    }

    /// The size of the axis that is indexed.
    pub fn choices(&self, data: &[usize]) -> usize {
        data[resolve_axis(self.axis, data.len()).expect("inferred")]
    }

    pub fn out_of_range(index: i64, size: usize) -> Error {
        error!(InvalidInput, "index {index} is out of range for an axis of size {size}")
    }
}

impl Op for Gather {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (data, indices) = (&inputs[0], &inputs[1]);
        let integers = matches!(indices.dtype, DType::I32 | DType::I64);
        ensure!(
            integers,
            InvalidModel,
            "the indices must be int32 or int64, not {}",
            indices.dtype
        );
        let axis = data.axis(self.axis)?;
        Ok(vec![Fact::new(
            data.dtype,
            [&data.shape[..axis], &indices.shape, &data.shape[axis + 1..]].concat(),
        )])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (size, row) = self.rows(site);
        match site.inputs[1].dtype {
            DType::I32 => gather::<i32>(size, row),
            _ => gather::<i64>(size, row),
        }
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Data }
    }
}

/// Picks among `size` rows of `row` bytes.
fn gather<I: Element + Into<i64>>(size: usize, row: usize) -> Kernel {
    Kernel::fallible(move |call| {
        let (data, indices, limit) =
            (call.inputs.get::<u8>(0), call.inputs.get::<I>(1), size as i64);
        if let Some(index) =
            indices.iter().map(|&index| index.into()).find(|index| !(-limit..limit).contains(index))
        {
            return Err(Gather::out_of_range(index, size));
        }
        call.cpu.for_each_costly_part(call.outputs[0], row, row / 4, |first, output| {
            for (at, output) in (first..).zip(output.chunks_exact_mut(row)) {
                let index = indices[at % indices.len()].into().rem_euclid(limit) as usize;
                output.copy_from_slice(&data[(at / indices.len() * size + index) * row..][..row]);
            }
        });
        Ok(())
    })
}

#[derive(Debug)]
pub struct Slice;

/// What a slice takes along one axis.
struct Stretch {
    start: Dim,
    len: Dim,
    step: i64,
}

impl Slice {
    fn stretches(&self, inputs: Operands) -> Result<Vec<Stretch>> {
        let bounds = |index, name| inputs.dims(index, name).map(Option::unwrap_or_default);
        let (starts, ends) = (bounds(1, "starts")?, bounds(2, "ends")?);
        let count = starts.len();
        let axes = inputs.ints(3, "axes")?.unwrap_or_else(|| (0..count as i64).collect());
        let steps = inputs.ints(4, "steps")?.unwrap_or_else(|| vec![1; count]);
        let aligned = [ends.len(), axes.len(), steps.len()] == [count; 3];
        ensure!(aligned, InvalidModel, "the starts, ends, axes and steps differ in length");
        ensure!(!steps.contains(&0), InvalidModel, "a step is zero");
        let data = &inputs[0];
        mark_axes(&axes, data.rank())?;

        let whole = |size: &Dim| Stretch { start: 0.into(), len: size.clone(), step: 1 };
        let mut stretches = Vec::from_iter(data.shape.iter().map(whole));
        for index in 0..count {
            let axis = data.axis(axes[index])?;
            stretches[axis] =
                Stretch::new(&data.shape[axis], [&starts[index], &ends[index]], steps[index]);
        }
        Ok(stretches)
    }

    pub fn walk(&self, site: &Site) -> Walk<1> {
        let (stretches, strides) =
            (self.stretches(site.inputs).expect("inferred"), strides(&site.inputs[0].sizes()));
        let start = |(stretch, stride): (&Stretch, &usize)| {
            stretch.start.size().expect("not empty") * stride
        };
        let start = stretches.iter().zip(&strides).map(start).sum();
        let stride = |axis: usize| [strides[axis] as isize * stretches[axis].step as isize];
        Walk::signed(&site.outputs[0].sizes(), stride, [start])
    }
}

impl Stretch {
    fn new(size: &Dim, bounds: [&Dim; 2], step: i64) -> Self {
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
        let shape = self.stretches(inputs)?.into_iter().map(|stretch| stretch.len);
        Ok(vec![Fact::new(inputs[0].dtype, shape.collect())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        copy(site, self.walk(site))
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Planned }
    }
}

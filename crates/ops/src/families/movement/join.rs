//! Joining tensors along an axis, and cutting one into pieces.

use std::ops::Range;

use despina_kernels::Walk;
use despina_kernels::movement::Rows;
use despina_tensor::shape::List;
use despina_tensor::{DType, Dim, Result, ensure};

use crate::attributes::required;
use crate::fact::{decided, expect_shape};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Layouts, MAX_OUTPUTS, Op, Operand, Operands, Site};

/// The bytes that `fact` has from `axis` inwards, when it is stored as the site's outputs are.
fn row_bytes(site: &Site, fact: &Fact, axis: i64) -> usize {
    let (axis, shape) = (fact.axis(axis).expect("inferred"), fact.sizes());
    let axes = site.stored_order(&Vec::from_iter(0..shape.len()));
    let inner = axes.into_iter().skip_while(|&outer| outer != axis);
    inner.map(|axis| shape[axis]).product::<usize>() * fact.dtype.size()
}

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
        site.inputs.present().map(|input| row_bytes(site, input, self.axis)).collect()
    }

    /// The copy that first brings an input into the output's layout, if it is in another.
    pub fn relayout(site: &Site, index: usize) -> Option<Walk<1>> {
        (site.input_layouts[index] != site.output_layout).then(|| {
            let shape = site.stored_order(&site.inputs[index].sizes());
            Walk::new(&shape, [&site.broadcast_strides(index)])
        })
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
            for (common, own) in output.shape.iter_mut().zip(&input.shape) {
                if own.known().is_some() {
                    *common = own.clone();
                }
            }
        }
        output.shape[axis] = total;
        Ok(vec![output])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (widths, size) = (self.widths(site), site.inputs[0].dtype.size());
        let output_stride = widths.iter().sum();
        let count = site.outputs[0].bytes().expect("concrete") / output_stride;
        let (mut pieces, mut start, mut scratch) = (Vec::new(), 0, 0);
        for (index, &width) in widths.iter().enumerate().filter(|(_, width)| **width > 0) {
            let relayout = Self::relayout(site, index);
            if relayout.is_some() {
                scratch = scratch.max(count * width);
            }
            let rows = Rows { count, width, input_stride: width, output_stride };
            pieces.push((index, start, rows, relayout));
            start += width;
        }
        Kernel::new(move |call| {
            for (index, start, rows, relayout) in &pieces {
                let mut input = call.inputs.get(*index);
                if let Some(walk) = relayout {
                    let scratch = &mut call.scratch[..input.len()];
                    walk.copy(call.cpu, size, input, scratch);
                    input = scratch;
                }
                rows.copy(call.cpu, input, &mut call.outputs[0][*start..]);
            }
        })
        .with_scratch_bytes(scratch)
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Moved
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

#[derive(Debug)]
pub struct Split {
    axis: i64,
    count: usize,
    /// Whether the last piece may be shorter than the others, when no sizes are given.
    uneven: bool,
    /// Those of the `count` pieces that are this kernel's outputs.
    pieces: Range<usize>,
}

pub(super) fn split(attributes: &mut Attributes) -> Result<Form> {
    let (axis, count) = (attributes.int("axis")?.unwrap_or(0), attributes.outputs.len());
    let asked = attributes.int("num_outputs")?;
    ensure!(count > 0, InvalidModel, "it has no outputs");
    if let Some(asked) = asked {
        ensure!(asked == count as i64, InvalidModel, "num_outputs is {asked}, and it has {count}");
    }
    expanded(move |g, inputs| {
        let uneven = asked.is_some();
        ensure!(!uneven || inputs[1].is_none(), InvalidModel, "it has both sizes and num_outputs");
        let mut outputs = Vec::new();
        for first in (0..count).step_by(MAX_OUTPUTS) {
            let pieces = first..count.min(first + MAX_OUTPUTS);
            outputs.extend(g.apply("Split", Split { axis, count, uneven, pieces }, inputs)?);
        }
        Ok(outputs)
    })
}

impl Split {
    /// Of all the pieces.
    fn sizes(&self, inputs: Operands) -> Result<Vec<Dim>> {
        let (input, count) = (&inputs[0], self.count as i64);
        let whole = &input.shape[input.axis(self.axis)?];
        let sizes = match decided(inputs.dims(1, "sizes"))? {
            None => return Ok(vec![Dim::unknown(); self.count]),
            Some(Some(sizes)) => sizes,
            Some(None) if self.uneven => {
                let mut sizes = vec![whole.ceil_div(count); self.count];
                sizes[self.count - 1] = whole - &(&sizes[0] * (count - 1));
                sizes
            }
            Some(None) => vec![whole.floor_div(&count.into()); self.count],
        };
        let total = sizes.iter().fold(Dim::from(0), |total, size| total + size);
        let negative = sizes.iter().any(|size| size.known().is_some_and(i64::is_negative));
        ensure!(
            sizes.len() == self.count
                && !negative
                && total.is_valid()
                && !total.conflicts_with(whole),
            InvalidModel,
            "axis {} of {input} cannot be split into {count} pieces of the sizes {}",
            self.axis,
            List(&sizes)
        );
        Ok(sizes)
    }
}

impl Op for Split {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let axis = inputs[0].axis(self.axis)?;
        let piece = |size: &Dim| {
            let mut piece = inputs[0].like();
            piece.shape[axis] = size.clone();
            piece
        };
        Ok(self.sizes(inputs)?[self.pieces.clone()].iter().map(piece).collect())
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        vec![inputs[0].expect("mandatory"); self.pieces.len()]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let sizes = self.sizes(site.inputs).expect("inferred");
        let sizes = Vec::from_iter(sizes.iter().map(|size| size.size().expect("concrete")));
        let input_stride = row_bytes(site, &site.inputs[0], self.axis);
        let count = site.inputs[0].bytes().expect("concrete") / input_stride;
        let unit = input_stride / sizes.iter().sum::<usize>();
        let start = sizes[..self.pieces.start].iter().sum::<usize>() * unit;
        let widths = Vec::from_iter(sizes[self.pieces.clone()].iter().map(|size| size * unit));
        Kernel::new(move |call| {
            let mut input = &call.inputs.get(0)[start..];
            for (output, &width) in call.outputs.iter_mut().zip(&widths) {
                Rows { count, width, input_stride, output_stride: width }
                    .copy(call.cpu, input, output);
                input = &input[width..];
            }
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Planned }
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

//! Adding borders to a tensor, and taking them off.

use despina_kernels::movement::{Border, PaddedAxis, pad};
use despina_tensor::{DType, Dim, Result, bail, ensure};

use super::expect_single;
use crate::fact::{decided, mark_axes};
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site};

const CONSTANT: usize = 2;

#[derive(Debug)]
pub struct Pad {
    pub border: Border,
}

impl Pad {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        let border = match attributes.text("mode")?.as_deref() {
            None | Some("constant") => Border::Constant,
            Some("edge") => Border::Edge,
            Some("reflect") => Border::Reflect,
            Some("wrap") => Border::Wrap,
            Some(other) => bail!(Unsupported, "mode {other:?} is not supported"),
        };
        Ok(Self { border })
    }

    /// What each axis gains at its start and its end: `None` where only a run can tell.
    pub fn margins(inputs: Operands) -> Result<Vec<Option<[Dim; 2]>>> {
        let (input, pads) = (&inputs[0], decided(inputs.dims(1, "pads"))?.flatten());
        let Some(axes) = decided(inputs.ints(3, "axes"))? else {
            return Ok(vec![None; input.rank()]);
        };
        let axes = axes.unwrap_or_else(|| (0..input.rank() as i64).collect());
        mark_axes(&axes, input.rank())?;
        let (count, found) = (axes.len(), inputs[1].count());
        if let Some(found) = found.filter(|&found| found != 2 * count) {
            bail!(InvalidModel, "{count} axes need {} pads, not {found}", 2 * count);
        }
        let mut margins = vec![Some([0.into(), 0.into()]); input.rank()];
        for (index, &axis) in axes.iter().enumerate() {
            margins[input.axis(axis)?] =
                pads.as_ref().map(|pads| [pads[index].clone(), pads[count + index].clone()]);
        }
        Ok(margins)
    }

    /// The stored axes, and the first byte of the input that is kept.
    fn geometry(site: &Site) -> (Vec<PaddedAxis>, usize) {
        let input = &site.inputs[0];
        let margins = Self::margins(site.inputs).expect("inferred").into_iter();
        let margins =
            margins.map(|pair| pair.expect("planned").map(|x| x.known().expect("planned")));
        let stored = site.stored_order(&Vec::from_iter(input.sizes().into_iter().zip(margins)));
        let (mut axes, mut start, mut stride) = (Vec::new(), 0, input.dtype.size());
        for &(size, [before, after]) in stored.iter().rev() {
            // Whole inner axes move as one element.
            if !axes.is_empty() || [before, after] != [0, 0] {
                let output = (size as i64 + before + after) as usize;
                let kept = (size as i64).saturating_add(before.min(0)).saturating_add(after.min(0));
                let mut inside = 0..0;
                if kept > 0 {
                    inside = before.max(0) as usize..(before.max(0) + kept) as usize;
                    start += before.min(0).unsigned_abs() as usize * stride;
                }
                axes.insert(0, PaddedAxis { output, inside, stride });
            }
            stride *= size;
        }
        if axes.is_empty() {
            axes.push(PaddedAxis { output: 1, inside: 0..1, stride });
        }
        (axes, start)
    }
}

impl Op for Pad {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        if let Some(constant) = inputs.get(CONSTANT) {
            input.expect_same_type(constant)?;
            expect_single("constant", constant)?;
        }
        let (mut output, mut bare_axis) = (input.like(), None);
        for (axis, margins) in Self::margins(inputs)?.into_iter().enumerate() {
            let Some([before, after]) = margins else {
                output.shape[axis] = Dim::unknown();
                continue;
            };
            let (size, zero) = (&input.shape[axis], Dim::from(0));
            output.shape[axis] = size + &before + &after;
            ensure!(
                output.shape[axis].known().is_none_or(|size| size >= 0),
                InvalidModel,
                "pads of {before} and {after} take more than axis {axis} of {input} has"
            );
            let kept = size + &before.smaller(&zero) + &after.smaller(&zero);
            if kept.known().is_some_and(|kept| kept <= 0) {
                bare_axis = Some(axis);
            }
        }
        if let Some(axis) = bare_axis.filter(|_| output.count() > Some(0)) {
            ensure!(
                self.border == Border::Constant,
                InvalidModel,
                "nothing is left on axis {axis} of {input} to make a border from"
            );
        }
        Ok(vec![output])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let ((axes, start), border) = (Self::geometry(site), self.border);
        let size = site.inputs[0].dtype.size();
        Kernel::new(move |call| {
            let constant = call.inputs.optional(CONSTANT).unwrap_or(&[0; 8][..size]);
            let input = call.inputs.get(0).get(start..).unwrap_or_default();
            pad(call.cpu, &axes, (border, constant), input, call.outputs[0]);
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if matches!(index, 0 | CONSTANT) { Operand::Moved } else { Operand::Planned }
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

pub(super) fn center_crop_pad(attributes: &mut Attributes) -> Result<Form> {
    let axes = attributes.ints("axes")?;
    expanded(move |g, inputs| {
        let [input, target] = [0, 1].map(|index| inputs[index].expect("mandatory"));
        let axes = axes.map(|axes| g.ints(&axes)).transpose()?;
        let mut sizes = g.op("Shape", [input])?;
        if let Some(axes) = axes {
            sizes = g.op("Gather", [sizes, axes])?;
        }
        // The reshape refuses a list of another length, which would broadcast.
        let target = g.op("Reshape", [g.cast(target, DType::I64)?, g.op("Shape", [sizes])?])?;
        let gain = g.op("Sub", [target, sizes])?;
        // Division truncates, so the odd element is gained or lost at the end.
        let before = g.op("Div", [gain, g.ints(&[2])?])?;
        let after = g.op("Sub", [gain, before])?;
        let pads = g.op_with("Concat", [before, after], &[("axis", Attribute::Int(0))])?;
        g.node("Pad", &[Some(input), Some(pads), None, axes], &[], 1)
    })
}

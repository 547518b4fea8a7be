//! Means over axes.

use despina_kernels::{Lanes, Walk, mean};
use despina_tensor::{Result, ensure};

use crate::fact::mark_axes;
use crate::op::stored_order;
use crate::{
    Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site, elements, elements_mut,
};

#[derive(Debug)]
pub enum Mean {
    Reduce {
        keep: bool,
        none_if_empty: bool,
    },
    /// Over every axis after the channels.
    Spatial,
}

impl Mean {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self::Reduce {
            keep: attributes.flag("keepdims", true)?,
            none_if_empty: attributes.flag("noop_with_empty_axes", false)?,
        })
    }

    /// Whether each axis of the input is averaged.
    pub fn reduced(&self, inputs: Operands) -> Result<Vec<bool>> {
        let rank = inputs[0].rank();
        let Self::Reduce { none_if_empty, .. } = self else {
            ensure!(rank >= 2, InvalidModel, "{} has no channels", inputs[0]);
            return Ok((0..rank).map(|axis| axis >= 2).collect());
        };
        match inputs.ints(1, "axes")?.filter(|axes| !axes.is_empty()) {
            Some(axes) => mark_axes(&axes, rank),
            None => Ok(vec![!none_if_empty; rank]),
        }
    }

    /// The averaged axes as one, and the copy that first brings them together if they are scattered.
    pub fn geometry(&self, site: &Site) -> (Lanes, Option<Walk<1>>) {
        let (shape, reduced) =
            (site.inputs[0].sizes(), self.reduced(site.inputs).expect("inferred"));
        let size = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product::<usize>();
        let mut stored = stored_order(site.input_layouts[0], &Vec::from_iter(0..shape.len()));
        stored.retain(|&axis| shape[axis] != 1);
        let (summed, mut kept): (Vec<_>, Vec<_>) = stored.iter().partition(|&&axis| reduced[axis]);

        let first = stored.iter().position(|&axis| reduced[axis]).unwrap_or(stored.len());
        if kept.is_sorted() && stored[first..].starts_with(&summed) {
            let lanes = Lanes { len: size(&summed), stride: size(&kept[first..]) };
            return (lanes, None);
        }
        kept.sort_unstable();
        let (lanes, order) = (Lanes { len: size(&summed), stride: 1 }, [kept, summed].concat());
        let pick = |values: &[usize]| Vec::from_iter(order.iter().map(|&axis| values[axis]));
        let walk = Walk::new(&pick(&shape), [&pick(&site.input_layouts[0].strides(&shape))]);
        (lanes, Some(walk))
    }
}

impl Op for Mean {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Operands(&inputs.0[..1]).expect_f32()?;
        let keep = !matches!(self, Self::Reduce { keep: false, .. });
        let dims = inputs[0].shape.iter().zip(self.reduced(inputs)?);
        let shape =
            dims.filter_map(
                |(dim, reduced)| if reduced { keep.then(|| 1.into()) } else { Some(dim.clone()) },
            );
        Ok(vec![Fact::new(inputs[0].dtype, shape.collect())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (lanes, gather) = self.geometry(site);
        let scratch = gather.as_ref().and(site.inputs[0].count()).unwrap_or(0);
        let kernel = Kernel::new(move |call| {
            let mut input = call.inputs.get(0);
            if let Some(walk) = &gather {
                walk.copy(call.cpu, size_of::<f32>(), input, call.scratch);
                input = call.scratch;
            }
            mean(call.cpu, lanes, elements(input), elements_mut(call.outputs[0]));
        });
        kernel.with_scratch(scratch)
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Planned }
    }

    fn layouts(&self) -> Layouts {
        Layouts::AnyToPlain
    }
}

//! Operators that pick elements by their order: ArgMax, ArgMin and TopK.

use despina_kernels::{Extreme, Lanes, Top};
use despina_tensor::{DType, Dim, Layout, Result, ensure};

use super::single;
use super::widen::{self, WIDE, apply_as};
use crate::fact::decided;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site, elements_mut};

#[derive(Debug)]
pub(super) struct ArgExtreme {
    extreme: Extreme,
    axis: i64,
    keep: bool,
}

impl ArgExtreme {
    pub fn read(attributes: &mut Attributes, largest: bool) -> Result<Form> {
        let op = Self {
            extreme: Extreme { largest, last: attributes.flag("select_last_index", false)? },
            axis: attributes.int("axis")?.unwrap_or(0),
            keep: attributes.flag("keepdims", true)?,
        };
        expanded(move |g, inputs| {
            let x = inputs[0].expect("mandatory");
            let x = g.cast(x, widen::holding(g.dtype(x))?)?;
            g.apply(if largest { "ArgMax" } else { "ArgMin" }, op, &[Some(x)])
        })
    }
}

impl Op for ArgExtreme {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let x = &inputs[0];
        x.expect_type(WIDE)?;
        let (axis, mut shape) = (x.axis(self.axis)?, x.shape.clone());
        shape.splice(axis..=axis, self.keep.then(|| 1.into()));
        let output = Fact::new(DType::I64, shape);
        ensure!(
            x.shape[axis].size() != Some(0) || output.count().is_none_or(|count| count == 0),
            InvalidModel,
            "axis {axis} of {x} is empty, so no element can be picked"
        );
        Ok(vec![output])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (x, extreme, dtype) = (&site.inputs[0], self.extreme, site.inputs[0].dtype);
        let mut lanes = Lanes::along(&x.sizes(), x.axis(self.axis).expect("inferred"));
        if site.input_layouts[0] == Layout::ChannelsLast {
            lanes.stride = 1;
        }
        Kernel::new(move |call| {
            extreme.find(call.cpu, dtype, lanes, call.inputs.get(0), elements_mut(call.outputs[0]));
        })
    }

    fn layouts(&self) -> Layouts {
        if self.axis == 1 { Layouts::AnyToPlain } else { Layouts::Plain }
    }
}

#[derive(Debug)]
pub(super) struct TopK {
    axis: i64,
    largest: bool,
}

impl TopK {
    pub fn read(attributes: &mut Attributes) -> Result<Form> {
        // Without it any order will do, and so will the sorted one.
        attributes.flag("sorted", true)?;
        let axis = attributes.int("axis")?.unwrap_or(-1);
        let op = Self { axis, largest: attributes.flag("largest", true)? };
        expanded(move |g, inputs| {
            let wide = widen::holding(g.dtype(inputs[0].expect("mandatory")))?;
            apply_as(g, wide, ("TopK", op), inputs)
        })
    }
}

impl Op for TopK {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let x = &inputs[0];
        x.expect_type(WIDE)?;
        let (axis, mut shape) = (x.axis(self.axis)?, x.shape.clone());
        let k = match decided(inputs.dims(1, "k"))? {
            Some(k) => single("k", k.expect("mandatory"))?,
            None => Dim::unknown(),
        };
        let most = shape[axis].known().unwrap_or(i64::MAX);
        ensure!(
            k.known().is_none_or(|k| (0..=most).contains(&k)),
            InvalidModel,
            "k is {k}, and axis {axis} of {x} has {} elements",
            shape[axis]
        );
        shape[axis] = k;
        Ok(vec![Fact::new(x.dtype, shape.clone()), Fact::new(DType::I64, shape)])
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        vec![inputs[0].expect("mandatory"), DType::I64]
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let (x, dtype) = (&site.inputs[0], site.inputs[0].dtype);
        let axis = x.axis(self.axis).expect("inferred");
        let (lanes, count) = (Lanes::along(&x.sizes(), axis), site.outputs[0].sizes()[axis]);
        let top = Top { lanes, count, largest: self.largest };
        let kernel = Kernel::new(move |call| {
            let [values, positions] = call.outputs else { unreachable!("two outputs") };
            let outputs = (&mut **values, elements_mut(positions));
            top.run(call.cpu, (dtype, call.inputs.get(0)), call.scratch, outputs);
        });
        kernel.with_scratch_bytes(top.scratch(host.threads))
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Planned }
    }
}

//! The `Reduce` operators and the global pools.

use despina_kernels::{Reducer, Reduction, Walk};
use despina_tensor::shape::strides;
use despina_tensor::{DType, Dim, Result, ensure};

use super::widen::{self, WIDE, apply_as};
use crate::builder::{Builder, Wire};
use crate::fact::{decided, mark_axes, undecided};
use crate::op::stored_order;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site, elements_mut};

#[derive(Debug)]
pub struct Reduce {
    pub reduction: Reduction,
    axes: Axes,
    /// The type that the input had before it was widened.
    declared: DType,
}

#[derive(Clone, Copy, Debug)]
enum Axes {
    /// In input 1.
    Listed { keep: bool, none_if_empty: bool },
    /// Every axis after the channels.
    Spatial,
}

pub(super) fn read(attributes: &mut Attributes, reduction: Reduction) -> Result<Form> {
    let axes = Axes::Listed {
        keep: attributes.flag("keepdims", true)?,
        none_if_empty: attributes.flag("noop_with_empty_axes", false)?,
    };
    let label = match reduction {
        Reduction::Product => "ReduceProd".into(),
        _ => format!("Reduce{reduction:?}"),
    };
    expanded(move |g, inputs| add(g, &label, reduction, axes, inputs))
}

pub(super) fn global_pool(label: &'static str, reduction: Reduction) -> Result<Form> {
    expanded(move |g, inputs| add(g, label, reduction, Axes::Spatial, inputs))
}

pub(super) fn global_lp_pool(attributes: &mut Attributes) -> Result<Form> {
    const LABEL: &str = "GlobalLpPool";
    match attributes.int("p")?.unwrap_or(2) {
        1 => global_pool(LABEL, Reduction::L1),
        2 => global_pool(LABEL, Reduction::L2),
        p => expanded(move |g, inputs| {
            ensure!(p > 0, InvalidModel, "p must be positive, not {p}");
            let x = inputs[0].expect("mandatory");
            let real = widen::real(g.dtype(x))?;
            let power = |x, exponent| g.op("Pow", [x, g.scalar(exponent, real)?]);
            let terms = power(g.op("Abs", [g.cast(x, real)?])?, p as f64)?;
            let sums = add(g, LABEL, Reduction::Sum, Axes::Spatial, &[Some(terms)])?[0];
            Ok(vec![g.cast(power(sums, (p as f64).recip())?, g.dtype(x))?])
        }),
    }
}

fn add(
    g: &Builder,
    label: &str,
    reduction: Reduction,
    axes: Axes,
    inputs: &[Option<Wire>],
) -> Result<Vec<Wire>> {
    let declared = g.dtype(inputs[0].expect("mandatory"));
    let wide = match reduction {
        Reduction::Max | Reduction::Min => widen::holding(declared)?,
        Reduction::L2 | Reduction::LogSum | Reduction::LogSumExp if declared.is_integer() => {
            DType::F64
        }
        _ => widen::for_arithmetic(declared)?,
    };
    apply_as(g, wide, (label, Reduce { reduction, axes, declared }), inputs)
}

impl Reduce {
    /// Whether each axis of the input is reduced.
    pub fn reduced(&self, inputs: Operands) -> Result<Vec<bool>> {
        let rank = inputs[0].rank();
        let Axes::Listed { none_if_empty, .. } = self.axes else {
            ensure!(rank >= 2, InvalidModel, "{} has no channels", inputs[0]);
            return Ok((0..rank).map(|axis| axis >= 2).collect());
        };
        match inputs.get(1).filter(|axes| axes.count() != Some(0)) {
            Some(_) => mark_axes(&inputs.ints(1, "axes")?.expect("present"), rank),
            None => Ok(vec![!none_if_empty; rank]),
        }
    }

    /// The passes, and the copy that orders their results if channels-last input leaves them otherwise.
    pub fn geometry(&self, site: &Site) -> (Reducer, Option<Walk<1>>) {
        let (shape, reduced) =
            (site.inputs[0].sizes(), self.reduced(site.inputs).expect("inferred"));
        let mut order = stored_order(site.input_layouts[0], &Vec::from_iter(0..shape.len()));
        let axes = Vec::from_iter(order.iter().map(|&axis| (shape[axis], reduced[axis])));
        order.retain(|&axis| shape[axis] != 1 && !reduced[axis]);
        let reorder = (!order.is_sorted()).then(|| {
            let strides = strides(&Vec::from_iter(order.iter().map(|&axis| shape[axis])));
            let mut kept = Vec::from_iter(order.into_iter().zip(strides));
            kept.sort_unstable();
            let (sizes, strides): (Vec<_>, Vec<_>) =
                kept.into_iter().map(|(axis, stride)| (shape[axis], stride)).unzip();
            Walk::new(&sizes, [&strides])
        });
        (Reducer::new(self.reduction, &axes), reorder)
    }

    /// The result for no elements. Integers saturate it.
    fn of_nothing(&self) -> f64 {
        use DType::*;
        let values = 2f64.powi(self.declared.bits() as i32);
        let [lowest, highest] = match self.declared {
            Bool => [0.0, 1.0],
            U8 | U16 | U32 | U64 => [0.0, values - 1.0],
            I8 | I16 | I32 | I64 => [-values / 2.0, values / 2.0 - 1.0],
            _ => [f64::NEG_INFINITY, f64::INFINITY],
        };
        match self.reduction {
            Reduction::Sum | Reduction::L1 | Reduction::L2 | Reduction::SumSquare => 0.0,
            Reduction::Mean => f64::NAN,
            Reduction::Product => 1.0,
            Reduction::Max | Reduction::LogSum | Reduction::LogSumExp => lowest,
            Reduction::Min => highest,
        }
    }

    /// The one result of reducing sizes, as exporters do to count elements.
    fn of_sizes(&self, input: &Fact) -> Option<Dim> {
        let combine: fn(&Dim, &Dim) -> Dim = match self.reduction {
            Reduction::Sum => |a, b| a + b,
            Reduction::Product => |a, b| a * b,
            Reduction::Max => Dim::larger,
            Reduction::Min => Dim::smaller,
            _ => return None,
        };
        input
            .tensor()
            .is_none()
            .then(|| input.ints()?.into_iter().reduce(|a, b| combine(&a, &b)))?
    }
}

impl Op for Reduce {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let x = &inputs[0];
        x.expect_type(WIDE)?;
        let keep = !matches!(self.axes, Axes::Listed { keep: false, .. });
        let Some(reduced) = decided(self.reduced(inputs))? else {
            let dropped = if keep { Some(0) } else { inputs[1].count() };
            let rank = dropped.and_then(|dropped| x.rank().checked_sub(dropped));
            return Ok(vec![Fact::of_rank(x.dtype, rank.ok_or_else(|| undecided("axes"))?)]);
        };
        let shape = x.shape.iter().zip(reduced).filter(|(_, reduced)| keep || !reduced);
        let shape = shape.map(|(dim, reduced)| if reduced { 1.into() } else { dim.clone() });
        let output = Fact::new(x.dtype, shape.collect());
        match self.of_sizes(x).filter(|_| output.count() == Some(1)) {
            Some(size) => Ok(vec![output.holding(vec![size])?]),
            None => Ok(vec![output]),
        }
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let dtype = site.inputs[0].dtype;
        if site.inputs[0].count() == Some(0) {
            let value = self.of_nothing();
            return Kernel::new(move |call| match dtype {
                DType::F32 => elements_mut(call.outputs[0]).fill(value as f32),
                DType::F64 => elements_mut(call.outputs[0]).fill(value),
                DType::I64 => elements_mut(call.outputs[0]).fill(value as i64),
                _ => elements_mut(call.outputs[0]).fill(value as u64),
            });
        }
        let (reducer, reorder) = self.geometry(site);
        let partial = reducer.scratch() * dtype.size();
        let unordered = reorder.as_ref().and(site.outputs[0].bytes()).unwrap_or(0);
        let kernel = Kernel::new(move |call| {
            let (input, (partial, rest)) = (call.inputs.get(0), call.scratch.split_at_mut(partial));
            let Some(reorder) = &reorder else {
                return reducer.run(call.cpu, dtype, input, partial, call.outputs[0]);
            };
            reducer.run(call.cpu, dtype, input, partial, &mut rest[..unordered]);
            reorder.copy(call.cpu, dtype.size(), &rest[..unordered], call.outputs[0]);
        });
        kernel.with_scratch_bytes(partial.saturating_add(unordered))
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Planned }
    }

    fn layouts(&self) -> Layouts {
        Layouts::AnyToPlain
    }
}

//! The losses of classifiers.

use std::ops::{Mul, Neg};

use bytemuck::Pod;
use despina_kernels::Lanes;
use despina_tensor::{DType, Result, bail, ensure};

use super::widen;
use crate::fact::expect_shape;
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Call, Fact, Host, Kernel, Op, Operands, Site, elements_mut};

/// From log-probabilities, labels and perhaps the classes' weights, gives each label's weighted
/// loss, and its weight.
#[derive(Clone, Copy, Debug)]
struct LabelLosses {
    ignored: Option<i64>,
}

/// With `of_scores`, the input goes through LogSoftmax first, and that is output 1.
pub(super) fn read(attributes: &mut Attributes, of_scores: bool) -> Result<Form> {
    let op = LabelLosses { ignored: attributes.int("ignore_index")? };
    let reduction = attributes.text("reduction")?.unwrap_or("mean".into());
    expanded(move |g, inputs| {
        let [x, labels] = [0, 1].map(|index| inputs[index].expect("mandatory"));
        let (declared, real) = (g.dtype(x), widen::real(g.dtype(x))?);
        let mut logs = g.cast(x, real)?;
        if of_scores {
            logs = g.op_with("LogSoftmax", [logs], &[("axis", Attribute::Int(1))])?;
        }
        let integers = matches!(g.dtype(labels), DType::I32 | DType::I64);
        ensure!(integers, InvalidModel, "the labels must be integers, not {}", g.dtype(labels));
        let weights = inputs[2].map(|weights| g.cast(weights, real)).transpose()?;
        let inputs = [Some(logs), Some(g.cast(labels, DType::I64)?), weights];
        let each = g.apply("NegativeLogLikelihoodLoss", op, &inputs)?;
        let total = |wire| g.op_with("ReduceSum", [wire], &[("keepdims", Attribute::Int(0))]);
        let loss = match &*reduction {
            "none" => each[0],
            "sum" => total(each[0])?,
            "mean" => g.op("Div", [total(each[0])?, total(each[1])?])?,
            other => bail!(InvalidModel, "reduction is {other:?}, not none, sum or mean"),
        };
        let outputs = [loss].into_iter().chain(of_scores.then_some(logs));
        outputs.map(|wire| g.cast(wire, declared)).collect()
    })
}

impl LabelLosses {
    fn pick<T>(self, classes: Lanes, call: Call) -> Result<()>
    where
        T: Pod + From<f32> + Neg<Output = T> + Mul<Output = T>,
    {
        let (logs, of_class) = (call.inputs.get::<T>(0), call.inputs.optional::<T>(2));
        let [losses, weights] = call.outputs else { unreachable!("two outputs") };
        let (losses, weights) = (elements_mut::<T>(losses), elements_mut::<T>(weights));
        for (at, &label) in call.inputs.get::<i64>(1).iter().enumerate() {
            if Some(label) == self.ignored {
                (losses[at], weights[at]) = (0.0.into(), 0.0.into());
                continue;
            }
            let (class, count) = (label as usize, classes.len);
            ensure!(class < count, InvalidInput, "label {label} is not among {count} classes");
            weights[at] = of_class.map_or(1.0.into(), |weights| weights[class]);
            losses[at] = -logs[classes.start(at) + class * classes.stride] * weights[at];
        }
        Ok(())
    }
}

impl Op for LabelLosses {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (logs, mut shape) = (&inputs[0], inputs[0].shape.clone());
        ensure!(logs.rank() >= 2, InvalidModel, "{logs} has no axis of classes");
        let classes = [shape.remove(1)];
        expect_shape("labels", &inputs[1], &shape)?;
        inputs.get(2).map(|weights| expect_shape("weights", weights, &classes)).transpose()?;
        Ok(vec![Fact::new(logs.dtype, shape); 2])
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        vec![inputs[0].expect("mandatory"); 2]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (op, classes) = (*self, Lanes::along(&site.inputs[0].sizes(), 1));
        match site.inputs[0].dtype {
            DType::F32 => Kernel::fallible(move |call| op.pick::<f32>(classes, call)),
            _ => Kernel::fallible(move |call| op.pick::<f64>(classes, call)),
        }
    }
}

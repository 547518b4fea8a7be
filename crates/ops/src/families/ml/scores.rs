//! The last steps of a model: choosing a label, and transforming the scores.

use despina_kernels::classical::{Decision, Opposite, PostTransform, Transform};
use despina_tensor::{DType, Result, Tensor};

use super::choice;
use crate::builder::{Builder, Wire};
use crate::{Attributes, Fact, Host, Kernel, Op, Operands, Site, elements_mut};

/// In the order of TreeEnsemble's codes.
pub const TRANSFORMS: [(&str, Transform); 5] = [
    ("NONE", Transform::None),
    ("SOFTMAX", Transform::Softmax),
    ("LOGISTIC", Transform::Logistic),
    ("SOFTMAX_ZERO", Transform::SoftmaxZero),
    ("PROBIT", Transform::Probit),
];

pub fn read_transform(attributes: &mut Attributes) -> Result<Transform> {
    choice(attributes, "post_transform", &TRANSFORMS)
}

pub fn transformed(g: &Builder, scores: Wire, transform: Transform) -> Result<Wire> {
    if transform == Transform::None {
        return Ok(scores);
    }
    Ok(g.apply("PostTransform", PostTransform { transform, opposite: None }, &[Some(scores)])?[0])
}

/// The scores of two classes from that of the second. ONNX leaves this open, and exporters rely on
/// what ONNX Runtime does: a logistic takes the score for a logit, and a softmax is left out.
pub fn paired(g: &Builder, score: Wire, transform: Transform, opposite: Opposite) -> Result<Wire> {
    let (transform, opposite) = match transform {
        Transform::Logistic => (transform, Opposite::Negative),
        Transform::Probit => (transform, Opposite::Complement),
        _ => (Transform::None, opposite),
    };
    let op = PostTransform { transform, opposite: Some(opposite) };
    Ok(g.apply("PostTransform", op, &[Some(score)])?[0])
}

/// The label of each row, by an operator that gives the index of a class.
pub fn labelled(g: &Builder, scores: Wire, decision: impl Op, labels: Tensor) -> Result<Wire> {
    let classes = g.apply("Decision", decision, &[Some(scores)])?[0];
    match labels.as_slice::<i64>() {
        Ok(labels) if labels.iter().copied().eq(0..labels.len() as i64) => Ok(classes),
        _ => g.op("Gather", [g.constant(labels)?, classes]),
    }
}

/// The index of a class for each row of a matrix.
pub fn classes_of(scores: &Fact) -> Vec<Fact> {
    vec![Fact::new(DType::I64, scores.shape[..1].to_vec())]
}

impl Op for PostTransform {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let mut output = inputs[0].like();
        if self.opposite.is_some() {
            output.shape[1] = 2.into();
        }
        Ok(vec![output])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (op, output) = (*self, &site.outputs[0]);
        let (double, width) = (output.dtype == DType::F64, output.sizes()[1]);
        Kernel::new(move |call| {
            op.run(call.cpu, double, width, call.inputs.get(0), call.outputs[0])
        })
    }
}

impl Op for Decision {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(classes_of(&inputs[0]))
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (decision, width) = (*self, site.inputs[0].sizes()[1]);
        Kernel::new(move |call| {
            decision.run(call.cpu, width, call.inputs.get(0), elements_mut(call.outputs[0]));
        })
    }
}

//! Linear models, as matrix products.

use despina_kernels::classical::{Decision, Opposite};
use despina_tensor::{DType, Result, Tensor, ensure};

use super::scores::{labelled, paired, read_transform, transformed};
use super::{expect_features, expect_length, first, ints_or_texts, list, samples};
use crate::attributes::required;
use crate::builder::{Builder, Wire};
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes};

pub struct Linear {
    /// A row for each score.
    coefficients: Tensor,
    intercepts: Vec<f32>,
}

impl Linear {
    /// `intercepts` has one value for each of the `scores`, or one for all, or none.
    pub fn new(coefficients: &[f32], intercepts: Vec<f32>, scores: usize) -> Result<Self> {
        let count = coefficients.len();
        ensure!(
            count > 0 && count.is_multiple_of(scores),
            InvalidModel,
            "{count} coefficients cannot be divided among {scores} scores"
        );
        let coefficients = Tensor::from_slice(&[scores, count / scores], coefficients)?;
        Ok(Self { coefficients, intercepts })
    }

    pub fn scores(self, g: &Builder, input: Wire) -> Result<Wire> {
        let input = samples(g, input, DType::F32)?;
        expect_features(&g.fact(input), self.coefficients.shape()[1])?;
        let mut inputs = vec![Some(input), Some(g.constant(self.coefficients)?)];
        if !self.intercepts.is_empty() {
            inputs.push(Some(g.constant(list(&self.intercepts)?)?));
        }
        Ok(g.node("Gemm", &inputs, &[("transB", Attribute::Int(1))], 1)?[0])
    }
}

pub fn classifier(a: &mut Attributes) -> Result<Form> {
    let labels = ints_or_texts(a, "classlabels_ints", "classlabels_strings")?;
    let (transform, classes) = (read_transform(a)?, labels.shape()[0]);
    // It tells how the model was trained, which the transform already reflects.
    a.int("multi_class")?;
    let intercepts = a.floats("intercepts")?.unwrap_or_default();
    let scores = if (classes, intercepts.len()) == (2, 1) { 1 } else { classes };
    let model = read_model(a, intercepts, scores)?;
    expanded(move |g, inputs| {
        let raw = model.scores(g, first(inputs))?;
        let (decision, scores) = if scores < classes {
            let positive = Decision::Above { column: 0, threshold: 0.0 };
            (positive, paired(g, raw, transform, Opposite::Complement)?)
        } else {
            (Decision::Largest, transformed(g, raw, transform)?)
        };
        Ok(vec![labelled(g, raw, decision, labels)?, scores])
    })
}

pub fn regressor(a: &mut Attributes) -> Result<Form> {
    let (transform, targets) = (read_transform(a)?, a.int("targets")?.unwrap_or(1));
    ensure!(targets > 0, InvalidModel, "attribute \"targets\" must be positive, not {targets}");
    let intercepts = a.floats("intercepts")?.unwrap_or_default();
    let model = read_model(a, intercepts, targets as usize)?;
    expanded(move |g, inputs| Ok(vec![transformed(g, model.scores(g, first(inputs))?, transform)?]))
}

fn read_model(a: &mut Attributes, intercepts: Vec<f32>, scores: usize) -> Result<Linear> {
    if !intercepts.is_empty() {
        expect_length("intercepts", intercepts.len(), scores)?;
    }
    Linear::new(&required("coefficients", a.floats("coefficients")?)?, intercepts, scores)
}

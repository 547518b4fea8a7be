//! Ensembles of decision trees.

use std::sync::Arc;

use despina_kernels::classical::{Aggregate, Decision, Forest, Opposite, Transform, Trees};
use despina_tensor::{DType, Dim, Result, ensure, error};

use super::scores::{TRANSFORMS, labelled, paired, read_transform, transformed};
use super::tree_tables::{by_id, by_position};
use super::{choice, expect_length, first, ints_or_texts, samples};
use crate::attributes::required;
use crate::builder::{Builder, Wire};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operands, Site};

pub fn classifier(a: &mut Attributes) -> Result<Form> {
    let labels = ints_or_texts(a, "classlabels_int64s", "classlabels_strings")?;
    let (transform, classes) = (read_transform(a)?, labels.shape()[0]);
    let mut trees = by_id(a, "class", classes, Aggregate::Sum)?;

    // Exporters give two classes one score, which is that of the second whatever its id. As in ONNX
    // Runtime, it is a probability if no weight is negative, and otherwise a margin.
    let column = trees.votes.first().map_or(0, |vote| vote.target);
    let one_score = classes == 2 && trees.votes.iter().all(|vote| vote.target == column);
    let (threshold, opposite) = match trees.votes.iter().all(|vote| vote.weight >= 0.0) {
        true => (0.5, Opposite::Complement),
        false => (0.0, Opposite::Negative),
    };
    let decision =
        if one_score { Decision::Above { column, threshold } } else { Decision::Largest };
    if !trees.base.is_empty() && (classes, trees.base.len()) != (2, 1) {
        expect_length("base_values", trees.base.len(), classes)?;
    }
    if one_score && column == 0 && trees.base.len() < 2 {
        trees.targets = 1;
    }
    expanded(move |g, inputs| {
        let raw =
            g.cast(scores(g, "TreeEnsembleClassifier", &trees, first(inputs))?, DType::F32)?;
        let scores = match trees.targets < classes {
            true => paired(g, raw, transform, opposite)?,
            false => transformed(g, raw, transform)?,
        };
        Ok(vec![labelled(g, raw, decision, labels)?, scores])
    })
}

pub fn regressor(a: &mut Attributes) -> Result<Form> {
    use Aggregate::*;
    let aggregates = [("SUM", Sum), ("AVERAGE", Average), ("MIN", Min), ("MAX", Max)];
    let aggregate = choice(a, "aggregate_function", &aggregates)?;
    let (transform, targets) = (read_transform(a)?, read_targets(a)?);
    let trees = by_id(a, "target", targets, aggregate)?;
    if !trees.base.is_empty() {
        expect_length("base_values", trees.base.len(), targets)?;
    }
    regression("TreeEnsembleRegressor", trees, transform, Some(DType::F32))
}

pub fn ensemble(a: &mut Attributes) -> Result<Form> {
    use Aggregate::*;
    let aggregate = coded(a, "aggregate_function", &[Average, Sum, Min, Max], 1)?;
    let (transform, targets) = (coded(a, "post_transform", &TRANSFORMS, 0)?.1, read_targets(a)?);
    regression("TreeEnsemble", by_position(a, targets, aggregate)?, transform, None)
}

/// The output is of `dtype`, or else of the input's.
fn regression(
    label: &'static str,
    trees: Trees,
    transform: Transform,
    dtype: Option<DType>,
) -> Result<Form> {
    expanded(move |g, inputs| {
        let scores = transformed(g, scores(g, label, &trees, first(inputs))?, transform)?;
        Ok(vec![g.cast(scores, dtype.unwrap_or(g.dtype(first(inputs))))?])
    })
}

fn scores(g: &Builder, label: &str, trees: &Trees, input: Wire) -> Result<Wire> {
    let dtype = if g.dtype(input) == DType::F64 { DType::F64 } else { DType::F32 };
    let op = TreeScores(Arc::new(Forest::new(trees, dtype)?));
    Ok(g.apply(label, op, &[Some(samples(g, input, dtype)?)])?[0])
}

fn read_targets(a: &mut Attributes) -> Result<usize> {
    let targets = required("n_targets", a.int("n_targets")?)?;
    ensure!(targets > 0, InvalidModel, "attribute \"n_targets\" must be positive, not {targets}");
    Ok(targets as usize)
}

fn coded<T: Copy>(a: &mut Attributes, name: &str, options: &[T], default: i64) -> Result<T> {
    let code = a.int(name)?.unwrap_or(default);
    let option = usize::try_from(code).ok().and_then(|code| options.get(code).copied());
    option.ok_or_else(|| error!(InvalidModel, "attribute {name:?} has the unknown code {code}"))
}

#[derive(Debug)]
struct TreeScores(Arc<Forest>);

impl Op for TreeScores {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (input, needed) = (&inputs[0], self.0.columns());
        ensure!(
            input.shape[1].size().is_none_or(|columns| columns >= needed),
            InvalidInput,
            "the trees read {needed} features, and the input is {input}"
        );
        Ok(vec![Fact::new(input.dtype, vec![input.shape[0].clone(), Dim::of(self.0.targets())])])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let (forest, shape) = (self.0.clone(), site.inputs[0].sizes());
        let scratch = forest.scratch(shape[0], host.threads);
        Kernel::new(move |call| {
            forest.run(call.cpu, call.inputs.get(0), shape[1], call.outputs[0], call.scratch);
        })
        .with_scratch_bytes(scratch)
    }
}

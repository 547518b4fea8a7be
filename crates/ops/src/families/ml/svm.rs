//! Support vector machines, in LIBSVM's form. One with no vectors is a linear model.

use std::sync::Arc;

use despina_kernels::classical::{
    Decision, Opposite, PairwiseVote, Similarity, SupportVectors, Term, Transform,
};
use despina_tensor::{DType, Dim, Result, bail, ensure, error};

use super::linear::Linear;
use super::scores::{classes_of, labelled, paired, read_transform, transformed};
use super::{choice, expect_features, expect_length, first, ints_or_texts, samples};
use crate::attributes::required;
use crate::builder::{Builder, Wire};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operands, Site, elements_mut};

/// The attributes that classifiers and regressors share.
struct Machine {
    similarity: Similarity,
    vectors: Vec<f32>,
    coefficients: Vec<f32>,
    constants: Vec<f32>,
}

impl Machine {
    fn read(a: &mut Attributes) -> Result<Self> {
        let [gamma, offset, degree] = match a.floats("kernel_params")?.unwrap_or_default()[..] {
            [] => [0.0; 3],
            [gamma, offset, degree] => [gamma, offset, degree],
            _ => bail!(InvalidModel, "attribute \"kernel_params\" must have 3 values"),
        };
        let similarities = [
            ("LINEAR", Similarity::Polynomial { gamma: 1.0, offset: 0.0, degree: 1.0 }),
            ("POLY", Similarity::Polynomial { gamma, offset, degree }),
            ("RBF", Similarity::Radial { gamma }),
            ("SIGMOID", Similarity::Sigmoid { gamma, offset }),
        ];
        let similarity = choice(a, "kernel_type", &similarities)?;
        let grows = matches!(similarity, Similarity::Radial { gamma } if gamma < 0.0);
        ensure!(!grows, InvalidModel, "the gamma of an RBF kernel is {gamma}, which is negative");
        Ok(Self {
            similarity,
            vectors: a.floats("support_vectors")?.unwrap_or_default(),
            coefficients: required("coefficients", a.floats("coefficients")?)?,
            constants: required("rho", a.floats("rho")?)?,
        })
    }

    fn linear(self, scores: usize) -> Result<Model> {
        if self.constants.len() != 1 {
            expect_length("rho", self.constants.len(), scores)?;
        }
        Linear::new(&self.coefficients, self.constants, scores).map(Model::Linear)
    }

    /// Checks the sizes for `count` vectors with `rows` coefficients each, and gives the features.
    fn features(&self, count: usize, rows: usize, scores: usize) -> Result<usize> {
        expect_length("coefficients", self.coefficients.len(), count.saturating_mul(rows))?;
        expect_length("rho", self.constants.len(), scores)?;
        let values = self.vectors.len();
        ensure!(
            values > 0 && values.is_multiple_of(count),
            InvalidModel,
            "attribute \"support_vectors\" has {values} values, which are not {count} vectors"
        );
        Ok(values / count)
    }

    fn with_terms(self, features: usize, terms: impl Iterator<Item = Vec<Term>>) -> Model {
        let scores = self.constants.into_iter().zip(terms).collect();
        let vectors = (&self.vectors[..], features);
        Model::Vectors(SupportVectors::new(vectors, self.similarity, self.coefficients, scores))
    }

    /// A score for each pair of classes. A vector has a coefficient for each class but its own.
    fn one_against_one(self, per_class: &[usize], vote: PairwiseVote) -> Result<Model> {
        let (classes, mut starts) = (vote.classes, vec![0usize]);
        per_class.iter().for_each(|&own| starts.push(starts[starts.len() - 1].saturating_add(own)));
        let count = starts[classes];
        let features = self.features(count, classes - 1, vote.pairs())?;
        let term = |own: usize, row: usize| Term {
            vectors: starts[own]..starts[own + 1],
            first_coefficient: row * count + starts[own],
        };
        let pairs = (0..classes).flat_map(|low| (low + 1..classes).map(move |high| (low, high)));
        Ok(self.with_terms(
            features,
            pairs.map(|(low, high)| vec![term(low, high - 1), term(high, low)]),
        ))
    }
}

enum Model {
    Linear(Linear),
    Vectors(SupportVectors),
}

impl Model {
    fn scores(self, g: &Builder, label: &str, input: Wire) -> Result<Wire> {
        match self {
            Self::Linear(model) => model.scores(g, input),
            Self::Vectors(vectors) => {
                let input = samples(g, input, DType::F32)?;
                Ok(g.apply(label, VectorScores(Arc::new(vectors)), &[Some(input)])?[0])
            }
        }
    }
}

pub fn classifier(a: &mut Attributes) -> Result<Form> {
    let labels = ints_or_texts(a, "classlabels_ints", "classlabels_strings")?;
    let (transform, machine, classes) = (read_transform(a)?, Machine::read(a)?, labels.shape()[0]);
    let per_class = a.ints("vectors_per_class")?.unwrap_or_default().into_iter();
    let per_class = per_class.map(|count| as_count("vectors_per_class", count));
    let per_class = per_class.collect::<Result<Vec<_>>>()?;
    let slopes = a.floats("prob_a")?.unwrap_or_default();
    let offsets = a.floats("prob_b")?.unwrap_or_default();
    if per_class.iter().all(|&count| count == 0) {
        let model = machine.linear(classes)?;
        return expanded(move |g, inputs| {
            let raw = model.scores(g, "SVMClassifier", first(inputs))?;
            Ok(vec![labelled(g, raw, Decision::Largest, labels)?, transformed(g, raw, transform)?])
        });
    }
    ensure!(classes > 1, InvalidModel, "support vectors need two classes or more");
    expect_length("vectors_per_class", per_class.len(), classes)?;
    let vote = PairwiseVote { classes };
    let model = machine.one_against_one(&per_class, vote)?;
    expect_length("prob_b", offsets.len(), slopes.len())?;
    if !slopes.is_empty() {
        expect_length("prob_a", slopes.len(), vote.pairs())?;
    }
    let platt = Arc::<[_]>::from_iter(slopes.into_iter().zip(offsets).map(<[f32; 2]>::from));
    expanded(move |g, inputs| {
        let raw = model.scores(g, "SVMClassifier", first(inputs))?;
        let scores = if !platt.is_empty() {
            let coupled = g.apply("Probabilities", Coupling { vote, platt }, &[Some(raw)])?;
            transformed(g, coupled[0], transform)?
        } else if classes > 2 {
            transformed(g, raw, transform)?
        } else if transform == Transform::None {
            paired(g, raw, transform, Opposite::Negative)?
        } else {
            paired(g, raw, transform, Opposite::Complement)?
        };
        Ok(vec![labelled(g, raw, vote, labels)?, scores])
    })
}

pub fn regressor(a: &mut Attributes) -> Result<Form> {
    let (transform, machine) = (read_transform(a)?, Machine::read(a)?);
    let one_class = a.flag("one_class", false)?;
    let model = match as_count("n_supports", a.int("n_supports")?.unwrap_or(0))? {
        0 => machine.linear(1)?,
        count => {
            let features = machine.features(count, 1, 1)?;
            let all = Term { vectors: 0..count, first_coefficient: 0 };
            machine.with_terms(features, [vec![all]].into_iter())
        }
    };
    expanded(move |g, inputs| {
        let mut scores = model.scores(g, "SVMRegressor", first(inputs))?;
        if one_class {
            let number = |value| g.scalar(value, DType::F32);
            let inside = g.op("Greater", [scores, number(0.0)?])?;
            scores = g.op("Where", [inside, number(1.0)?, number(-1.0)?])?;
        }
        Ok(vec![transformed(g, scores, transform)?])
    })
}

fn as_count(name: &str, value: i64) -> Result<usize> {
    value.try_into().map_err(|_| error!(InvalidModel, "attribute {name:?} is negative"))
}

#[derive(Debug)]
struct VectorScores(Arc<SupportVectors>);

impl Op for VectorScores {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_features(&inputs[0], self.0.features())?;
        Ok(vec![Fact::new(DType::F32, vec![inputs[0].shape[0].clone(), Dim::of(self.0.scores())])])
    }

    fn prepare(&self, _: &Site, host: Host) -> Kernel {
        let vectors = self.0.clone();
        Kernel::new(move |call| {
            let (output, scratch) = (elements_mut(call.outputs[0]), elements_mut(call.scratch));
            vectors.run(call.cpu, call.inputs.get(0), output, scratch);
        })
        .with_scratch(self.0.scratch(host.threads))
    }
}

impl Op for PairwiseVote {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(classes_of(&inputs[0]))
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        let vote = *self;
        Kernel::new(move |call| {
            vote.winners(call.cpu, call.inputs.get(0), elements_mut(call.outputs[0]))
        })
    }
}

/// The probability of each class, from the scores of the pairs.
#[derive(Clone, Debug)]
struct Coupling {
    vote: PairwiseVote,
    platt: Arc<[[f32; 2]]>,
}

impl Op for Coupling {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(
            DType::F32,
            vec![inputs[0].shape[0].clone(), Dim::of(self.vote.classes)],
        )])
    }

    fn prepare(&self, _: &Site, host: Host) -> Kernel {
        let Self { vote, platt } = self.clone();
        Kernel::new(move |call| {
            let (output, scratch) = (elements_mut(call.outputs[0]), elements_mut(call.scratch));
            vote.probabilities(call.cpu, &platt, call.inputs.get(0), output, scratch);
        })
        .with_scratch(host.threads * vote.scratch())
    }
}

//! The classical models and transformers of `ai.onnx.ml`.

mod encoders;
mod features;
mod linear;
mod maps;
mod scores;
mod svm;
mod tree_tables;
mod trees;

use despina_tensor::{DType, Result, Tensor, ensure, error};

use crate::builder::{Builder, Wire};
use crate::registry::{ANY, ML, Operator, eager};
use crate::{Attribute, Attributes, Fact};
pub(super) use encoders::FindText;

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("ArrayFeatureExtractor", 2..=2, |_| features::extractor()).of(ML),
    Operator::new("Binarizer", 1..=1, features::binarizer).of(ML),
    Operator::new("CastMap", 1..=1, maps::cast_map).of(ML),
    Operator::new("CategoryMapper", 1..=1, encoders::category_mapper).of(ML),
    Operator::new("DictVectorizer", 1..=1, |a| eager(maps::DictVectorizer::read(a)?)).of(ML),
    Operator::new("FeatureVectorizer", 1..=ANY, features::vectorizer).of(ML),
    Operator::new("Imputer", 1..=1, features::imputer).of(ML),
    Operator::new("LabelEncoder", 1..=1, encoders::label_encoder).of(ML),
    Operator::new("LinearClassifier", 1..=1, linear::classifier).of(ML),
    Operator::new("LinearRegressor", 1..=1, linear::regressor).of(ML),
    Operator::new("Normalizer", 1..=1, features::normalizer).of(ML),
    Operator::new("OneHotEncoder", 1..=1, encoders::one_hot).of(ML),
    Operator::new("SVMClassifier", 1..=1, svm::classifier).of(ML),
    Operator::new("SVMRegressor", 1..=1, svm::regressor).of(ML),
    Operator::new("Scaler", 1..=1, features::scaler).of(ML),
    Operator::new("TreeEnsemble", 1..=1, trees::ensemble).of(ML),
    Operator::new("TreeEnsembleClassifier", 1..=1, trees::classifier).of(ML),
    Operator::new("TreeEnsembleRegressor", 1..=1, trees::regressor).of(ML),
    Operator::new("ZipMap", 1..=1, |a| eager(maps::ZipMap::read(a)?)).of(ML),
];

fn first(inputs: &[Option<Wire>]) -> Wire {
    inputs[0].expect("a mandatory input")
}

/// Numbers as `dtype`.
fn numbers(g: &Builder, input: Wire, dtype: DType) -> Result<Wire> {
    let found = g.dtype(input);
    ensure!(found != DType::String, InvalidModel, "the input must hold numbers, not strings");
    g.cast(input, dtype)
}

/// The input as a matrix of `dtype`, with a row for each sample. A list is one sample.
fn samples(g: &Builder, input: Wire, dtype: DType) -> Result<Wire> {
    let (fact, input) = (g.fact(input), numbers(g, input, dtype)?);
    if fact.ranked && fact.rank() == 2 {
        return Ok(input);
    }
    if fact.ranked {
        expect_samples(&fact)?;
    }
    g.op_with("Flatten", [input], &[("axis", Attribute::Int(-1))])
}

pub(super) fn expect_samples(fact: &Fact) -> Result<()> {
    let fits = matches!(fact.rank(), 1 | 2);
    ensure!(fits, InvalidModel, "the input must have one axis or two, and is {fact}");
    Ok(())
}

/// Checks the last axis, as far as it is known.
fn expect_features(fact: &Fact, count: usize) -> Result<()> {
    let fits = fact.shape.last().and_then(|dim| dim.size()).is_none_or(|size| size == count);
    ensure!(fits, InvalidInput, "the model takes {count} features, and the input is {fact}");
    Ok(())
}

pub(super) fn expect_length(name: &str, found: usize, wanted: usize) -> Result<()> {
    ensure!(found == wanted, InvalidModel, "attribute {name:?} has {found} values, not {wanted}");
    Ok(())
}

/// What a text attribute names. The first option is the default.
pub(super) fn choice<T: Copy>(a: &mut Attributes, name: &str, options: &[(&str, T)]) -> Result<T> {
    a.text(name)?.map_or(Ok(options[0].1), |text| named(name, &text, options))
}

pub(super) fn named<T: Copy>(name: &str, text: &str, options: &[(&str, T)]) -> Result<T> {
    options.iter().find(|option| option.0 == text).map(|option| option.1).ok_or_else(|| {
        let names = Vec::from_iter(options.iter().map(|option| option.0)).join(", ");
        error!(InvalidModel, "attribute {name:?} is {text:?}, which is none of {names}")
    })
}

/// The one of two lists that a node has, as a tensor.
fn ints_or_texts(a: &mut Attributes, ints: &str, texts: &str) -> Result<Tensor> {
    let (numbers, words) = (a.ints(ints)?.unwrap_or_default(), a.texts(texts)?.unwrap_or_default());
    ensure!(
        numbers.is_empty() != words.is_empty(),
        InvalidModel,
        "exactly one of the attributes {ints:?} and {texts:?} must have values"
    );
    if words.is_empty() { list(&numbers) } else { text_list(words) }
}

fn list<T: despina_tensor::Element>(values: &[T]) -> Result<Tensor> {
    Tensor::from_slice(&[values.len()], values)
}

fn text_list(texts: Vec<String>) -> Result<Tensor> {
    Tensor::from_strings(&[texts.len()], texts)
}

/// The elements of an attribute's tensor.
fn reals(name: &str, tensor: &Tensor) -> Result<Vec<f64>> {
    fn widen<T: despina_tensor::Element + Into<f64>>(tensor: &Tensor) -> Result<Vec<f64>> {
        Ok(tensor.as_slice::<T>()?.iter().map(|&x| x.into()).collect())
    }
    match tensor.dtype() {
        DType::F16 => widen::<half::f16>(tensor),
        DType::F32 => widen::<f32>(tensor),
        DType::F64 => widen::<f64>(tensor),
        other => Err(error!(InvalidModel, "attribute {name:?} must hold floats, not {other}")),
    }
}

//! Operators on strings.

mod ngrams;
mod pattern;
mod split;
mod strings;

use despina_tensor::{DType, Result, Tensor, ensure};

use crate::registry::{MICROSOFT, Operator, eager};
use crate::{EagerCall, Operands, elements_mut};
use split::{StringSplit, Tokenizer};
use strings::{FullMatch, StringConcat, StringNormalizer};

const PATTERN_LIMITS: &str = r"No `\C` in a pattern";

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("RegexFullMatch", 1..=1, |a| eager(FullMatch::read(a)?)).limits(PATTERN_LIMITS),
    Operator::new("StringConcat", 2..=2, |_| eager(StringConcat)),
    Operator::new("StringNormalizer", 1..=1, |a| eager(StringNormalizer::read(a)?))
        .limits("No Turkic locales"),
    Operator::new("StringSplit", 1..=1, |a| eager(StringSplit::read(a)?)),
    Operator::new("TfIdfVectorizer", 1..=1, ngrams::vectorizer),
    Operator::new("Tokenizer", 1..=1, |a| eager(Tokenizer::read(a)?))
        .of(MICROSOFT)
        .limits(PATTERN_LIMITS),
];

fn expect_strings(inputs: Operands) -> Result<()> {
    inputs.present().try_for_each(|fact| {
        ensure!(fact.dtype == DType::String, InvalidModel, "strings are needed, not {fact}");
        Ok(())
    })
}

/// A tensor of `blank` strings, but for those that are `placed` at an index in row-major order.
pub(super) fn sparse_strings<'a>(
    call: &EagerCall,
    shape: &[usize],
    blank: &str,
    placed: impl Iterator<Item = (usize, &'a str)>,
) -> Result<Tensor> {
    let (mut tensor, mut table) = (call.zeros(DType::String, shape)?, vec![blank.to_owned()]);
    let indices = elements_mut::<u64>(tensor.bytes_mut());
    for (at, text) in placed {
        indices[at] = table.len() as u64;
        table.push(text.into());
    }
    Ok(Tensor::from_parts(DType::String, shape.into(), tensor.into_buffer(), Some(table.into())))
}

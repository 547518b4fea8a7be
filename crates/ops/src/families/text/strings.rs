//! Operators that treat each string by itself.

use std::collections::HashSet;

use despina_tensor::{DType, Datum, Dim, Result, Tensor, TensorView, ensure};

use super::expect_strings;
use super::pattern::Pattern;
use crate::attributes::required;
use crate::fact::broadcast;
use crate::families::ml::choice;
use crate::{Attributes, Eager, EagerCall, Fact, Operands};

#[derive(Debug)]
pub struct StringConcat;

impl Eager for StringConcat {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_strings(inputs)?;
        Ok(vec![Fact::new(DType::String, broadcast(&inputs[0].shape, &inputs[1].shape)?)])
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let inputs = [call.tensor(0)?, call.tensor(1)?];
        let [a, b] = inputs.map(|input| Fact::sized(DType::String, input.shape()));
        let shape = Fact::new(DType::String, broadcast(&a.shape, &b.shape)?).sizes();
        let count = call.zeros(DType::String, &shape)?.bytes().len() / DType::String.size();
        let halves = (0..count).map(|at| inputs.map(|input| broadcast_element(input, &shape, at)));
        let needed = halves.clone().map(|[a, b]| size_of::<String>() + a.len() + b.len());
        let (needed, room) = (needed.fold(0, usize::saturating_add), call.room);
        ensure!(
            needed <= room,
            OutOfMemory,
            "the strings need {needed} bytes, and the memory limit leaves {room}"
        );
        Ok(vec![Tensor::from_strings(&shape, halves.map(|pair| pair.concat()).collect())?.into()])
    }
}

fn broadcast_element<'a>(input: TensorView<'a>, shape: &[usize], mut index: usize) -> &'a str {
    let (mut own, mut stride) = (0, 1);
    for (&own_size, &size) in input.shape().iter().rev().zip(shape.iter().rev()) {
        own += index % size % own_size * stride;
        (index, stride) = (index / size, stride * own_size);
    }
    input.string(own)
}

#[derive(Debug)]
pub struct FullMatch(Pattern);

impl FullMatch {
    pub fn read(a: &mut Attributes) -> Result<Self> {
        Pattern::new(&required("pattern", a.text("pattern")?)?).map(Self)
    }
}

impl Eager for FullMatch {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_strings(inputs)?;
        Ok(vec![Fact::new(DType::Bool, inputs[0].shape.clone())])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::Bool]
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let input = call.tensor(0)?;
        let matches = Vec::from_iter(input.strings()?.map(|x| u8::from(self.0.matches_all_of(x))));
        Ok(vec![Tensor::from_bytes(DType::Bool, input.shape(), &matches)?.into()])
    }
}

#[derive(Clone, Copy, Debug)]
enum Case {
    Same,
    Lower,
    Upper,
}

impl Case {
    /// One character for one, as the C library does it for ONNX Runtime: `ß` has no capital.
    fn of(self, text: &str) -> String {
        match self {
            Self::Same => text.into(),
            Self::Lower if text.is_ascii() => text.to_ascii_lowercase(),
            Self::Lower => text.chars().filter_map(|x| x.to_lowercase().next()).collect(),
            Self::Upper => {
                let upper =
                    |x: char| x.to_uppercase().next().filter(|_| x.to_uppercase().len() == 1);
                text.chars().map(|x| upper(x).unwrap_or(x)).collect()
            }
        }
    }
}

#[derive(Debug)]
pub struct StringNormalizer {
    output_case: Case,
    /// The case in which strings are compared with the stop words.
    compared_case: Case,
    stop_words: HashSet<String>,
}

impl StringNormalizer {
    pub fn read(a: &mut Attributes) -> Result<Self> {
        let cases = [("NONE", Case::Same), ("LOWER", Case::Lower), ("UPPER", Case::Upper)];
        let output_case = choice(a, "case_change_action", &cases)?;
        let compared_case =
            if a.flag("is_case_sensitive", false)? { Case::Same } else { Case::Lower };
        let locale = a.text("locale")?.unwrap_or_default();
        let language = locale.split(['_', '-', '.']).next().unwrap_or_default();
        ensure!(
            !["tr", "az", "crh", "ku", "tt"].contains(&language),
            Unsupported,
            "attribute \"locale\" is {locale:?}, whose dotted and dotless I are not supported"
        );
        let stop_words = a.texts("stopwords")?.unwrap_or_default();
        let stop_words = stop_words.iter().map(|word| compared_case.of(word)).collect();
        Ok(Self { output_case, compared_case, stop_words })
    }

    fn keeps(&self, text: &str) -> bool {
        self.stop_words.is_empty() || !self.stop_words.contains(&self.compared_case.of(text))
    }
}

impl Eager for StringNormalizer {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_strings(inputs)?;
        let (input, mut output) = (&inputs[0], inputs[0].like());
        let fits =
            input.rank() == 1 || input.rank() == 2 && !input.shape[0].conflicts_with(&1.into());
        ensure!(fits, InvalidInput, "the input must have the shape [C] or [1, C], and is {input}");
        if !self.stop_words.is_empty() {
            output.shape[input.rank() - 1] = Dim::unknown();
        }
        Ok(vec![output])
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let input = call.tensor(0)?;
        let kept = input.strings()?.filter(|text| self.keeps(text));
        let mut kept = Vec::from_iter(kept.map(|text| self.output_case.of(text)));
        if kept.is_empty() && !self.stop_words.is_empty() {
            kept.push(String::new());
        }
        let shape = &[1, kept.len()][2 - input.shape().len()..];
        Ok(vec![Tensor::from_strings(shape, kept)?.into()])
    }
}

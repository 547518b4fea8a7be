//! Cutting strings into pieces, which lie along a new last axis.

use despina_tensor::{DType, Datum, Dim, Result, Tensor, bail, ensure};

use super::pattern::Pattern;
use super::{expect_strings, sparse_strings};
use crate::attributes::required;
use crate::{Attributes, Eager, EagerCall, Fact, Operands};

fn pieces_of(input: &Fact) -> Fact {
    Fact::new(DType::String, [&input.shape[..], &[Dim::unknown()]].concat())
}

/// A row for each element of input 0, padded to the longest.
fn padded(call: &EagerCall, rows: &[Vec<&str>], padding: &str) -> Result<Datum> {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let shape = [call.tensor(0)?.shape(), &[width]].concat();
    let placed =
        rows.iter().enumerate().flat_map(|(at, row)| (at * width..).zip(row.iter().copied()));
    Ok(sparse_strings(call, &shape, padding, placed)?.into())
}

#[derive(Debug)]
pub struct StringSplit {
    /// If it is empty, any run of white space.
    delimiter: String,
    most_pieces: usize,
}

impl StringSplit {
    pub fn read(a: &mut Attributes) -> Result<Self> {
        let cuts = a.int("maxsplit")?.and_then(|cuts| usize::try_from(cuts).ok());
        let most_pieces = cuts.map_or(usize::MAX, |cuts| cuts.saturating_add(1));
        Ok(Self { delimiter: a.text("delimiter")?.unwrap_or_default(), most_pieces })
    }

    /// An empty string has none, as in ONNX Runtime.
    fn pieces<'a>(&self, text: &'a str) -> Vec<&'a str> {
        if !self.delimiter.is_empty() && !text.is_empty() {
            return text.splitn(self.most_pieces, &self.delimiter).collect();
        }
        let (mut pieces, mut rest) = (Vec::new(), text.trim());
        while pieces.len() + 1 < self.most_pieces
            && let Some((piece, after)) = rest.split_once(char::is_whitespace)
        {
            pieces.push(piece);
            rest = after.trim_start();
        }
        pieces.extend(Some(rest).filter(|rest| !rest.is_empty()));
        pieces
    }
}

impl Eager for StringSplit {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_strings(inputs)?;
        Ok(vec![pieces_of(&inputs[0]), Fact::new(DType::I64, inputs[0].shape.clone())])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::String, DType::I64]
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let input = call.tensor(0)?;
        let rows = Vec::from_iter(input.strings()?.map(|text| self.pieces(text)));
        let counts = Vec::from_iter(rows.iter().map(|row| row.len() as i64));
        Ok(vec![padded(call, &rows, "")?, Tensor::from_slice(input.shape(), &counts)?.into()])
    }
}

#[derive(Debug)]
pub struct Tokenizer {
    rule: Rule,
    /// In characters. Shorter tokens are dropped.
    shortest: usize,
    /// Whether the characters STX and ETX go around the tokens of each string.
    marked: bool,
    padding: String,
}

#[derive(Debug)]
enum Rule {
    Characters,
    Matches(Pattern),
    /// Each cuts the pieces that the one before it left.
    Separators(Vec<Pattern>),
}

impl Tokenizer {
    pub fn read(a: &mut Attributes) -> Result<Self> {
        let token = a.text("tokenexp")?.filter(|token| !token.is_empty());
        let rule = match (&a.texts("separators")?.unwrap_or_default()[..], token) {
            ([], Some(token)) => Rule::Matches(Pattern::new(&token)?),
            ([], None) | (_, Some(_)) => {
                bail!(
                    InvalidModel,
                    "it must have one of the attributes \"separators\" and \"tokenexp\""
                )
            }
            ([only], _) if only.is_empty() => Rule::Characters,
            (all, _) => {
                Rule::Separators(all.iter().map(|x| Pattern::new(x)).collect::<Result<_>>()?)
            }
        };
        let shortest = required("mincharnum", a.int("mincharnum")?)?;
        ensure!(
            shortest == 1 || shortest > 1 && !matches!(rule, Rule::Characters),
            InvalidModel,
            "attribute \"mincharnum\" cannot be {shortest}"
        );
        let marked = required("mark", a.int("mark")?)? != 0;
        let padding = required("pad_value", a.text("pad_value")?)?;
        Ok(Self { rule, shortest: shortest as usize, marked, padding })
    }

    fn is_long_enough(&self, token: &str) -> bool {
        token.chars().nth(self.shortest - 1).is_some()
    }

    fn tokens<'a>(&self, text: &'a str) -> Vec<&'a str> {
        match &self.rule {
            Rule::Characters => text.split_inclusive(|_| true).collect(),
            Rule::Matches(pattern) => {
                let (mut tokens, mut from) = (Vec::new(), Some(0));
                while let Some(found) = from.and_then(|from| pattern.find(text, from)) {
                    let token = Some(&text[found.clone()]).filter(|x| self.is_long_enough(x));
                    from = token.map(|_| found.end).or_else(|| after_character(text, found.start));
                    tokens.extend(token);
                }
                tokens
            }
            Rule::Separators(separators) => {
                separators.iter().fold(vec![text], |pieces, separator| {
                    let pieces = pieces.into_iter().flat_map(|piece| separated(piece, separator));
                    pieces.filter(|piece| self.is_long_enough(piece)).collect()
                })
            }
        }
    }
}

/// A separator that matches no characters swallows the next one.
fn separated<'a>(text: &'a str, separator: &Pattern) -> Vec<&'a str> {
    let (mut pieces, mut next) = (Vec::new(), Some(0));
    while let Some(from) = next {
        let found = separator.find(text, from).unwrap_or(text.len()..text.len());
        pieces.push(&text[from..found.start]);
        next = if found.is_empty() { after_character(text, found.start) } else { Some(found.end) };
    }
    pieces
}

fn after_character(text: &str, at: usize) -> Option<usize> {
    Some(at + text[at..].chars().next()?.len_utf8())
}

impl Eager for Tokenizer {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_strings(inputs)?;
        let input = &inputs[0];
        let fits = matches!(input.rank(), 1 | 2);
        ensure!(fits, InvalidModel, "the input must have one axis or two, and is {input}");
        Ok(vec![pieces_of(input)])
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let mut rows = Vec::from_iter(call.tensor(0)?.strings()?.map(|text| self.tokens(text)));
        if self.marked && rows.iter().any(|row| !row.is_empty()) {
            rows.iter_mut().for_each(|row| *row = [&["\u{2}"], &row[..], &["\u{3}"]].concat());
        }
        Ok(vec![padded(call, &rows, &self.padding)?])
    }
}

//! Operators that take or give maps.

use std::collections::HashMap;
use std::sync::Arc;

use despina_tensor::{Container, DType, Datum, DatumView, Dim, Result, Tensor, bail, ensure};

use super::{choice, expect_features, expect_samples, ints_or_texts};
use crate::eager::Unplanned;
use crate::families::text::sparse_strings;
use crate::registry::{Form, expanded};
use crate::{Attributes, Eager, EagerCall, Fact, Operands};

/// A map from labels to scores for each row. All share one tensor of keys.
#[derive(Debug)]
pub struct ZipMap(Arc<Tensor>);

impl ZipMap {
    pub fn read(a: &mut Attributes) -> Result<Self> {
        Ok(Self(ints_or_texts(a, "classlabels_int64s", "classlabels_strings")?.into()))
    }
}

impl Eager for ZipMap {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        ensure!(
            input.container == Container::Tensor,
            InvalidModel,
            "a tensor is needed, not {input}"
        );
        inputs.expect_f32()?;
        if input.ranked {
            expect_samples(input)?;
            expect_features(input, self.0.shape()[0])?;
        }
        Ok(vec![Fact::unranked(DType::F32).within(Container::MapSequence(self.0.dtype()))])
    }

    fn takes_any_fact(&self) -> bool {
        true
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let rows = call.tensor(0)?.as_slice::<f32>()?.chunks(self.0.shape()[0]);
        let map = |row: &[f32]| {
            let values = Tensor::from_slice(self.0.shape(), row)?.into();
            Ok(Datum::Map { keys: self.0.clone(), values })
        };
        Ok(vec![Datum::Sequence(rows.map(map).collect::<Result<_>>()?)])
    }
}

/// A row with the value of each word of a vocabulary, or zero.
#[derive(Debug)]
pub struct DictVectorizer {
    vocabulary: Tensor,
}

impl DictVectorizer {
    pub fn read(a: &mut Attributes) -> Result<Self> {
        Ok(Self { vocabulary: ints_or_texts(a, "int64_vocabulary", "string_vocabulary")? })
    }
}

impl Eager for DictVectorizer {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_map(&inputs[0], self.vocabulary.dtype())?;
        Ok(vec![Fact::sized(inputs[0].dtype, &[1, self.vocabulary.shape()[0]])])
    }

    fn takes_any_fact(&self) -> bool {
        true
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let (keys, values) = entries(call)?;
        let sources = match self.vocabulary.dtype() {
            DType::String => find(self.vocabulary.strings()?, keys.strings()?),
            _ => find(self.vocabulary.as_slice::<i64>()?.iter(), keys.as_slice::<i64>()?.iter()),
        };
        row(call, values, (self.vocabulary.shape()[0], ""), sources.into_iter())
    }
}

/// The place of each of `wanted` that is among `keys`, with its place there.
fn find<K: Eq + std::hash::Hash>(
    wanted: impl Iterator<Item = K>,
    keys: impl Iterator<Item = K>,
) -> Vec<(usize, usize)> {
    let places = HashMap::<K, usize>::from_iter(keys.zip(0..));
    wanted.enumerate().filter_map(|(at, key)| Some((at, *places.get(&key)?))).collect()
}

pub fn cast_map(a: &mut Attributes) -> Result<Form> {
    let types = [("TO_FLOAT", DType::F32), ("TO_STRING", DType::String), ("TO_INT64", DType::I64)];
    let to = choice(a, "cast_to", &types)?;
    let sparse = choice(a, "map_form", &[("DENSE", false), ("SPARSE", true)])?;
    let width = a.int("max_map")?.unwrap_or(1);
    ensure!(
        width > 0 || !sparse,
        InvalidModel,
        "attribute \"max_map\" must be positive, not {width}"
    );
    let op = Unplanned(MapValues { width: sparse.then_some(width as usize) });
    expanded(move |g, inputs| Ok(vec![g.cast(g.apply("CastMap", op, inputs)?[0], to)?]))
}

/// A row of a map's values, in the order of their keys.
#[derive(Debug)]
struct MapValues {
    /// If there is one, each key is the position of its value, and the gaps are zero.
    width: Option<usize>,
}

impl Eager for MapValues {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_map(&inputs[0], DType::I64)?;
        let width = self.width.map_or_else(Dim::unknown, Dim::of);
        Ok(vec![Fact::new(inputs[0].dtype, vec![1.into(), width])])
    }

    fn takes_any_fact(&self) -> bool {
        true
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let (keys, values) = entries(call)?;
        let keys = keys.as_slice::<i64>()?;
        let Some(width) = self.width else {
            let mut order = Vec::from_iter(0..keys.len());
            order.sort_by_key(|&at| keys[at]);
            return row(call, values, (keys.len(), "0"), order.into_iter().enumerate());
        };
        if let Some(key) = keys.iter().find(|&&key| key < 0) {
            bail!(InvalidInput, "the key {key} is negative, and so is no position");
        }
        let sources = keys.iter().map(|&key| key as usize).zip(0..);
        row(call, values, (width, "0"), sources.filter(|&(place, _)| place < width))
    }
}

fn expect_map(fact: &Fact, keys: DType) -> Result<()> {
    let fits = fact.container == Container::Map(keys);
    ensure!(fits, InvalidModel, "a map with {keys} keys is needed, not {fact}");
    Ok(())
}

/// The keys and the values of input 0.
fn entries<'a>(call: &EagerCall<'a>) -> Result<(&'a Tensor, &'a Tensor)> {
    match call.input(0) {
        Some(DatumView::Datum(Datum::Map { keys, values })) if keys.shape() == values.shape() => {
            Ok((keys, values))
        }
        _ => bail!(InvalidInput, "a map is needed, with one value for each key"),
    }
}

/// A row of `width` zeros or `blank` strings, with some places taken from places of `values`.
fn row(
    call: &EagerCall,
    values: &Tensor,
    (width, blank): (usize, &str),
    sources: impl Iterator<Item = (usize, usize)>,
) -> Result<Vec<Datum>> {
    if values.dtype() == DType::String {
        let placed = sources.map(|(to, from)| (to, values.view().string(from)));
        return Ok(vec![sparse_strings(call, &[1, width], blank, placed)?.into()]);
    }
    let (mut output, size) = (call.zeros(values.dtype(), &[1, width])?, values.dtype().size());
    for (to, from) in sources {
        output.bytes_mut()[to * size..][..size]
            .copy_from_slice(&values.bytes()[from * size..][..size]);
    }
    Ok(vec![output.into()])
}

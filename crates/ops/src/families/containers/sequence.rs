//! Operators on the items of a sequence. They share the tensors, and copy none that a run owns.

use despina_tensor::{Container, DType, Datum, DatumView, Result, Tensor, TensorView};
use despina_tensor::{bail, ensure, error};

use crate::{Attributes, Eager, EagerCall, Fact, Operands};

#[derive(Debug)]
pub enum Sequence {
    Empty(DType),
    Construct,
    At,
    Insert,
    Erase,
    Length,
}

impl Sequence {
    pub fn empty(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self::Empty(attributes.dtype("dtype")?.unwrap_or(DType::F32)))
    }
}

impl Eager for Sequence {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let position = |index| inputs.get(index).map_or(Ok(()), |f| expect_integers("position", f));
        let output = match self {
            Self::Empty(dtype) => sequence_of(*dtype, None),
            Self::Construct => {
                inputs.present().try_for_each(expect_tensor)?;
                holding_all(inputs.present())?
            }
            Self::At => {
                expect_sequence(&inputs[0])?;
                position(1)?;
                tensor_of(inputs[0].dtype, rank(&inputs[0]))
            }
            Self::Insert => {
                expect_sequence(&inputs[0])?;
                expect_tensor(&inputs[1])?;
                position(2)?;
                holding_all(inputs.present().take(2))?
            }
            Self::Erase => {
                expect_sequence(&inputs[0])?;
                position(1)?;
                sequence_of(inputs[0].dtype, rank(&inputs[0]))
            }
            Self::Length => {
                if !matches!(inputs[0].container, Container::MapSequence(_)) {
                    expect_sequence(&inputs[0])?;
                }
                Fact::sized(DType::I64, &[])
            }
        };
        Ok(vec![output])
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        match self {
            Self::Empty(dtype) => vec![*dtype],
            Self::Length => vec![DType::I64],
            _ => Vec::from_iter(inputs[0]),
        }
    }

    fn takes_any_fact(&self) -> bool {
        true
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let output = match self {
            Self::Empty(_) => Datum::Sequence(Vec::new()),
            Self::Construct => {
                let items = call.inputs.iter().flatten().map(|input| input.to_datum());
                Datum::Sequence(items.collect::<Result<_>>()?)
            }
            Self::At => {
                let items = items(call)?;
                items[place(position(call.tensor(1)?)?, items.len(), items.len())?].clone()
            }
            Self::Insert => {
                let items = items(call)?;
                let at = call.optional(2)?.map_or(Ok(items.len() as i64), position)?;
                let (before, after) = items.split_at(place(at, items.len(), items.len() + 1)?);
                let new = call.input(1).expect("a mandatory input").to_datum()?;
                Datum::Sequence([before, &[new], after].concat())
            }
            Self::Erase => {
                let mut items = items(call)?.to_vec();
                let at = call.optional(1)?.map_or(Ok(-1), position)?;
                items.remove(place(at, items.len(), items.len())?);
                Datum::Sequence(items)
            }
            Self::Length => Tensor::from_slice(&[], &[items(call)?.len() as i64])?.into(),
        };
        Ok(vec![output])
    }
}

pub(super) fn rank(fact: &Fact) -> Option<usize> {
    fact.ranked.then(|| fact.rank())
}

pub(super) fn tensor_of(dtype: DType, rank: Option<usize>) -> Fact {
    rank.map_or_else(|| Fact::unranked(dtype), |rank| Fact::of_rank(dtype, rank))
}

pub(super) fn sequence_of(dtype: DType, rank: Option<usize>) -> Fact {
    tensor_of(dtype, rank).within(Container::Sequence)
}

/// A sequence of these tensors, and of the items of these sequences.
fn holding_all<'a>(mut parts: impl Iterator<Item = &'a Fact>) -> Result<Fact> {
    let first = parts.next().expect("a mandatory input");
    let mut common = rank(first);
    for part in parts {
        first.expect_same_type(part)?;
        common = common.filter(|_| common == rank(part));
    }
    Ok(sequence_of(first.dtype, common))
}

pub(super) fn expect_sequence(fact: &Fact) -> Result<()> {
    let found = fact.container == Container::Sequence;
    ensure!(found, InvalidModel, "a sequence of tensors is needed, not {fact}");
    Ok(())
}

pub(super) fn expect_tensor(fact: &Fact) -> Result<()> {
    ensure!(fact.container == Container::Tensor, InvalidModel, "a tensor is needed, not {fact}");
    Ok(())
}

pub(super) fn expect_integers(role: &str, fact: &Fact) -> Result<()> {
    let fits = fact.container == Container::Tensor && matches!(fact.dtype, DType::I32 | DType::I64);
    ensure!(fits, InvalidModel, "the {role} must be int32 or int64, not {fact}");
    Ok(())
}

/// The items of input 0.
pub(super) fn items<'a>(call: &EagerCall<'a>) -> Result<&'a [Datum]> {
    match call.input(0).expect("a mandatory input") {
        DatumView::Datum(datum) => datum.as_sequence(),
        DatumView::Tensor(tensor) => bail!(InvalidInput, "a sequence is needed, not {tensor:?}"),
    }
}

pub(super) fn integers(tensor: TensorView) -> Result<Vec<i64>> {
    Ok(match tensor.dtype() {
        DType::I32 => tensor.as_slice::<i32>()?.iter().map(|&x| x.into()).collect(),
        _ => tensor.as_slice()?.to_vec(),
    })
}

fn position(tensor: TensorView) -> Result<i64> {
    match integers(tensor)?[..] {
        [position] => Ok(position),
        _ => bail!(InvalidInput, "the position must be one number, not {tensor:?}"),
    }
}

/// One of `places`, for a position that may count from the end of `len` items.
fn place(position: i64, len: usize, places: usize) -> Result<usize> {
    let index = if position < 0 { position + len as i64 } else { position };
    usize::try_from(index).ok().filter(|&index| index < places).ok_or_else(|| {
        error!(InvalidInput, "position {position} is out of range for a sequence of {len} items")
    })
}

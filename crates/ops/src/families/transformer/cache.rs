//! The key-value cache of GroupQueryAttention, in which each sequence has a length of its own.

use despina_tensor::{DType, Dim, Result, bail, ensure};

use crate::fact::{decided, expect_shape};
use crate::{Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

const TOTAL: usize = 1;

fn total(inputs: Operands) -> Result<Dim> {
    match decided(inputs.dims(TOTAL, "total_sequence_length"))?.flatten().as_deref() {
        None => Ok(Dim::unknown()),
        Some([total]) if total.known().is_none_or(|total| total >= 0) => Ok(total.clone()),
        Some(_) => bail!(InvalidModel, "total_sequence_length must be one size"),
    }
}

/// For each sequence its cached tokens and its length, and for each token its position.
///
/// It takes the queries, `total_sequence_length`, `seqlens_k`, `query_seqlens` and `position_ids`.
#[derive(Debug)]
pub(super) struct Positions;

impl Positions {
    const LAST: usize = 2;
    const NEW: usize = 3;
    const GIVEN: usize = 4;
}

impl Op for Positions {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let tokens = &inputs[0].shape[..2];
        for (index, role) in [(Self::LAST, "seqlens_k"), (Self::NEW, "query_seqlens")] {
            let Some(fact) = inputs.get(index) else { continue };
            fact.expect_type(&[DType::I32])?;
            let fits = !Dim::product(&fact.shape).conflicts_with(&tokens[0]);
            ensure!(fits, InvalidModel, "{role} is {fact}, for a batch of {}", tokens[0]);
        }
        if let Some(given) = inputs.get(Self::GIVEN) {
            given.expect_type(&[DType::I64])?;
            expect_shape("position_ids", given, tokens)?;
        }
        total(inputs)?;
        Ok([1, 1, 2].map(|rank| Fact::new(DType::I64, tokens[..rank].to_vec())).into())
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64; 3]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let tokens = site.inputs[0].sizes()[1];
        let total = total(site.inputs).ok().and_then(|total| total.known()).expect("concrete");
        Kernel::fallible(move |call| {
            let [offsets, lengths, positions] = call.outputs else { unreachable!("three outputs") };
            let [offsets, lengths, positions] =
                [offsets, lengths, positions].map(|bytes| elements_mut::<i64>(bytes));
            let (counts, given) =
                (call.inputs.optional::<i32>(Self::NEW), call.inputs.optional::<i64>(Self::GIVEN));
            for (index, &last) in call.inputs.get::<i32>(Self::LAST).iter().enumerate() {
                let length = i64::from(last) + 1;
                let most = length.min(tokens as i64);
                let new = counts.map_or(most, |counts| counts[index].into());
                ensure!(
                    length <= total && (0..=most).contains(&new),
                    InvalidInput,
                    "a sequence of {length} tokens, {new} of them new, does not fit the total of {total}"
                );
                (offsets[index], lengths[index]) = (length - new, length);
                let first_prompt = counts.is_none() && total == tokens as i64;
                for (token, at) in (0..).zip(index * tokens..(index + 1) * tokens) {
                    positions[at] = match given {
                        // ONNX Runtime reads nothing else of a first prompt's.
                        Some(given) if first_prompt => given[0].saturating_add(token),
                        Some(given) => given[at],
                        None => length - new + token,
                    };
                }
            }
            Ok(())
        })
    }

    fn operand(&self, index: usize) -> Operand {
        match index {
            0 => Operand::Measured,
            TOTAL => Operand::Planned,
            _ => Operand::Data,
        }
    }
}

/// Each sequence's cached tokens, then its new ones, then zeros.
///
/// It takes the new tokens with their heads together, `total_sequence_length`, the number of cached
/// tokens of each sequence, the shape of the queries, and maybe the past.
#[derive(Debug)]
pub(super) struct Append;

impl Append {
    const OFFSETS: usize = 2;
    const QUERIES: usize = 3;
    const PAST: usize = 4;
}

impl Op for Append {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (new, queries) = (&inputs[0], &inputs[Self::QUERIES].shape);
        expect_shape("new keys and values", new, &[&queries[..2], &new.shape[2..]].concat())?;
        let shape = |len: &Dim| [&queries[0], &new.shape[2], len, &new.shape[3]].map(Dim::clone);
        let mut capacity = total(inputs)?;
        if let Some(past) = inputs.get(Self::PAST) {
            let len = past.shape.get(2).unwrap_or(&capacity);
            past.expect_same_type(new)?;
            expect_shape("past", past, &shape(len))?;
            if !capacity.is_unknown() {
                capacity = capacity.larger(len);
            }
        }
        Ok(vec![Fact::new(new.dtype, shape(&capacity).into())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (shape, tokens) = (site.outputs[0].sizes(), site.inputs[0].sizes()[1]);
        let (heads, capacity, row) = (shape[1], shape[2], shape[3] * site.inputs[0].dtype.size());
        let held = site.inputs.get(Self::PAST).map_or(0, |past| past.sizes()[2]);
        Kernel::fallible(move |call| {
            let (new, offsets) = (call.inputs.get::<u8>(0), call.inputs.get::<i64>(Self::OFFSETS));
            let past = call.inputs.optional::<u8>(Self::PAST).unwrap_or_default();
            for cached in offsets.iter().map(|&cached| cached as usize) {
                ensure!(
                    cached <= held && cached + tokens <= capacity,
                    InvalidInput,
                    "{cached} cached and {tokens} new tokens do not fit a past of {held} and a present of {capacity}"
                );
            }
            call.cpu.for_each_part(call.outputs[0], capacity * row, |first, part| {
                for (index, head) in (first..).zip(part.chunks_exact_mut(capacity * row)) {
                    let (old, rest) = head.split_at_mut(offsets[index / heads] as usize * row);
                    old.copy_from_slice(&past[index * held * row..][..old.len()]);
                    let (fresh, unused) = rest.split_at_mut(tokens * row);
                    for (token, to) in (index / heads * tokens..).zip(fresh.chunks_exact_mut(row)) {
                        to.copy_from_slice(&new[(token * heads + index % heads) * row..][..row]);
                    }
                    unused.fill(0);
                }
            });
            Ok(())
        })
    }

    fn operand(&self, index: usize) -> Operand {
        match index {
            TOTAL => Operand::Planned,
            Self::QUERIES => Operand::Measured,
            _ => Operand::Data,
        }
    }
}

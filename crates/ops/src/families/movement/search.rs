//! Operators that find as many elements as the data has: those that are set, or distinct.

use std::sync::Arc;

use despina_kernels::movement::{count_nonzero, locate_nonzero};
use despina_tensor::{DType, Datum, Dim, Result, Tensor, TensorView, ensure};

use crate::builder::{Builder, Wire};
use crate::eager::Unplanned;
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Eager, EagerCall, Fact, Operands, SMALL_CONSTANT, elements};

/// All but the narrow ones, as in the specification.
const TYPES: &[DType] = {
    use DType::*;
    &[F32, F64, F16, BF16, I8, I16, I32, I64, U8, U16, U32, U64, Bool, String]
};

#[derive(Debug)]
pub(super) struct NonZero;

impl NonZero {
    fn find(input: TensorView, zeros: impl Fn(&[usize]) -> Result<Tensor>) -> Result<Tensor> {
        let filled =
            input.strings().map(|texts| Vec::from_iter(texts.map(|x| u8::from(!x.is_empty()))));
        let (dtype, bytes) = match &filled {
            Ok(filled) => (DType::Bool, &filled[..]),
            Err(_) => (input.dtype(), input.bytes()),
        };
        let mut output = zeros(&[input.shape().len(), count_nonzero(dtype, bytes)])?;
        locate_nonzero(dtype, input.shape(), bytes, output.as_mut_slice()?);
        Ok(output)
    }
}

impl Eager for NonZero {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(TYPES)?;
        // Exporters write a small `arange` so, and it need not cost a model its plan.
        if let Some(input) = inputs[0].tensor().filter(|x| x.bytes().len() <= SMALL_CONSTANT) {
            let found = Self::find(input.view(), |shape| Tensor::zeros(DType::I64, shape))?;
            if found.bytes().len() <= SMALL_CONSTANT {
                return Ok(vec![Fact::constant(Arc::new(found))]);
            }
        }
        Ok(vec![Fact::new(DType::I64, vec![Dim::of(inputs[0].rank()), Dim::unknown()])])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        Ok(vec![Self::find(call.tensor(0)?, |shape| call.zeros(DType::I64, shape))?.into()])
    }
}

/// With no axis, an operator works on all the elements in a row.
fn along(g: &Builder, input: Wire, axis: Option<i64>) -> Result<(Wire, i64)> {
    match axis {
        Some(axis) => Ok((input, axis)),
        None => Ok((g.op("Reshape", [input, g.ints(&[-1])?])?, 0)),
    }
}

pub(super) fn compress(attributes: &mut Attributes) -> Result<Form> {
    let axis = attributes.int("axis")?;
    expanded(move |g, inputs| {
        let [input, condition] = [0, 1].map(|index| inputs[index].expect("mandatory"));
        let fact = g.fact(condition);
        let flags = fact.dtype == DType::Bool && (!fact.ranked || fact.rank() == 1);
        ensure!(flags, InvalidModel, "the condition must be a list of booleans, not {fact}");
        let (input, axis) = along(g, input, axis)?;
        let chosen = g.op("Squeeze", [g.op("NonZero", [condition])?, g.ints(&[0])?])?;
        Ok(vec![g.op_with("Gather", [input, chosen], &[("axis", Attribute::Int(axis))])?])
    })
}

pub(super) fn unique(attributes: &mut Attributes) -> Result<Form> {
    let (axis, sorted) = (attributes.int("axis")?, attributes.flag("sorted", true)?);
    expanded(move |g, inputs| {
        let (input, axis) = along(g, inputs[0].expect("mandatory"), axis)?;
        let mut outputs =
            g.apply("Unique", Unplanned(Distinct { axis, sorted }), &[Some(input)])?;
        outputs.insert(
            0,
            g.op_with("Gather", [input, outputs[0]], &[("axis", Attribute::Int(axis))])?,
        );
        Ok(outputs)
    })
}

/// Groups the equal slices along an axis. It gives the first slice of each group, the group of
/// each slice, and the size of each group.
#[derive(Debug)]
struct Distinct {
    axis: i64,
    /// By value, or else by first appearance.
    sorted: bool,
}

impl Eager for Distinct {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(TYPES)?;
        let slices = inputs[0].shape[inputs[0].axis(self.axis)?].clone();
        let groups = Fact::of_rank(DType::I64, 1);
        Ok(vec![groups.clone(), Fact::new(DType::I64, vec![slices]), groups])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64; 3]
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let input = call.tensor(0)?;
        let (shape, keys) = (input.shape(), sort_keys(input)?);
        let axis = self.axis.rem_euclid(shape.len() as i64) as usize;
        let (count, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
        let mut group_of = call.zeros(DType::I64, &[count])?;
        let slice = |at: usize| {
            keys.chunks_exact((count * inner).max(1))
                .map(move |block| &block[at * inner..][..inner])
        };
        // The first key is kept beside each slice's number, and mostly decides.
        let first = |at: usize| keys.get(at * inner).copied().unwrap_or(0);
        let compare = |a: &(u64, usize), b: &(u64, usize)| match a.0.cmp(&b.0) {
            order if order.is_ne() || keys.len() == count => order,
            _ => slice(a.1).cmp(slice(b.1)),
        };
        let mut order = Vec::from_iter((0..count).map(|at| (first(at), at)));
        order.sort_by(compare);
        let mut groups = Vec::from_iter(order.chunk_by(|a, b| compare(a, b).is_eq()));
        if !self.sorted {
            groups.sort_unstable_by_key(|group| group[0].1);
        }
        let numbers = group_of.as_mut_slice::<i64>()?;
        for (number, group) in (0..).zip(&groups) {
            group.iter().for_each(|&(_, at)| numbers[at] = number);
        }
        let (firsts, sizes): (Vec<_>, Vec<_>) =
            groups.iter().map(|group| (group[0].1 as i64, group.len() as i64)).unzip();
        let list = |values: Vec<i64>| Tensor::from_slice(&[values.len()], &values);
        Ok(vec![list(firsts)?.into(), group_of.into(), list(sizes)?.into()])
    }
}

/// Integers that compare as the elements do. All NaNs are equal, and come last.
fn sort_keys(input: TensorView) -> Result<Vec<u64>> {
    const SIGN: u64 = 1 << 63;
    fn each<T: bytemuck::Pod>(input: TensorView, key: impl Fn(T) -> u64) -> Vec<u64> {
        elements(input.bytes()).iter().copied().map(key).collect()
    }
    let signed = |x: i64| x as u64 ^ SIGN;
    // The addition makes the two zeros equal.
    let real = |x: f64| match (x + 0.0).to_bits() {
        _ if x.is_nan() => u64::MAX,
        bits @ SIGN.. => !bits,
        bits => bits | SIGN,
    };
    Ok(match input.dtype() {
        DType::F32 => each(input, |x: f32| real(x.into())),
        DType::F64 => each(input, real),
        DType::F16 => each(input, |x: half::f16| real(x.into())),
        DType::BF16 => each(input, |x: half::bf16| real(x.into())),
        DType::I8 => each(input, |x: i8| signed(x.into())),
        DType::I16 => each(input, |x: i16| signed(x.into())),
        DType::I32 => each(input, |x: i32| signed(x.into())),
        DType::I64 => each(input, signed),
        DType::Bool => each(input, |x: u8| (x != 0).into()),
        DType::U8 => each::<u8>(input, u64::from),
        DType::U16 => each::<u16>(input, u64::from),
        DType::U32 => each::<u32>(input, u64::from),
        DType::U64 => each(input, |x| x),
        _ => {
            let mut texts = Vec::from_iter(input.strings()?);
            texts.sort_unstable();
            input
                .strings()?
                .map(|text| texts.partition_point(|&other| other < text) as u64)
                .collect()
        }
    })
}

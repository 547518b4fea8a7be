//! Evenly spaced numbers.

use despina_kernels::movement::{count_floats_from, count_from};
use despina_tensor::{DType, Dim, Result, ensure};

use super::expect_single;
use crate::builder::{Builder, Wire};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, SMALL_CONSTANT, Site, Value};

pub(super) fn range(attributes: &mut Attributes) -> Result<Form> {
    let stash = attributes.dtype("stash_type")?.unwrap_or(DType::F32);
    expanded(move |g, inputs| {
        let dtype = g.dtype(inputs[0].expect("mandatory"));
        if matches!(dtype, DType::F32 | DType::F64)
            && let Some(integers) = as_integers(g, inputs)?
        {
            let numbers = g.apply("Range", Range { stands_for: Some(dtype) }, &integers)?;
            return Ok(vec![g.cast(numbers[0], dtype)?]);
        }
        if !matches!(dtype, DType::F16 | DType::BF16) {
            return g.apply("Range", Range::default(), inputs);
        }
        let wide = matches!(stash, DType::F32 | DType::F64);
        ensure!(wide, Unsupported, "stash_type {stash} is not supported, only float32 and float64");
        let inputs = inputs.iter().flatten().map(|&input| g.cast(input, stash).map(Some));
        let numbers = g.apply("Range", Range::default(), &inputs.collect::<Result<Vec<_>>>()?)?;
        Ok(vec![g.cast(numbers[0], dtype)?])
    })
}

/// Up to here a float type has every whole number.
fn exact_limit(dtype: DType) -> u64 {
    1 << if dtype == DType::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS }
}

/// The inputs as `int64`, if they are sizes that were cast to floats, and whole constants. Symbols
/// are only ever integers, so this keeps a detector's grid, for one, in the plan.
fn as_integers(g: &Builder, inputs: &[Option<Wire>]) -> Result<Option<Vec<Option<Wire>>>> {
    let dtype = g.dtype(inputs[0].expect("mandatory"));
    let (mut sources, mut any_size) = (Vec::new(), false);
    for &input in inputs.iter().flatten() {
        let fact = g.fact(input);
        if fact.dtype != dtype || fact.count() != Some(1) {
            return Ok(None);
        }
        let is_size = |&source: &Wire| matches!(g.fact(source).value, Some(Value::Symbolic(_)));
        let size = g.before_cast(input).filter(is_size);
        let is_whole = |x: f64| x.fract() == 0.0 && x.abs() <= exact_limit(dtype) as f64;
        if size.is_none() && !real(&fact).is_some_and(is_whole) {
            return Ok(None);
        }
        any_size |= size.is_some();
        sources.push(size.unwrap_or(input));
    }
    let integers = sources.into_iter().map(|source| g.cast(source, DType::I64).map(Some));
    any_size.then(|| integers.collect()).transpose()
}

/// Its inputs are the start, the limit and the step.
#[derive(Debug, Default)]
struct Range {
    /// The float type that the model counts in, where integers take its place.
    stands_for: Option<DType>,
}

fn whole(fact: &Fact) -> Option<Dim> {
    match fact.dtype {
        DType::I16 => Some(i64::from(fact.tensor()?.as_slice::<i16>().ok()?[0]).into()),
        _ => fact.ints()?.pop(),
    }
}

fn real(fact: &Fact) -> Option<f64> {
    match fact.dtype {
        DType::F32 => Some(fact.tensor()?.as_slice::<f32>().ok()?[0].into()),
        _ => Some(fact.tensor()?.as_slice::<f64>().ok()?[0]),
    }
}

impl Range {
    fn of_floats(dtype: DType, [start, limit, step]: [f64; 3]) -> Result<Fact> {
        let count = ((limit - start) / step).ceil();
        ensure!(
            step != 0.0 && count < i64::MAX as f64,
            InvalidModel,
            "steps of {step} do not lead from {start} to {limit}"
        );
        Ok(Fact::sized(dtype, &[count as usize]))
    }

    fn of_integers(dtype: DType, [start, limit, step]: [Dim; 3]) -> Result<Fact> {
        ensure!(step.known() != Some(0), InvalidModel, "the step is zero");
        let span = &limit - &start;
        let count = match step.known() {
            // The form that slices and windows give, so that equal sizes compare as equal.
            Some(step @ 1..=0xffff_ffff) => span.ceil_div(step),
            _ => -&(-&span).floor_div(&step),
        };
        let output = Fact::new(dtype, vec![count.larger(&0.into())]);
        match output.count() {
            Some(count) if dtype != DType::I16 && count <= SMALL_CONSTANT / dtype.size() => {
                output.holding((0..count as i64).map(|at| &step * at + &start).collect())
            }
            _ => Ok(output),
        }
    }
}

impl Op for Range {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        use DType::*;
        let dtype = inputs[0].dtype;
        inputs[0].expect_type(&[F32, F64, I16, I32, I64])?;
        for (role, input) in ["start", "limit", "step"].into_iter().zip(inputs.present()) {
            input.expect_same_type(&inputs[0])?;
            expect_single(role, input)?;
            if let Some(float) = self.stands_for
                && let Some(value) = whole(input).and_then(|value| value.known())
            {
                let exact = value.unsigned_abs() <= exact_limit(float);
                ensure!(exact, Unsupported, "the {role} {value} is too large to count in {float}");
            }
        }
        let facts = [&inputs[0], &inputs[1], &inputs[2]];
        Ok(vec![if let [Some(start), Some(limit), Some(step)] = facts.map(real) {
            Self::of_floats(dtype, [start, limit, step])?
        } else if let [Some(start), Some(limit), Some(step)] = facts.map(whole) {
            Self::of_integers(dtype, [start, limit, step])?
        } else {
            Fact::of_rank(dtype, 1)
        }])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (facts, dtype) = ([&site.inputs[0], &site.inputs[2]], site.outputs[0].dtype);
        if dtype.is_float() {
            let line = facts.map(|fact| real(fact).expect("planned"));
            Kernel::new(move |call| {
                count_floats_from(call.cpu, line, dtype.size(), call.outputs[0])
            })
        } else {
            let line = facts.map(|fact| whole(fact).and_then(|x| x.known()).expect("planned"));
            Kernel::new(move |call| count_from(call.cpu, line, dtype.size(), call.outputs[0]))
        }
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Planned
    }
}

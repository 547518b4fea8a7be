//! Made-up inputs for a graph, the most telling first.

use despina::{Axis, DType, Tensor, TensorInfo};
use half::{bf16, f16};

use crate::signature::ANY;
use crate::{Quoted, Result, Signature, failure, require};

/// For the open axes after the first. Images are mostly of one size, and texts of many.
const IMAGE_SIZES: [usize; 9] = [224, 256, 128, 64, 32, 16, 3, 2, 1];
const OTHER_SIZES: [usize; 9] = [128, 64, 32, 16, 8, 4, 3, 2, 1];
const MAX_ELEMENTS: usize = 1 << 24;
const WORDS: [&str; 6] = ["the", "ferry", "leaves", "at seven", "Bees", "42"];

/// Each suits more graphs than the one before, and tells less.
#[derive(Clone, Copy)]
enum Values {
    /// Numbers from -1 to 1, and integers from 0 to 99.
    Wide,
    /// For a logarithm or a short table: numbers from 0.25 to 1, and integers of 0 or 1.
    Narrow,
    Ones,
    Zeros,
}

/// One way to fill the inputs.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    /// A position in the lists of sizes.
    size: usize,
    /// Whether an open first axis is taken for a batch, and is 1.
    is_single: bool,
    values: Values,
}

pub(super) fn all() -> impl Iterator<Item = Sample> {
    let values = [Values::Wide, Values::Narrow, Values::Ones, Values::Zeros];
    let sized = move |size, is_single| values.map(|values| Sample { size, is_single, values });
    let shapes = move |is_single| (0..OTHER_SIZES.len()).flat_map(move |n| sized(n, is_single));
    shapes(true).chain(shapes(false))
}

/// Sets of inputs, to be tried until a graph runs on one.
pub fn made_up_inputs(inputs: &[TensorInfo]) -> impl Iterator<Item = Result<Vec<Tensor>>> {
    all().map(|sample| sample.make(inputs, None))
}

impl Sample {
    /// The same on every call. A size that the graph leaves open is the configuration's, if it has one.
    pub fn make(self, inputs: &[TensorInfo], signature: Option<&Signature>) -> Result<Vec<Tensor>> {
        let mut random = fastrand::Rng::with_seed(0);
        let make = |input: &TensorInfo| {
            let shape = self.shape(input, signature);
            let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
            let name = Quoted(&input.name);
            let count = count.filter(|&count| count <= MAX_ELEMENTS).ok_or_else(|| {
                failure!(InvalidArgument, "input {name} would have over {MAX_ELEMENTS} elements")
            })?;
            self.fill(input, &shape, count, &mut random)
        };
        inputs.iter().map(make).collect()
    }

    fn shape(self, input: &TensorInfo, signature: Option<&Signature>) -> Vec<usize> {
        let spec =
            signature.and_then(|own| own.input(&input.name).ok()).filter(|spec| !spec.is_ragged);
        let configured = spec.map_or(&[][..], |spec| &spec.model_shape);
        let rank = if input.ranked { input.shape.len() } else { configured.len() };
        let open = if rank == 4 { IMAGE_SIZES } else { OTHER_SIZES }[self.size];
        let is_batched =
            self.is_single && (rank > 1 || signature.is_some_and(|own| own.max_batch_size > 0));
        let size = |axis| match (input.shape.get(axis), configured.get(axis)) {
            (Some(&Axis::Fixed(size)), _) => size,
            (_, Some(&size)) if size != ANY => size as usize,
            _ if axis == 0 && is_batched => 1,
            _ => open,
        };
        (0..rank).map(size).collect()
    }

    fn fill(
        self,
        input: &TensorInfo,
        shape: &[usize],
        count: usize,
        random: &mut fastrand::Rng,
    ) -> Result<Tensor> {
        let (name, dtype) = (input.name.to_ascii_lowercase(), input.dtype);
        if dtype == DType::String {
            let words = (0..count).map(|_| WORDS[random.usize(..WORDS.len())].to_owned());
            return Ok(Tensor::from_strings(shape, words.collect())?);
        }
        require!(crate::datatype::in_config(dtype).is_some(), "no {dtype} can be made up");
        let values = match self.values {
            Values::Wide | Values::Narrow if name.contains("mask") => Values::Ones,
            Values::Wide if name.contains("token_type") || name.contains("segment") => {
                Values::Narrow
            }
            values => values,
        };
        let mut bytes = Vec::with_capacity(count * dtype.size());
        for _ in 0..count {
            let (number, integer) = match values {
                Values::Wide => (random.f32() * 2.0 - 1.0, random.u64(..100)),
                Values::Narrow => (random.f32() * 0.75 + 0.25, random.u64(..2)),
                Values::Ones => (1.0, 1),
                Values::Zeros => (0.0, 0),
            };
            match dtype {
                DType::F16 => bytes.extend(f16::from_f32(number).to_le_bytes()),
                DType::BF16 => bytes.extend(bf16::from_f32(number).to_le_bytes()),
                DType::F32 => bytes.extend(number.to_le_bytes()),
                DType::F64 => bytes.extend(f64::from(number).to_le_bytes()),
                DType::Bool => bytes.push((integer % 2) as u8),
                _ => bytes.extend(&integer.to_le_bytes()[..dtype.size()]),
            }
        }
        Ok(Tensor::from_bytes(dtype, shape, &bytes)?)
    }
}

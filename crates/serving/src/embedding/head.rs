//! What follows the network: pooling, dense layers, normalisation and shortening.

use std::fmt::{self, Display};

use despina::DType;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use super::files::Files;
use super::network::floats;
use super::pooling::Pooling;
use crate::{Quoted, Result, failure, require};

/// As in `torch.nn.functional.normalize`, so that a vector of zeros stays one.
const MIN_NORM: f64 = 1e-12;

pub(super) struct Head {
    /// None if the network pools.
    pooling: Option<Pooling>,
    layers: Vec<Layer>,
    /// The model's own `truncate_dim`.
    pub kept: Option<usize>,
    /// Where the pooling and the layers were read.
    source: &'static str,
}

pub(super) enum Layer {
    Dense(Dense),
    Normalize,
}

impl Head {
    pub fn new(pooling: Option<Pooling>, layers: Vec<Layer>, source: &'static str) -> Self {
        Self { pooling, layers, kept: None, source }
    }

    /// Fails unless the layers fit each other, after a network whose vectors have `width` numbers.
    pub fn check(&self, width: usize) -> Result<()> {
        let mut width = self.pooling.as_ref().map_or(width, |pooling| pooling.width(width));
        for layer in &self.layers {
            if let Layer::Dense(Dense { folder, inputs, bias, .. }) = layer {
                let name = Quoted(folder);
                require!(*inputs == width, "{name} takes {inputs} numbers, but is given {width}");
                width = bias.len();
            }
        }
        Ok(())
    }

    /// The embedding, from what the network made of one text. See [`Pooling::apply`].
    pub fn apply(
        &self,
        numbers: Vec<f32>,
        width: usize,
        prompt: usize,
        dimensions: Option<usize>,
    ) -> Result<Vec<f32>> {
        self.check(width)?;
        let mut vector = match &self.pooling {
            Some(pooling) => pooling.apply(&numbers, width, prompt),
            None => numbers,
        };
        for layer in &self.layers {
            match layer {
                Layer::Dense(dense) => vector = dense.apply(&vector),
                Layer::Normalize => normalize(&mut vector),
            }
        }
        let Some(dimensions) = dimensions else {
            vector.truncate(self.kept.unwrap_or(usize::MAX));
            return Ok(vector);
        };
        let size = vector.len();
        require!(dimensions <= size, "dimensions is {dimensions}, but the vectors have {size}");
        vector.truncate(dimensions);
        if matches!(self.layers.last(), Some(Layer::Normalize)) {
            normalize(&mut vector);
        }
        Ok(vector)
    }
}

impl Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pooling {
            Some(pooling) => pooling.fmt(f)?,
            None => f.write_str("the network's own pooling")?,
        }
        for layer in &self.layers {
            f.write_str(match layer {
                Layer::Dense(_) => ", a dense layer",
                Layer::Normalize => ", normalised",
            })?;
        }
        write!(f, " ({})", self.source)
    }
}

fn normalize(vector: &mut [f32]) {
    let norm = dot(vector, vector).sqrt().max(MIN_NORM);
    vector.iter_mut().for_each(|value| *value = (*value as f64 / norm) as f32);
}

fn dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(&a, &b)| a as f64 * b as f64).sum()
}

pub(super) struct Dense {
    folder: String,
    inputs: usize,
    /// A row for each output.
    weights: Vec<f32>,
    bias: Vec<f32>,
    activation: fn(f32) -> f32,
}

#[derive(Deserialize)]
struct DenseConfig {
    activation_function: Option<String>,
    #[serde(default)]
    use_residual: bool,
}

impl Dense {
    pub fn read(files: &Files, folder: &str) -> Result<Self> {
        let (name, file) = (Quoted(folder), format!("./{folder}/model.safetensors"));
        let config: DenseConfig = files.json(&format!("./{folder}/config.json"))?;
        let function = config.activation_function.as_deref().unwrap_or("Tanh");
        let activation: fn(f32) -> f32 = match function.rsplit('.').next() {
            Some("Identity") => |x| x,
            Some("Tanh") => f32::tanh,
            Some("ReLU") => |x| x.max(0.0),
            Some("Sigmoid") => |x| 1.0 / (1.0 + (-x).exp()),
            _ => {
                let known = "Identity, Tanh, ReLU or Sigmoid";
                return Err(failure!(Unsupported, "{name} has {}, not {known}", Quoted(function)));
            }
        };
        require!(!config.use_residual, "{name} has use_residual, which is not supported");
        require!(
            files.has(&file)?,
            "{name} has no model.safetensors; save the model again with sentence-transformers"
        );
        let bytes = files.bytes(&file)?;
        let damaged = |error| failure!(InvalidArgument, "{file}: {error}");
        let tensors = SafeTensors::deserialize(&bytes).map_err(damaged)?;
        let matrix = tensors.tensor("linear.weight").map_err(damaged)?;
        let &[outputs @ (1..), inputs @ (1..)] = matrix.shape() else {
            return Err(failure!(InvalidArgument, "{file}: linear.weight is not a matrix"));
        };
        let values = |dtype, data| match dtype {
            Dtype::F32 => Ok(floats(DType::F32, data)),
            Dtype::F16 => Ok(floats(DType::F16, data)),
            Dtype::BF16 => Ok(floats(DType::BF16, data)),
            other => Err(failure!(Unsupported, "{file} holds {other:?}, not F32, F16 or BF16")),
        };
        let weights = values(matrix.dtype(), matrix.data())?;
        let bias = match tensors.tensor("linear.bias") {
            Ok(bias) => values(bias.dtype(), bias.data())?,
            Err(_) => vec![0.0; outputs],
        };
        require!(bias.len() == outputs, "{file}: linear.bias does not have {outputs} numbers");
        Ok(Self { folder: folder.to_owned(), inputs, weights, bias, activation })
    }

    fn apply(&self, vector: &[f32]) -> Vec<f32> {
        let rows = self.weights.chunks_exact(self.inputs).zip(&self.bias);
        rows.map(|(row, bias)| (self.activation)(dot(row, vector) as f32 + bias)).collect()
    }
}

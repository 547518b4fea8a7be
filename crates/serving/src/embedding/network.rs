//! The tensors of a model of text: which of them hold what, and how texts are laid out in them.

use despina::DType;
use half::{bf16, f16};
use tokenizers::Encoding;

use super::tokenizer::Tokenizer;
use crate::config::ModelConfig;
use crate::signature::ANY;
use crate::{NamedTensor, Quoted, Response, Result, Signature, TensorSpec, failure, require};

/// Texts whose lengths round up to one multiple of this run together, those of other calls too.
const LENGTH_STEP: usize = 8;
/// A larger run is no faster for each token, and keeps other calls waiting for longer.
const TOKENS_PER_RUN: usize = 2048;

/// An output of this name is the finished embedding.
const POOLED: &str = "sentence_embedding";
const BY_TOKEN: [&str; 2] = ["last_hidden_state", "token_embeddings"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Ids,
    Mask,
    Segments,
    Positions,
    /// A decoder's cache of earlier tokens, of which there are none.
    Past,
}

pub(super) struct Network {
    inputs: Vec<(Role, TensorSpec)>,
    output: TensorSpec,
    fixed_rows: Option<usize>,
    fixed_length: Option<usize>,
    max_rows: usize,
    has_mask: bool,
    /// Whether a scheduler joins requests of one shape.
    is_batched: bool,
}

impl Network {
    /// Fails with the reason unless the model takes tokens and gives vectors.
    pub fn find(config: &ModelConfig, signature: &Signature) -> Result<Self> {
        let is_simple = config.sequence_batching().is_none() && !config.is_decoupled();
        require!(is_simple, "it has sequences or is decoupled");
        let mut inputs = Vec::new();
        for spec in &signature.inputs {
            match role(spec) {
                Some(role) => inputs.push((role, spec.clone())),
                None => require!(
                    spec.is_optional,
                    "its input {} is not input_ids, attention_mask, token_type_ids or \
                     position_ids, as a matrix of INT64 or INT32",
                    Quoted(&spec.name)
                ),
            }
        }
        let ids = inputs.iter().find(|(role, _)| *role == Role::Ids);
        let (_, ids) = ids.ok_or_else(|| failure!(InvalidArgument, "it has no input_ids"))?;
        let (fixed_rows, fixed_length) = (fixed(ids.shape[0]), fixed(ids.shape[1]));
        let batch_limit = Some(signature.max_batch_size).filter(|&rows| rows > 0);
        Ok(Self {
            output: choose_output(&signature.outputs)?.clone(),
            fixed_rows,
            fixed_length,
            max_rows: fixed_rows.or(batch_limit).unwrap_or(usize::MAX),
            has_mask: inputs.iter().any(|(role, _)| *role == Role::Mask),
            is_batched: config.dynamic_batching().is_some() || config.ensemble().is_some(),
            inputs,
        })
    }

    pub fn output(&self) -> &str {
        &self.output.name
    }

    pub fn pools_itself(&self) -> bool {
        self.output.shape.len() == 2
    }

    /// Of the output's vectors, if the model says.
    pub fn width(&self) -> Option<usize> {
        fixed(*self.output.shape.last()?)
    }

    pub fn fixed_length(&self) -> Option<usize> {
        self.fixed_length
    }

    /// Without a mask, padding would change the vectors.
    fn rounded(&self, length: usize) -> usize {
        let step = if self.has_mask { LENGTH_STEP } else { 1 };
        self.fixed_length.unwrap_or(length.next_multiple_of(step))
    }

    /// Whether a text of `length` tokens may join `rows` others, of which the longest has `longest`.
    pub fn can_join(&self, rows: usize, longest: usize, length: usize) -> bool {
        let is_small = self.fixed_rows.is_some() || (rows + 1) * longest <= TOKENS_PER_RUN;
        rows < self.max_rows && is_small && self.rounded(longest) == self.rounded(length)
    }

    /// The longest of `texts` is first.
    pub fn inputs(&self, texts: &[&Encoding], tokenizer: &Tokenizer) -> Result<Vec<NamedTensor>> {
        let (rows, longest) = (self.fixed_rows.unwrap_or(texts.len()), texts[0].len());
        let length = match self.fixed_length {
            Some(length) => length,
            None if self.is_batched => self.rounded(longest).min(tokenizer.max_tokens()),
            None => longest,
        };
        let make = |(role, spec): &(Role, TensorSpec)| {
            let (name, dtype) = (spec.name.clone(), spec.dtype);
            if *role == Role::Past {
                let item = spec.shape[1..].iter().map(|&size| fixed(size).unwrap_or(0));
                return NamedTensor::zeros(name, dtype, [rows].into_iter().chain(item).collect());
            }
            let mut data = Vec::with_capacity(rows * length * dtype.size());
            // Spare rows repeat a text, as a row that is all masked may divide by zero.
            for text in texts.iter().cycle().take(rows) {
                for position in 0..length {
                    let value = match role {
                        Role::Ids => text.ids().get(position).copied(),
                        Role::Mask => Some(u32::from(position < text.len())),
                        Role::Positions => Some(position.min(text.len() - 1) as u32),
                        Role::Segments | Role::Past => {
                            let segment = text.type_ids().and_then(|ids| ids.get(position));
                            Some(segment.map_or(0, |&id| id.into()))
                        }
                    };
                    let value = u64::from(value.unwrap_or_else(|| tokenizer.padding_id()));
                    data.extend_from_slice(&value.to_le_bytes()[..dtype.size()]);
                }
            }
            Ok(NamedTensor { name, dtype, shape: vec![rows, length], data: data.into() })
        };
        self.inputs.iter().map(make).collect()
    }

    /// What the model made of the text in `row`, without its padding, and the size of each vector.
    pub fn row(&self, response: &Response, row: usize, tokens: usize) -> Result<(Vec<f32>, usize)> {
        let misfit = |what| failure!(Internal, "output {} {what}", Quoted(self.output()));
        let output = response.outputs.first().ok_or_else(|| misfit("is missing".to_owned()))?;
        let (rows, stride, vectors, width) = match output.shape[..] {
            [rows, width] if self.pools_itself() => (rows, 1, 1, width),
            [rows, length, width] if !self.pools_itself() => (rows, length, tokens, width),
            _ => (0, 0, 0, 0),
        };
        let size = width * output.dtype.size();
        let fits = row < rows && vectors <= stride && width > 0 && is_float(output.dtype);
        let bytes = output.data.get(row * stride * size..(row * stride + vectors) * size);
        let bytes = bytes.filter(|_| fits).ok_or_else(|| {
            misfit(format!("has shape {:?}, which is no embedding of the texts", output.shape))
        })?;
        Ok((floats(output.dtype, bytes), width))
    }
}

fn fixed(size: i64) -> Option<usize> {
    (size != ANY).then_some(size as usize)
}

fn role(spec: &TensorSpec) -> Option<Role> {
    let name = spec.name.to_ascii_lowercase();
    if name.starts_with("past_key_values") && spec.shape.len() == 4 {
        return Some(Role::Past);
    }
    let role = match &*name {
        "input_ids" => Role::Ids,
        "attention_mask" | "input_mask" => Role::Mask,
        "token_type_ids" | "segment_ids" => Role::Segments,
        "position_ids" => Role::Positions,
        _ => return None,
    };
    let is_whole = matches!(spec.dtype, DType::I64 | DType::I32);
    let is_typed = is_whole || role == Role::Mask && spec.dtype == DType::Bool;
    (is_typed && spec.shape.len() == 2 && !spec.shape.contains(&0)).then_some(role)
}

/// Exporters that are not told a name give one such as `output_0`, so the shape decides last.
fn choose_output(outputs: &[TensorSpec]) -> Result<&TensorSpec> {
    let find = |rank, is_named: &dyn Fn(&str) -> bool| {
        let fits = |spec: &&TensorSpec| is_float(spec.dtype) && spec.shape.len() == rank;
        outputs.iter().filter(fits).find(|spec| is_named(&spec.name.to_ascii_lowercase()))
    };
    find(2, &|name| name == POOLED)
        .or_else(|| find(2, &|name| name.contains("embed")))
        .or_else(|| find(3, &|name| BY_TOKEN.contains(&name)))
        .or_else(|| find(3, &|name| !name.contains("logits")))
        .ok_or_else(|| {
            failure!(
                InvalidArgument,
                "it has no output that holds embeddings, such as {POOLED} or {}",
                BY_TOKEN[0]
            )
        })
}

fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

/// `bytes` may lie at any alignment. Any type but the two of 16 bits is taken for `F32`.
pub(super) fn floats(dtype: DType, bytes: &[u8]) -> Vec<f32> {
    let halves = bytes.as_chunks().0.iter();
    match dtype {
        DType::F16 => halves.map(|&pair| f16::from_le_bytes(pair).to_f32()).collect(),
        DType::BF16 => halves.map(|&pair| bf16::from_le_bytes(pair).to_f32()).collect(),
        _ => bytes.as_chunks().0.iter().map(|&four| f32::from_le_bytes(four)).collect(),
    }
}

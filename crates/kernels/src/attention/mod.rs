//! Scaled dot-product attention, a few rows of scores at a time, and its companions.

mod blocks;
mod checks;
mod linear;
mod rotation;
mod scores;
#[cfg(test)]
mod tests;

pub use linear::{LinearAttention, LinearAttentionInputs};
pub use rotation::Rotation;

use crate::Matrix;

/// The strides of a tensor of the shape `[batch, heads, rows, columns]`, in elements.
#[derive(Clone, Copy, Debug)]
pub struct Heads(pub [usize; 4]);

impl Heads {
    fn at(&self, batch: usize, head: usize, row: usize) -> usize {
        batch * self.0[0] + head * self.0[1] + row * self.0[2]
    }

    fn matrix<'a>(&self, data: &'a [f32], [batch, head, row]: [usize; 3]) -> Matrix<'a> {
        Matrix { data: &data[self.at(batch, head, row)..], stride: self.0[2] }
    }
}

/// `softmax(queries * keys * scale + mask) * values`, for each head.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub batch: usize,
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub depth: usize,
    pub value_depth: usize,
    pub scale: f32,
    /// Whether the output is `[batch, queries, heads, value_depth]`, and not head after head.
    pub interleaved: bool,
}

impl Attention {
    /// The scores of all the heads together.
    pub fn scores(&self) -> usize {
        (self.batch * self.heads * self.queries).saturating_mul(self.keys)
    }

    pub fn output_strides(&self) -> Heads {
        let Self { heads, queries, value_depth: width, .. } = *self;
        let [head, row] =
            if self.interleaved { [width, heads * width] } else { [queries * width, width] };
        Heads([heads * queries * width, head, row, 1])
    }
}

/// What the variants of attention add to it. A score is scaled, capped and then masked.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AttentionRules {
    /// A score becomes `cap * tanh(score / cap)`.
    pub cap: Option<f32>,
    /// How far before and after its own position a query sees.
    pub window: [Option<usize>; 2],
    pub fill: Option<Fill>,
    pub blind_rows: BlindRows,
    /// Which scores are an output too.
    pub shown: Option<ScoreStage>,
}

/// Puts a number in the place of the scores whose condition is `when`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fill {
    pub when: bool,
    pub value: f32,
    pub before_mask: bool,
}

/// The probabilities of a query whose scores are all minus infinity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BlindRows {
    #[default]
    Nan,
    Zero,
    /// Zero, and so are those that are NaN for any other reason.
    ZeroForNan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScoreStage {
    Scaled,
    Capped,
    Masked,
    Probabilities,
}

#[derive(Clone, Copy, Debug)]
pub struct AttentionKernel {
    pub size: Attention,
    pub rules: AttentionRules,
    /// How many adjacent heads of the queries share one of the keys and values.
    pub group: usize,
    /// Of the queries, whose columns are adjacent; the keys, as `depth` by `keys`; and the values.
    pub strides: [Heads; 3],
    /// No query sees the keys from this one on, and the masks need not cover them.
    pub key_limit: usize,
}

/// The columns of the mask and of the condition are adjacent, or all the same element.
#[derive(Clone, Copy, Default)]
pub struct AttentionInputs<'a> {
    /// The queries, keys and values.
    pub operands: [&'a [f32]; 3],
    pub mask: Option<(&'a [f32], Heads)>,
    pub condition: Option<(&'a [u8], Heads)>,
    /// The position of the first query among the keys, for each sequence or for all.
    pub offsets: Option<&'a [i64]>,
    /// How many keys of each sequence are not padding.
    pub lengths: Option<&'a [i64]>,
    /// For each head or for all, one more score, which has no value.
    pub sinks: Option<&'a [f32]>,
}

/// An element of a list that has one for each index, or one for all.
fn each_or_all<T: Copy>(list: &[T], index: usize) -> T {
    list[if list.len() == 1 { 0 } else { index }]
}

//! Attention and its companions, as ONNX and ONNX Runtime define them.

mod cache;
mod grouped_query;
mod heads;
mod linear;
mod masks;
mod multi_head;
mod rotary;
mod standard;

use crate::registry::{MICROSOFT, Operator, PREVIEW};

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("Attention", 3..=7, standard::read)
        .limits("No float64. The softmax is in float32, whatever `softmax_precision` is"),
    Operator::new("LinearAttention", 3..=6, linear::read),
    Operator::new("RotaryEmbedding", 3..=4, rotary::standard),
    Operator::new("FlexAttention", 3..=3, standard::flex)
        .of(PREVIEW)
        .limits("No `score_mod`, `prob_mod` or float64"),
    Operator::new("Attention", 2..=7, multi_head::projected).of(MICROSOFT).limits(
        "No `do_rotary` or shared buffers, and no mask of four axes or of 3 × batch + 2 elements",
    ),
    Operator::new("GroupQueryAttention", 1..=17, grouped_query::read)
        .of(MICROSOFT)
        .limits("No quantised cache, `sliding_window_cache` or `qk_output`"),
    Operator::new("MultiHeadAttention", 1..=10, multi_head::read)
        .of(MICROSOFT)
        .limits("No packed inputs or shared buffers, and no mask of 3 × batch + 2 elements"),
    Operator::new("RotaryEmbedding", 4..=4, rotary::microsoft)
        .of(MICROSOFT)
        .limits("No `scale` but 1"),
];

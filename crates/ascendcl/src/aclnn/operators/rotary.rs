//! Rotary position embeddings.

use despina_nn::rotary::rotary;

use crate::aclnn::prelude::*;

operators! { |g|
    /// `x * cos + rotate(x) * sin`. The pairs are the two halves of the last axis in mode 0, and
    /// neighbours in mode 1
    "rotary_position_embedding" RotaryPositionEmbedding(
        x: Tensor, cos: Tensor, sin: Tensor, mode: i64, out: Output
    ) => g.write(out, rotary(g, x, cos, sin, mode)?);
}

//! Attention for inference.

use despina_nn::attention::{Sight, attention};

use crate::aclnn::prelude::*;
use crate::aclnn::special::Absent;

operators! { |g|
    /// `F.scaled_dot_product_attention` with grouped heads. `pseShift` is added to the scaled scores,
    /// and `attenMask` hides keys where it is set
    "fused_infer_attention_score_v2" FusedInferAttentionScoreV2(
        query: Tensor, key: Tensors, value: Tensors,
        pseShift: Option<Tensor>, attenMask: Option<Tensor>,
        actualSeqLengths: Absent<Ints>, actualSeqLengthsKv: Option<Ints>,
        deqScale1: Absent<Tensor>, quantScale1: Absent<Tensor>, deqScale2: Absent<Tensor>,
        quantScale2: Absent<Tensor>, quantOffset2: Absent<Tensor>,
        antiquantScale: Absent<Tensor>, antiquantOffset: Absent<Tensor>,
        blockTable: Absent<Tensor>, queryPaddingSize: Absent<Tensor>, kvPaddingSize: Absent<Tensor>,
        keyAntiquantScale: Absent<Tensor>, keyAntiquantOffset: Absent<Tensor>,
        valueAntiquantScale: Absent<Tensor>, valueAntiquantOffset: Absent<Tensor>,
        keySharedPrefix: Absent<Tensor>, valueSharedPrefix: Absent<Tensor>,
        actualSharedPrefixLen: Absent<Ints>,
        numHeads: i64, scaleValue: f64, preTokens: i64, nextTokens: i64, inputLayout: String,
        numKeyValueHeads: i64, sparseMode: i64, innerPrecise: i64, blockSize: i64,
        antiquantMode: i64, softmaxLseFlag: bool, keyAntiquantMode: i64, valueAntiquantMode: i64,
        attentionOut: Output, softmaxLse: Option<Output>
    ) => {
        // These only say how to read what is refused, or trade precision for speed.
        let _ = (blockSize, antiquantMode, keyAntiquantMode, valueAntiquantMode, softmaxLse, innerPrecise);
        ensure!(!softmaxLseFlag, Unsupported, "softmaxLseFlag is not supported");
        ensure!(matches!(sparseMode, 0 | 1), Unsupported, "sparseMode {sparseMode} is not supported");
        let counts = [key.len(), value.len()];
        ensure!(counts == [1; 2], Unsupported, "key and value must be lists of one tensor, not {counts:?}");
        let sight = Sight {
            shift: pseShift,
            mask: attenMask,
            key_lengths: actualSeqLengthsKv.as_deref().filter(|lengths| !lengths.is_empty()),
            band: (sparseMode == 0 && attenMask.is_some()).then_some([preTokens, nextTokens]),
        };
        let (operands, heads) = ([query, key[0], value[0]], [numHeads, numKeyValueHeads]);
        g.write(attentionOut, attention(g, operands, &inputLayout, heads, scaleValue, sight)?)
    };
}

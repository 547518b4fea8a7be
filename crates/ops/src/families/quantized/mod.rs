//! Operators on quantised tensors.

mod blocks;
mod composed;
mod elementwise;
mod forms;
mod gather;
mod gguf;
mod layers;
mod linear;
mod product;

use despina_tensor::DType;

use crate::registry::{ANY, MICROSOFT, Operator, kernel};
pub use blocks::{BlockMatMul, BlockRecords};
pub use elementwise::QuantizedElementwise;
pub use gguf::DequantizePacked;
pub use linear::{Dequantize, Quantize};
pub use product::{LEFT_GRID, OUTPUT_GRID, ProductForm, QuantizedProduct, WEIGHT_GRID};

/// The types that the integer kernels take.
const BYTES: &[DType] = &[DType::U8, DType::I8];

const VOLUMES: &str = "At most 3 spatial axes";

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("ConvInteger", 2..=4, forms::conv_integer).limits(VOLUMES),
    Operator::new("DequantizeLinear", 2..=3, |a| kernel(Dequantize::read(a)?)),
    Operator::new("DequantizePacked", 1..=1, |a| kernel(DequantizePacked::read(a)?))
        .limits("None of the `iq1`, `iq2` and `iq3` formats"),
    Operator::new("DynamicQuantizeLinear", 1..=1, |_| kernel(linear::DynamicQuantize)),
    Operator::new("MatMulInteger", 2..=4, forms::matmul_integer),
    Operator::new("QLinearConv", 8..=9, |a| forms::linear_conv(a, false)).limits(VOLUMES),
    Operator::new("QLinearMatMul", 8..=8, forms::linear_matmul),
    Operator::new("QuantizeLinear", 2..=3, |a| kernel(Quantize::read(a)?))
        .limits("No `precision` above float32"),
    Operator::new("DequantizeLinear", 2..=3, |a| kernel(Dequantize::read(a)?)).of(MICROSOFT),
    Operator::new("DynamicQuantizeLSTM", 3..=12, layers::lstm)
        .of(MICROSOFT)
        .limits("It computes in float32, so its input and state are not rounded"),
    Operator::new("DynamicQuantizeMatMul", 3..=5, forms::dynamic_matmul).of(MICROSOFT),
    Operator::new("GatherBlockQuantized", 3..=4, gather::read)
        .of(MICROSOFT)
        .limits("An index out of range is an error. Scales broadcast only if there is just one"),
    Operator::new("MatMulIntegerToFloat", 4..=7, forms::matmul_to_float).of(MICROSOFT),
    Operator::new("MatMulNBits", 3..=6, blocks::read)
        .of(MICROSOFT)
        .limits("No `g_idx`, `weight_prepacked` or empty weights"),
    Operator::new("QAttention", 5..=9, layers::attention)
        .of(MICROSOFT)
        .limits("No `do_rotary` or shared buffers"),
    Operator::new("QEmbedLayerNormalization", 1..=18, layers::embedding).of(MICROSOFT),
    Operator::new("QGemm", 6..=9, forms::gemm).of(MICROSOFT).limits("`C` does not vary by row"),
    Operator::new("QLinearAdd", 2..=8, |_| composed::pair("Add")).of(MICROSOFT),
    Operator::new("QLinearAveragePool", 2..=5, composed::average_pool)
        .of(MICROSOFT)
        .limits(VOLUMES),
    Operator::new("QLinearConcat", 5..=ANY, composed::concat).of(MICROSOFT),
    Operator::new("QLinearConv", 8..=9, |a| {
        let channels_last = a.flag("channels_last", false)?;
        forms::linear_conv(a, channels_last)
    })
    .of(MICROSOFT)
    .limits(VOLUMES),
    Operator::new("QLinearGlobalAveragePool", 5..=5, |a| {
        composed::pool("GlobalAveragePool", &[], a)
    })
    .of(MICROSOFT),
    Operator::new("QLinearLeakyRelu", 2..=5, |a| composed::single("LeakyRelu", &["alpha"], a))
        .of(MICROSOFT),
    Operator::new("QLinearMul", 2..=8, |_| composed::pair("Mul")).of(MICROSOFT),
    Operator::new("QLinearSigmoid", 2..=5, |a| composed::single("Sigmoid", &[], a)).of(MICROSOFT),
    Operator::new("QLinearSoftmax", 2..=5, composed::softmax).of(MICROSOFT),
    Operator::new("QLinearWhere", 9..=9, composed::select).of(MICROSOFT),
    Operator::new("QuantizeLinear", 2..=3, |a| kernel(Quantize::read(a)?)).of(MICROSOFT),
];

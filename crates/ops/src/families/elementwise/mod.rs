//! Operators that work on each element by itself.

mod binary;
mod cast;
mod composed;
mod random;
mod select;
mod symbolic;
mod text_cast;
mod unary;

pub use despina_kernels::Pairwise;
pub(crate) use despina_kernels::narrow;
use despina_kernels::{Activation, Function};
use despina_tensor::DType;

use crate::registry::{ANY, MICROSOFT, Operator, kernel};
pub use binary::Binary;
use binary::Logic;
pub use cast::Cast;
pub use select::Where;
pub use unary::Unary;

const FLOATS: &[DType] = &[DType::F32, DType::F64];
const INTEGERS: &[DType] = NUMBERS.split_at(FLOATS.len()).1;
const NUMBERS: &[DType] = {
    use DType::*;
    &[F32, F64, I8, I16, I32, I64, U8, U16, U32, U64]
};

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("Abs", 1..=1, composed::abs),
    Operator::new("Acos", 1..=1, |_| kernel(Function::Acos)),
    Operator::new("Acosh", 1..=1, |_| kernel(Function::Acosh)),
    Operator::new("Add", 2..=2, |_| kernel(Binary::Add)),
    Operator::new("And", 2..=2, |_| kernel(Logic(Pairwise::And))),
    Operator::new("Asin", 1..=1, |_| kernel(Function::Asin)),
    Operator::new("Asinh", 1..=1, |_| kernel(Function::Asinh)),
    Operator::new("Atan", 1..=1, |_| kernel(Function::Atan)),
    Operator::new("Atanh", 1..=1, |_| kernel(Function::Atanh)),
    Operator::new("Bernoulli", 1..=1, random::bernoulli),
    Operator::new("BitCast", 1..=1, cast::bit_cast),
    Operator::new("BitShift", 2..=2, |a| kernel(binary::shift(a)?)),
    Operator::new("BitwiseAnd", 2..=2, |_| kernel(Pairwise::And)),
    Operator::new("BitwiseNot", 1..=1, composed::bitwise_not),
    Operator::new("BitwiseOr", 2..=2, |_| kernel(Pairwise::Or)),
    Operator::new("BitwiseXor", 2..=2, |_| kernel(Pairwise::Xor)),
    Operator::new("Cast", 1..=1, cast::cast),
    Operator::new("CastLike", 2..=2, cast::cast_like),
    Operator::new("Ceil", 1..=1, |_| kernel(Function::Ceil)),
    Operator::new("Celu", 1..=1, |a| kernel(unary::celu(a)?)),
    Operator::new("Clip", 1..=3, composed::clip),
    Operator::new("Cos", 1..=1, |_| kernel(Function::Cos)),
    Operator::new("Cosh", 1..=1, |_| kernel(Function::Cosh)),
    Operator::new("Div", 2..=2, |_| kernel(Binary::Div)),
    Operator::new("Dropout", 1..=3, random::dropout),
    Operator::new("Elu", 1..=1, |a| kernel(unary::elu(a)?)),
    Operator::new("Equal", 2..=2, |_| kernel(Pairwise::Equal)),
    Operator::new("Erf", 1..=1, |_| kernel(Unary(Activation::Erf))),
    Operator::new("Exp", 1..=1, |_| kernel(Function::Exp)),
    Operator::new("Expm1", 1..=1, |_| kernel(Function::Expm1)),
    Operator::new("Floor", 1..=1, |_| kernel(Function::Floor)),
    Operator::new("GeGLU", 2..=2, |a| composed::gated("Gelu", unary::gelu(a)?)),
    Operator::new("Gelu", 1..=1, |a| kernel(unary::gelu(a)?)),
    Operator::new("Greater", 2..=2, |_| kernel(Pairwise::Greater)),
    Operator::new("GreaterOrEqual", 2..=2, |_| kernel(Pairwise::GreaterOrEqual)),
    Operator::new("HardSigmoid", 1..=1, |a| kernel(unary::hard_sigmoid(a)?)),
    Operator::new("HardSwish", 1..=1, |_| kernel(unary::HARD_SWISH)),
    Operator::new("IsInf", 1..=1, composed::is_inf),
    Operator::new("IsNaN", 1..=1, composed::is_nan),
    Operator::new("LeakyRelu", 1..=1, |a| kernel(unary::leaky_relu(a)?)),
    Operator::new("Less", 2..=2, |_| kernel(Pairwise::Less)),
    Operator::new("LessOrEqual", 2..=2, |_| kernel(Pairwise::LessOrEqual)),
    Operator::new("Log", 1..=1, |_| kernel(Function::Log)),
    Operator::new("Log1p", 1..=1, |_| kernel(Function::Log1p)),
    Operator::new("Max", 1..=ANY, |_| composed::extreme("Max", Pairwise::Max)),
    Operator::new("Mean", 1..=ANY, composed::mean),
    Operator::new("Min", 1..=ANY, |_| composed::extreme("Min", Pairwise::Min)),
    Operator::new("Mish", 1..=1, |_| kernel(Function::Mish)),
    Operator::new("Mod", 2..=2, |a| kernel(binary::remainder(a)?)),
    Operator::new("Mul", 2..=2, |_| kernel(Binary::Mul)),
    Operator::new("Multinomial", 1..=1, random::multinomial),
    Operator::new("Neg", 1..=1, composed::neg),
    Operator::new("Not", 1..=1, composed::not),
    Operator::new("Or", 2..=2, |_| kernel(Logic(Pairwise::Or))),
    Operator::new("PRelu", 2..=2, composed::prelu),
    Operator::new("Pow", 2..=2, |_| kernel(Binary::Pow)),
    Operator::new("RandomNormal", 0..=0, |a| random::shaped(random::normal(a)?, a)),
    Operator::new("RandomNormalLike", 1..=1, |a| random::like(random::normal(a)?, a)),
    Operator::new("RandomUniform", 0..=0, |a| random::shaped(random::uniform(a)?, a)),
    Operator::new("RandomUniformLike", 1..=1, |a| random::like(random::uniform(a)?, a)),
    Operator::new("Reciprocal", 1..=1, |_| kernel(Function::Reciprocal)),
    Operator::new("Relu", 1..=1, composed::relu),
    Operator::new("Round", 1..=1, |_| kernel(Function::Round)),
    Operator::new("Selu", 1..=1, |a| kernel(unary::selu(a)?)),
    Operator::new("Shrink", 1..=1, composed::shrink),
    Operator::new("Sigmoid", 1..=1, |_| kernel(Unary(Activation::Sigmoid))),
    Operator::new("Sign", 1..=1, composed::sign),
    Operator::new("Sin", 1..=1, |_| kernel(Function::Sin)),
    Operator::new("Sinh", 1..=1, |_| kernel(Function::Sinh)),
    Operator::new("Softplus", 1..=1, |_| kernel(Function::Softplus)),
    Operator::new("Softsign", 1..=1, |_| kernel(Function::Softsign)),
    Operator::new("Sqrt", 1..=1, |_| kernel(Unary(Activation::Sqrt))),
    Operator::new("Sub", 2..=2, |_| kernel(Binary::Sub)),
    Operator::new("Sum", 1..=ANY, composed::sum),
    Operator::new("SwiGLU", 2..=2, |a| composed::gated("Swish", unary::swish(a, 1.0)?)),
    Operator::new("Swish", 1..=1, |a| kernel(unary::swish(a, 1.0)?)),
    Operator::new("Tan", 1..=1, |_| kernel(Function::Tan)),
    Operator::new("Tanh", 1..=1, |_| kernel(Unary(Activation::Tanh))),
    Operator::new("ThresholdedRelu", 1..=1, |a| kernel(unary::thresholded_relu(a)?)),
    Operator::new("Where", 3..=3, |_| kernel(Where)),
    Operator::new("Xor", 2..=2, |_| kernel(Logic(Pairwise::Xor))),
    Operator::new("BiasGelu", 2..=2, |_| composed::biased(Activation::Gelu)).of(MICROSOFT),
    Operator::new("FastGelu", 1..=2, |_| composed::biased(Activation::GeluTanh)).of(MICROSOFT),
    Operator::new("Gelu", 1..=1, |_| kernel(Unary(Activation::Gelu))).of(MICROSOFT),
    Operator::new("QuickGelu", 1..=1, |a| kernel(unary::swish(a, 1.702)?)).of(MICROSOFT),
];

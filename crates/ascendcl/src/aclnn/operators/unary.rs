//! Functions of one element.

use despina_nn::unary::*;

use crate::aclnn::prelude::*;

operators! { |g|
    /// `torch.abs`
    "abs" Abs(self_: Tensor, out: Output) => g.write(out, numeric(g, "Abs", self_)?);

    /// `torch.neg`
    "neg" Neg(self_: Tensor, out: Output) => g.write(out, numeric(g, "Neg", self_)?);
    "neg" InplaceNeg(selfRef: InPlace) => g.update(selfRef, |x| numeric(g, "Neg", x));

    /// `torch.sign`
    "sign" Sign(self_: Tensor, out: Output) => g.write(out, sign(g, self_)?);

    /// `torch.floor`
    "floor" Floor(self_: Tensor, out: Output) => g.write(out, rounding(g, "Floor", self_)?);
    "floor" InplaceFloor(selfRef: InPlace) => g.update(selfRef, |x| rounding(g, "Floor", x));

    /// `torch.ceil`
    "ceil" Ceil(self_: Tensor, out: Output) => g.write(out, rounding(g, "Ceil", self_)?);
    "ceil" InplaceCeil(selfRef: InPlace) => g.update(selfRef, |x| rounding(g, "Ceil", x));

    /// `torch.round`
    "round" Round(self_: Tensor, out: Output) => g.write(out, rounding(g, "Round", self_)?);
    "round" InplaceRound(selfRef: InPlace) => g.update(selfRef, |x| rounding(g, "Round", x));

    /// `torch.sqrt`
    "sqrt" Sqrt(self_: Tensor, out: Output) => g.write(out, function(g, "Sqrt", self_)?);
    "sqrt" InplaceSqrt(selfRef: InPlace) => g.update(selfRef, |x| function(g, "Sqrt", x));

    /// `torch.reciprocal`
    "reciprocal" Reciprocal(self_: Tensor, out: Output)
        => g.write(out, function(g, "Reciprocal", self_)?);
    "reciprocal" InplaceReciprocal(selfRef: InPlace)
        => g.update(selfRef, |x| function(g, "Reciprocal", x));

    /// `torch.exp`
    "exp" Exp(self_: Tensor, out: Output) => g.write(out, function(g, "Exp", self_)?);
    "exp" InplaceExp(selfRef: InPlace) => g.update(selfRef, |x| function(g, "Exp", x));

    /// `torch.expm1`
    "expm1" Expm1(self_: Tensor, out: Output) => g.write(out, function(g, "Expm1", self_)?);

    /// `torch.log`
    "log" Log(self_: Tensor, out: Output) => g.write(out, function(g, "Log", self_)?);
    "log" InplaceLog(selfRef: InPlace) => g.update(selfRef, |x| function(g, "Log", x));

    /// `torch.log1p`
    "log1p" Log1p(self_: Tensor, out: Output) => g.write(out, function(g, "Log1p", self_)?);

    /// `torch.sin`
    "sin" Sin(self_: Tensor, out: Output) => g.write(out, function(g, "Sin", self_)?);
    "sin" InplaceSin(selfRef: InPlace) => g.update(selfRef, |x| function(g, "Sin", x));

    /// `torch.cos`
    "cos" Cos(self_: Tensor, out: Output) => g.write(out, function(g, "Cos", self_)?);
    "cos" InplaceCos(selfRef: InPlace) => g.update(selfRef, |x| function(g, "Cos", x));

    /// `torch.tan`
    "tan" Tan(self_: Tensor, out: Output) => g.write(out, function(g, "Tan", self_)?);

    /// `torch.asin`
    "asin" Asin(self_: Tensor, out: Output) => g.write(out, function(g, "Asin", self_)?);

    /// `torch.acos`
    "acos" Acos(self_: Tensor, out: Output) => g.write(out, function(g, "Acos", self_)?);

    /// `torch.atan`
    "atan" Atan(self_: Tensor, out: Output) => g.write(out, function(g, "Atan", self_)?);

    /// `torch.sinh`
    "sinh" Sinh(self_: Tensor, out: Output) => g.write(out, function(g, "Sinh", self_)?);

    /// `torch.cosh`
    "cosh" Cosh(self_: Tensor, out: Output) => g.write(out, function(g, "Cosh", self_)?);

    /// `torch.tanh`
    "tanh" Tanh(self_: Tensor, out: Output) => g.write(out, function(g, "Tanh", self_)?);
    "tanh" InplaceTanh(selfRef: InPlace) => g.update(selfRef, |x| function(g, "Tanh", x));

    /// `torch.erf`
    "erf" Erf(self_: Tensor, out: Output) => g.write(out, function(g, "Erf", self_)?);
    "erf" InplaceErf(selfRef: InPlace) => g.update(selfRef, |x| function(g, "Erf", x));

    /// `torch.sigmoid`
    "sigmoid" Sigmoid(self_: Tensor, out: Output) => g.write(out, function(g, "Sigmoid", self_)?);
    "sigmoid" InplaceSigmoid(selfRef: InPlace)
        => g.update(selfRef, |x| function(g, "Sigmoid", x));

    /// `torch.rsqrt`
    "rsqrt" Rsqrt(self_: Tensor, out: Output) => g.write(out, rsqrt(g, self_)?);
    "rsqrt" InplaceRsqrt(selfRef: InPlace) => g.update(selfRef, |x| rsqrt(g, x));
}

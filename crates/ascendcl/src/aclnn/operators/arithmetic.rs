//! Arithmetic on two tensors or more.

use despina_nn::arithmetic::*;

use crate::aclnn::prelude::*;

operators! { |g|
    /// `torch.add`
    "add" Add(self_: Tensor, other: Tensor, alpha: Scalar, out: Output)
        => g.write(out, add(g, self_, other, alpha)?);
    "add" InplaceAdd(selfRef: InPlace, other: Tensor, alpha: Scalar)
        => g.update(selfRef, |x| add(g, x, other, alpha));

    /// `torch.add`
    "add" Adds(self_: Tensor, other: Scalar, alpha: Scalar, out: Output)
        => g.write(out, add(g, self_, other, alpha)?);
    "add" InplaceAdds(selfRef: InPlace, other: Scalar, alpha: Scalar)
        => g.update(selfRef, |x| add(g, x, other, alpha));

    /// `torch.sub`
    "sub" Sub(self_: Tensor, other: Tensor, alpha: Scalar, out: Output)
        => g.write(out, sub(g, self_, other, alpha)?);
    "sub" InplaceSub(selfRef: InPlace, other: Tensor, alpha: Scalar)
        => g.update(selfRef, |x| sub(g, x, other, alpha));

    /// `torch.sub`
    "sub" Subs(self_: Tensor, other: Scalar, alpha: Scalar, out: Output)
        => g.write(out, sub(g, self_, other, alpha)?);
    "sub" InplaceSubs(selfRef: InPlace, other: Scalar, alpha: Scalar)
        => g.update(selfRef, |x| sub(g, x, other, alpha));

    /// `torch.mul`
    "mul" Mul(self_: Tensor, other: Tensor, out: Output) => g.write(out, mul(g, self_, other)?);
    "mul" InplaceMul(selfRef: InPlace, other: Tensor) => g.update(selfRef, |x| mul(g, x, other));

    /// `torch.mul`
    "mul" Muls(self_: Tensor, other: Scalar, out: Output) => g.write(out, mul(g, self_, other)?);
    "mul" InplaceMuls(selfRef: InPlace, other: Scalar) => g.update(selfRef, |x| mul(g, x, other));

    /// `torch.div`
    "div" Div(self_: Tensor, other: Tensor, out: Output) => g.write(out, div(g, self_, other)?);
    "div" InplaceDiv(selfRef: InPlace, other: Tensor) => g.update(selfRef, |x| div(g, x, other));

    /// `torch.div`
    "div" Divs(self_: Tensor, other: Scalar, out: Output) => g.write(out, div(g, self_, other)?);
    "div" InplaceDivs(selfRef: InPlace, other: Scalar) => g.update(selfRef, |x| div(g, x, other));

    /// `torch.div`. `mode` 0 does not round, 1 truncates and 2 rounds down
    "div" DivMod(self_: Tensor, other: Tensor, mode: i32, out: Output)
        => g.write(out, div_rounded(g, self_, other, mode)?);
    "div" InplaceDivMod(selfRef: InPlace, other: Tensor, mode: i32)
        => g.update(selfRef, |x| div_rounded(g, x, other, mode));

    /// `torch.div`. `mode` 0 does not round, 1 truncates and 2 rounds down
    "div" DivMods(self_: Tensor, other: Scalar, mode: i32, out: Output)
        => g.write(out, div_rounded(g, self_, other, mode)?);
    "div" InplaceDivMods(selfRef: InPlace, other: Scalar, mode: i32)
        => g.update(selfRef, |x| div_rounded(g, x, other, mode));

    /// `torch.pow`
    "pow_tensor_tensor" PowTensorTensor(self_: Tensor, exponent: Tensor, out: Output)
        => g.write(out, pow(g, self_, exponent)?);
    "pow_tensor_tensor" InplacePowTensorTensor(selfRef: InPlace, exponent: Tensor)
        => g.update(selfRef, |x| pow(g, x, exponent));

    /// `torch.pow`
    "pow" PowTensorScalar(self_: Tensor, exponent: Scalar, out: Output)
        => g.write(out, pow(g, self_, exponent)?);
    "pow" InplacePowTensorScalar(selfRef: InPlace, exponent: Scalar)
        => g.update(selfRef, |x| pow(g, x, exponent));

    /// `torch.pow`
    "pow" PowScalarTensor(self_: Scalar, exponent: Tensor, out: Output)
        => g.write(out, pow(g, self_, exponent)?);

    /// `torch.maximum`
    "maximum" Maximum(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, maximum(g, self_, other)?);

    /// `torch.minimum`
    "minimum" Minimum(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, minimum(g, self_, other)?);

    /// `torch.clamp`
    "clamp" Clamp(self_: Tensor, min: Option<Scalar>, max: Option<Scalar>, out: Output)
        => g.write(out, clamp(g, self_, min, max)?);

    /// `torch.clamp_min`
    "clamp" ClampMin(self_: Tensor, min: Scalar, out: Output)
        => g.write(out, clamp(g, self_, Some(min), None)?);

    /// `torch.clamp_max`
    "clamp" ClampMax(self_: Tensor, max: Scalar, out: Output)
        => g.write(out, clamp(g, self_, None, Some(max))?);
    "clamp" InplaceClampMax(selfRef: InPlace, max: Scalar)
        => g.update(selfRef, |x| clamp(g, x, None, Some(max)));

    /// `torch.addcmul`
    "addcmul" Addcmul(self_: Tensor, tensor1: Tensor, tensor2: Tensor, value: Scalar, out: Output)
        => g.write(out, addcmul(g, self_, tensor1, tensor2, value)?);
    "addcmul" InplaceAddcmul(selfRef: InPlace, tensor1: Tensor, tensor2: Tensor, value: Scalar)
        => g.update(selfRef, |x| addcmul(g, x, tensor1, tensor2, value));

    /// `torch.addcdiv`
    "addcdiv" Addcdiv(self_: Tensor, tensor1: Tensor, tensor2: Tensor, value: Scalar, out: Output)
        => g.write(out, addcdiv(g, self_, tensor1, tensor2, value)?);
    "addcdiv" InplaceAddcdiv(selfRef: InPlace, tensor1: Tensor, tensor2: Tensor, value: Scalar)
        => g.update(selfRef, |x| addcdiv(g, x, tensor1, tensor2, value));
}

//! The activations of neural networks.

use despina_nn::activation::*;
use despina_nn::unary::numeric;

use crate::aclnn::prelude::*;

fn form(approximate: i64, forms: [Gelu; 2]) -> Result<Gelu> {
    ensure!(matches!(approximate, 0 | 1), InvalidInput, "approximate is {approximate}, not 0 or 1");
    Ok(forms[approximate as usize])
}

operators! { |g|
    /// `F.relu`
    "relu" Relu(self_: Tensor, out: Output) => g.write(out, numeric(g, "Relu", self_)?);
    "relu" InplaceRelu(selfRef: InPlace) => g.update(selfRef, |x| numeric(g, "Relu", x));

    /// `F.silu`
    "silu" Silu(self_: Tensor, out: Output) => g.write(out, silu(g, self_)?);

    /// `F.mish`
    "mish" Mish(self_: Tensor, out: Output) => g.write(out, mish(g, self_)?);

    /// `F.gelu`, with the error function
    "gelu" Gelu(self_: Tensor, out: Output) => g.write(out, gelu(g, self_, Gelu::Erf)?);

    /// `F.gelu`. `approximate` is 0 for the error function and 1 for tanh
    "gelu_v2" GeluV2(self_: Tensor, approximate: i64, out: Output)
        => g.write(out, gelu(g, self_, form(approximate, [Gelu::Erf, Gelu::Tanh])?)?);

    /// `F.hardsigmoid`
    "hardsigmoid" Hardsigmoid(self_: Tensor, out: Output) => g.write(out, hard_sigmoid(g, self_)?);
    "hardsigmoid" InplaceHardsigmoid(selfRef: InPlace)
        => g.update(selfRef, |x| hard_sigmoid(g, x));

    /// `F.hardswish`
    "hardswish" Hardswish(self_: Tensor, out: Output) => g.write(out, hard_swish(g, self_)?);
    "hardswish" InplaceHardswish(selfRef: InPlace) => g.update(selfRef, |x| hard_swish(g, x));

    /// `F.leaky_relu`
    "leaky_relu" LeakyRelu(self_: Tensor, negativeSlope: Scalar, out: Output)
        => g.write(out, leaky_relu(g, self_, negativeSlope)?);
    "leaky_relu" InplaceLeakyRelu(selfRef: InPlace, negativeSlope: Scalar)
        => g.update(selfRef, |x| leaky_relu(g, x, negativeSlope));

    /// `scale * x` above zero, and `scale * alpha * expm1(inputScale * x)` below
    "elu" Elu(self_: Tensor, alpha: Scalar, scale: Scalar, inputScale: Scalar, out: Output)
        => g.write(out, elu(g, self_, alpha, scale, inputScale)?);
    "elu" InplaceElu(selfRef: InPlace, alpha: Scalar, scale: Scalar, inputScale: Scalar)
        => g.update(selfRef, |x| elu(g, x, alpha, scale, inputScale));

    /// `F.softplus`
    "softplus" Softplus(self_: Tensor, beta: Scalar, threshold: Scalar, out: Output)
        => g.write(out, softplus(g, self_, beta, threshold)?);

    /// `F.threshold`
    "threshold" Threshold(self_: Tensor, limit: Scalar, value: Scalar, out: Output)
        => g.write(out, threshold(g, self_, limit, value)?);
    "threshold" InplaceThreshold(selfRef: InPlace, limit: Scalar, value: Scalar)
        => g.update(selfRef, |x| threshold(g, x, limit, value));

    /// The SiLU of the first half of `dim`, times the second half
    "swi_glu" SwiGlu(self_: Tensor, dim: i64, out: Output) => g.write(out, swiglu(g, self_, dim)?);

    /// The GELU of one half of `dim`, times the other half; and that GELU. `approximate` is 0 for
    /// tanh and 1 for the error function
    "geglu" GeGluV3(
        self_: Tensor, dim: i64, approximate: i64, activateLeft: bool, out: Output, outGelu: Output
    ) => {
        let form = form(approximate, [Gelu::Tanh, Gelu::Erf])?;
        let [product, gate] = geglu(g, self_, dim, form, activateLeft)?;
        g.write(out, product)?;
        g.write(outGelu, gate)
    };
}

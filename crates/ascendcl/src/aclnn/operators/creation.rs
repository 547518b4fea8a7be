//! Operators that give a tensor all its contents.

use despina_nn::creation::*;

use crate::aclnn::prelude::*;

operators! { |g|
    /// `Tensor.to`. A float beyond the range of an integer type gives the nearest limit
    "cast" Cast(self_: Tensor, dtype: DType, out: Output) => {
        g.expect_output_type(out, dtype)?;
        g.write(out, g.convert(self_, dtype)?)
    };

    /// `Tensor.copy_`
    "copy" InplaceCopy(selfRef: InPlace, src: Tensor) => g.update(selfRef, |x| copy(g, x, src));

    /// `Tensor.zero_`
    "zero" InplaceZero(selfRef: InPlace) => g.update(selfRef, |x| full_like(g, x, 0.into()));

    /// `Tensor.fill_`
    "fill_scalar" InplaceFillScalar(selfRef: InPlace, value: Scalar)
        => g.update(selfRef, |x| full_like(g, x, value));

    /// `torch.arange`
    "arange" Arange(start: Scalar, end: Scalar, step: Scalar, out: Output)
        => g.write(out, arange(g, [start, end, step], out)?);
}

//! Operators that read or write the elements that indices name.

use despina_nn::indexing::*;

use crate::aclnn::prelude::*;

operators! { |g|
    /// `F.embedding`
    "embedding" Embedding(weight: Tensor, indices: Tensor, out: Output)
        => g.write(out, embedding(g, weight, indices)?);

    /// `torch.index_select`
    "index_select" IndexSelect(self_: Tensor, dim: i64, index: Tensor, out: Output)
        => g.write(out, index_select(g, self_, dim, index)?);

    /// Slices along `dim`, whose place the axes of `index` take
    "gather_v2" GatherV2(self_: Tensor, dim: i64, index: Tensor, out: Output)
        => g.write(out, take_slices(g, self_, dim, index)?);

    /// `torch.gather`
    "gather" Gather(self_: Tensor, dim: i64, index: Tensor, out: Output)
        => g.write(out, gather(g, self_, dim, index)?);

    /// `torch.scatter`. `reduce` is 0 to replace, 1 to add and 2 to multiply
    "scatter" Scatter(self_: Tensor, dim: i64, index: Tensor, src: Tensor, reduce: i64, out: Output)
        => g.write(out, scatter(g, self_, dim, index, src, reduce)?);
    "scatter" InplaceScatter(selfRef: InPlace, dim: i64, index: Tensor, src: Tensor, reduce: i64)
        => g.update(selfRef, |x| scatter(g, x, dim, index, src, reduce));

    /// As Scatter, with one value for all the places
    "scatter" ScatterValue(
        self_: Tensor, dim: i64, index: Tensor, value: Scalar, reduce: i64, out: Output
    ) => g.write(out, scatter_value(g, self_, dim, index, value, reduce)?);

    /// `Tensor.index_copy_`. It touches only the slices that it replaces
    "index_copy" InplaceIndexCopy(selfRef: InPlace, dim: i64, index: Tensor, source: Tensor)
        => index_copy(g, selfRef, dim, index, source);

    /// `Tensor.index_fill_`
    "index_fill_tensor" InplaceIndexFillTensor(
        selfRef: InPlace, dim: i64, index: Ints, value: Scalar
    ) => index_fill(g, selfRef, dim, &index, value);
}

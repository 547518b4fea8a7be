//! Reductions, and operators that pick elements by their order.

use despina_nn::ordering::*;
use despina_nn::reduction::*;
use despina_nn::{Graph, Wire};

use crate::aclnn::prelude::*;

fn write_picked(g: &Graph, [values, indices]: [Output; 2], picked: [Wire; 2]) -> Result<()> {
    g.write(values, picked[0])?;
    g.write_indices(indices, picked[1])
}

fn extreme_along(g: &Graph, x: Wire, dim: i64, keep: bool, largest: bool) -> Result<[Wire; 2]> {
    Ok([extreme(g, x, &[dim], keep, largest)?, arg_extreme(g, x, dim, keep, largest)?])
}

operators! { |g|
    /// `torch.sum`
    "reduce_sum" ReduceSum(self_: Tensor, dims: Ints, keepDims: bool, dtype: DType, out: Output)
        => g.write(out, sum(g, self_, &dims, keepDims, dtype)?);

    /// The sum of several tensors, which broadcast
    "sum" Sum(tensors: Tensors, out: Output) => g.write(out, sum_of_list(g, &tensors)?);

    /// `torch.mean`
    "mean" Mean(self_: Tensor, dim: Ints, keepDim: bool, dtype: DType, out: Output)
        => g.write(out, mean(g, self_, &dim, keepDim, dtype)?);

    /// `torch.prod` of all the elements
    "prod" Prod(self_: Tensor, dtype: DType, out: Output)
        => g.write_elements(out, product(g, self_, &[], false, dtype)?);

    /// `torch.prod`
    "prod" ProdDim(self_: Tensor, dim: i64, keepDim: bool, dtype: DType, out: Output)
        => g.write(out, product(g, self_, &[dim], keepDim, dtype)?);

    /// `torch.cumsum`
    "cumsum" Cumsum(self_: Tensor, dim: i64, dtype: DType, out: Output)
        => g.write(out, cumsum(g, self_, dim, dtype)?);

    /// `torch.linalg.vector_norm`
    "norm" Norm(self_: Tensor, p: Scalar, dim: Ints, keepDim: bool, out: Output)
        => g.write(out, norm(g, self_, p, &dim, keepDim)?);

    /// `torch.max` of all the elements
    "max" Max(self_: Tensor, out: Output)
        => g.write_elements(out, extreme(g, self_, &[], false, true)?);

    /// `torch.min` of all the elements
    "min" Min(self_: Tensor, out: Output)
        => g.write_elements(out, extreme(g, self_, &[], false, false)?);

    /// `torch.amax`
    "amax" Amax(self_: Tensor, dim: Ints, keepDim: bool, out: Output)
        => g.write(out, extreme(g, self_, &dim, keepDim, true)?);

    /// `torch.amin`
    "amin" Amin(self_: Tensor, dim: Ints, keepDim: bool, out: Output)
        => g.write(out, extreme(g, self_, &dim, keepDim, false)?);

    /// `torch.argmax`
    "argmax" ArgMax(self_: Tensor, dim: i64, keepDim: bool, out: Output)
        => g.write_indices(out, arg_extreme(g, self_, dim, keepDim, true)?);

    /// `torch.argmin`
    "argmin" ArgMin(self_: Tensor, dim: i64, keepDim: bool, out: Output)
        => g.write_indices(out, arg_extreme(g, self_, dim, keepDim, false)?);

    /// `torch.max` along an axis
    "max_dim" MaxDim(self_: Tensor, dim: i64, keepDim: bool, out: Output, indices: Output)
        => write_picked(g, [out, indices], extreme_along(g, self_, dim, keepDim, true)?);

    /// `torch.min` along an axis
    "min_dim" MinDim(self_: Tensor, dim: i64, keepDim: bool, out: Output, indices: Output)
        => write_picked(g, [out, indices], extreme_along(g, self_, dim, keepDim, false)?);

    /// `torch.topk`. It always sorts
    "topk" Topk(
        self_: Tensor, k: i64, dim: i64, largest: bool, sorted: bool,
        valuesOut: Output, indicesOut: Output
    ) => {
        let _ = sorted;
        write_picked(g, [valuesOut, indicesOut], top(g, self_, k, dim, largest)?)
    };

    /// `torch.sort`. It is always stable
    "sort" Sort(
        self_: Tensor, stable: bool, dim: i64, descending: bool,
        valuesOut: Output, indicesOut: Output
    ) => {
        let _ = stable;
        write_picked(g, [valuesOut, indicesOut], sort(g, self_, dim, descending)?)
    };

    /// `torch.argsort`, stable
    "argsort" Argsort(self_: Tensor, dim: i64, descending: bool, out: Output)
        => g.write_indices(out, sort(g, self_, dim, descending)?[1]);
}

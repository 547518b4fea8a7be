//! Comparisons, booleans, and choices by them.

use despina_nn::logic::*;

use crate::aclnn::prelude::*;

operators! { |g|
    /// `torch.eq`
    "eq_tensor" EqTensor(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, compare(g, "Equal", self_, other)?);

    /// `torch.eq`
    "eq_scalar" EqScalar(self_: Tensor, other: Scalar, out: Output)
        => g.write(out, compare(g, "Equal", self_, other)?);

    /// `torch.ne`
    "ne_tensor" NeTensor(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, not_equal(g, self_, other)?);

    /// `torch.ne`
    "ne_scalar" NeScalar(self_: Tensor, other: Scalar, out: Output)
        => g.write(out, not_equal(g, self_, other)?);

    /// `torch.lt`
    "lt_tensor" LtTensor(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, compare(g, "Less", self_, other)?);

    /// `torch.lt`
    "lt_scalar" LtScalar(self_: Tensor, other: Scalar, out: Output)
        => g.write(out, compare(g, "Less", self_, other)?);

    /// `torch.le`
    "le_tensor" LeTensor(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, compare(g, "LessOrEqual", self_, other)?);

    /// `torch.le`
    "le_scalar" LeScalar(self_: Tensor, other: Scalar, out: Output)
        => g.write(out, compare(g, "LessOrEqual", self_, other)?);

    /// `torch.gt`
    "gt_tensor" GtTensor(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, compare(g, "Greater", self_, other)?);

    /// `torch.gt`
    "gt_scalar" GtScalar(self_: Tensor, other: Scalar, out: Output)
        => g.write(out, compare(g, "Greater", self_, other)?);

    /// `torch.ge`
    "ge_tensor" GeTensor(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, compare(g, "GreaterOrEqual", self_, other)?);

    /// `torch.ge`
    "ge_scalar" GeScalar(self_: Tensor, other: Scalar, out: Output)
        => g.write(out, compare(g, "GreaterOrEqual", self_, other)?);

    /// `torch.logical_not`
    "logical_not" LogicalNot(self_: Tensor, out: Output)
        => g.write(out, logical(g, "Not", [self_])?);
    "logical_not" InplaceLogicalNot(selfRef: InPlace)
        => g.update(selfRef, |x| logical(g, "Not", [x]));

    /// `torch.logical_and`
    "logical_and" LogicalAnd(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, logical(g, "And", [self_, other])?);

    /// `torch.logical_or`
    "logical_or" LogicalOr(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, logical(g, "Or", [self_, other])?);

    /// `torch.logical_xor`
    "logical_xor" LogicalXor(self_: Tensor, other: Tensor, out: Output)
        => g.write(out, logical(g, "Xor", [self_, other])?);

    /// `torch.where`
    "s_where" SWhere(condition: Tensor, self_: Tensor, other: Tensor, out: Output)
        => g.write(out, select(g, condition, self_, other)?);

    /// `Tensor.masked_fill_`
    "masked_fill_scalar" InplaceMaskedFillScalar(selfRef: InPlace, mask: Tensor, value: Scalar)
        => g.update(selfRef, |x| masked_fill(g, x, mask, value));
}

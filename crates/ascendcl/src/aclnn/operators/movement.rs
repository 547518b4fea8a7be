//! Operators that move elements in a pattern that follows from the shapes.

use despina_nn::movement::*;

use crate::aclnn::prelude::*;

operators! { |g|
    /// `torch.cat`
    "cat" Cat(tensors: Tensors, dim: i64, out: Output)
        => g.write(out, cat(g, &tensors, dim)?);

    /// `torch.stack`
    "stack" Stack(tensors: Tensors, dim: i64, out: Output)
        => g.write(out, stack(g, &tensors, dim)?);

    /// `torch.permute`
    "permute" Permute(self_: Tensor, dims: Ints, out: Output)
        => g.write(out, permute(g, self_, &dims)?);

    /// `torch.flip`
    "flip" Flip(self_: Tensor, dims: Ints, out: Output) => g.write(out, flip(g, self_, &dims)?);

    /// `Tensor.repeat`
    "repeat" Repeat(self_: Tensor, repeats: Ints, out: Output)
        => g.write(out, repeat(g, self_, &repeats)?);

    /// `torch.repeat_interleave`
    "repeat_interleave" RepeatInterleaveIntWithDim(
        self_: Tensor, repeats: i64, dim: i64, outputSize: i64, out: Output
    ) => g.write(out, repeat_interleave(g, self_, repeats, dim, outputSize)?);

    /// `self[start:end:step]` along `dim`
    "slice" Slice(self_: Tensor, dim: i64, start: i64, end: i64, step: i64, out: Output)
        => g.write(out, slice(g, self_, dim, [start, end, step])?);

    /// `torch.roll`
    "roll" Roll(self_: Tensor, shifts: Ints, dims: Ints, out: Output)
        => g.write(out, roll(g, self_, &shifts, &dims)?);

    /// `F.pad` with a constant
    "constant_pad_nd" ConstantPadNd(self_: Tensor, pad: Ints, value: Scalar, out: Output)
        => g.write(out, constant_pad(g, self_, &pad, value)?);

    /// `F.pad` by reflection. No padding may be negative
    "reflection_pad1d" ReflectionPad1d(self_: Tensor, padding: Ints, out: Output)
        => g.write(out, reflection_pad(g, self_, &padding, 1)?);

    /// `F.pad` by reflection. No padding may be negative
    "reflection_pad2d" ReflectionPad2d(self_: Tensor, padding: Ints, out: Output)
        => g.write(out, reflection_pad(g, self_, &padding, 2)?);

    /// `torch.tril`
    "tril" Tril(self_: Tensor, diagonal: i64, out: Output)
        => g.write(out, triangle(g, self_, diagonal, false)?);
    "tril" InplaceTril(selfRef: InPlace, diagonal: i64)
        => g.update(selfRef, |x| triangle(g, x, diagonal, false));

    /// `torch.triu`
    "triu" Triu(self_: Tensor, diagonal: i64, out: Output)
        => g.write(out, triangle(g, self_, diagonal, true)?);
    "triu" InplaceTriu(selfRef: InPlace, diagonal: i64)
        => g.update(selfRef, |x| triangle(g, x, diagonal, true));
}

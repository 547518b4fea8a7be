//! Matrix products, and triangular systems.

use despina_nn::product::*;
use despina_nn::quantized::weight_quant_matmul;
use despina_nn::solve::{Triangle, triangular_solve};
use despina_tensor::shape::byte_size;

use crate::aclnn::arrays::Values;
use crate::aclnn::prelude::*;
use crate::aclnn::special::{Absent, CubeMath, Weights};
use crate::aclnn::tensor::element_type;
use crate::boundary::{Out, export};
use crate::failure::require;
use crate::handle::Handle;
use crate::types::Tag;

operators! { |g|
    /// `torch.matmul`
    "matmul" Matmul(self_: Tensor, mat2: Tensor, out: Output, cubeMathType: CubeMath)
        => g.write(out, matmul(g, self_, mat2)?);

    /// `torch.mm`
    "mm" Mm(self_: Tensor, mat2: Tensor, out: Output, cubeMathType: CubeMath)
        => g.write(out, matmul_of_ranks(g, self_, mat2, [2, 2])?);

    /// `torch.bmm`. A batch of 1 broadcasts
    "batch_matmul" BatchMatMul(self_: Tensor, mat2: Tensor, out: Output, cubeMathType: CubeMath)
        => g.write(out, matmul_of_ranks(g, self_, mat2, [3, 3])?);

    /// `torch.mv`
    "mv" Mv(self_: Tensor, vec: Tensor, out: Output, cubeMathType: CubeMath)
        => g.write(out, matmul_of_ranks(g, self_, vec, [2, 1])?);

    /// `torch.addmm`
    "addmm" Addmm(
        self_: Tensor, mat1: Tensor, mat2: Tensor, beta: Scalar, alpha: Scalar, out: Output,
        cubeMathType: CubeMath
    ) => g.write(out, add_product(g, self_, [mat1, mat2], 2, [beta, alpha])?);

    /// `torch.baddbmm`
    "baddbmm" Baddbmm(
        self_: Tensor, batch1: Tensor, batch2: Tensor, beta: Scalar, alpha: Scalar, out: Output,
        cubeMathType: CubeMath
    ) => g.write(out, add_product(g, self_, [batch1, batch2], 3, [beta, alpha])?);

    /// `torch.outer`
    "ger" Ger(self_: Tensor, vec2: Tensor, out: Output) => g.write(out, outer(g, self_, vec2)?);

    /// `x @ ((weight + antiquantOffset) * antiquantScale) + bias`, with `int8` or `int4` weights.
    /// The scales are for all, for each column, or for each column in each group of rows
    "weight_quant_batch_matmul_v2" WeightQuantBatchMatmulV2(
        x: Tensor, weight: Weights, antiquantScale: Tensor, antiquantOffset: Option<Tensor>,
        quantScale: Absent<Tensor>, quantOffset: Absent<Tensor>, bias: Option<Tensor>,
        antiquantGroupSize: i32, y: Output
    ) => {
        let (operands, group) = ([x, weight.0, antiquantScale], antiquantGroupSize.into());
        g.write(y, weight_quant_matmul(g, operands, antiquantOffset, bias, group)?)
    };

    /// Brings weights into the form that products take. Here that is the form that they have
    "trans_matmul_weight" TransMatmulWeight(mmWeightRef: InPlace) => {
        let weight = mmWeightRef.value;
        ensure!(g.rank(weight)? >= 2, InvalidInput, "{} must have two axes or more", g.name(weight));
        Ok(())
    };

    /// `torch.triangular_solve`
    "triangular_solve" TriangularSolve(
        self_: Tensor, A: Tensor, upper: bool, transpose: bool, unitriangular: bool,
        xOut: Output, mOut: Output
    ) => {
        let triangle = Triangle { upper, unit: unitriangular };
        let [solution, matrices] = triangular_solve(g, self_, A, triangle, transpose)?;
        g.write(xOut, solution)?;
        g.write(mOut, matrices)
    };
}

export! {
    fn aclnnCalculateMatmulWeightSizeV2(
        tensorShape: Handle<Values<i64>>,
        dataType: Tag,
        weightTensorSize: Out<u64>,
    ) {
        let shape = &tensorShape.0;
        let valid = shape.len() >= 2 && shape.iter().all(|&size| size >= 0);
        require!(valid, InvalidParam, "tensorShape {shape:?} is not that of matrices");
        let (shape, dtype) = (Vec::from_iter(shape.iter().map(|&n| n as usize)), element_type(dataType)?);
        weightTensorSize.set((byte_size(dtype, &shape)? / dtype.size()) as u64)
    }
}

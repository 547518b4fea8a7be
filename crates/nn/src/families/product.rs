//! Matrix products.

use despina_ops::Wire;
use despina_tensor::{DType, Result, ensure};

use super::arithmetic::mul;
use crate::{Graph, Scalar};

/// The type of the product of two tensors, and the product before it is rounded to that.
fn unrounded(g: &Graph, a: Wire, b: Wire) -> Result<(DType, Wire)> {
    let dtype = g.result_type(&[a.into(), b.into()])?;
    let wide = match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::I8 | DType::U8 | DType::I16 | DType::U16 => DType::I32,
        other => other,
    };
    ensure!(dtype != DType::Bool, InvalidInput, "booleans have no matrix product");
    Ok((dtype, g.op("MatMul", [g.convert(a, wide)?, g.convert(b, wide)?])?))
}

pub fn matmul(g: &Graph, a: Wire, b: Wire) -> Result<Wire> {
    let (dtype, product) = unrounded(g, a, b)?;
    g.convert(product, dtype)
}

/// A product whose operands must have these ranks.
pub fn matmul_of_ranks(g: &Graph, a: Wire, b: Wire, ranks: [usize; 2]) -> Result<Wire> {
    g.expect_rank(a, ranks[0])?;
    g.expect_rank(b, ranks[1])?;
    matmul(g, a, b)
}

/// `beta * x + alpha * a @ b`, on operands of one rank. A `beta` of zero hides even a NaN.
pub fn add_product(
    g: &Graph,
    x: Wire,
    [a, b]: [Wire; 2],
    rank: usize,
    [beta, alpha]: [Scalar; 2],
) -> Result<Wire> {
    g.expect_rank(a, rank)?;
    g.expect_rank(b, rank)?;
    let dtype = g.result_type(&[x.into(), a.into(), b.into()])?;
    let is_fraction = |factor: Scalar| factor.real().fract() != 0.0;
    ensure!(
        dtype.is_float() || !(is_fraction(beta) || is_fraction(alpha)),
        InvalidInput,
        "beta and alpha must be whole numbers for {dtype}"
    );
    let (_, product) = unrounded(g, g.convert(a, dtype)?, g.convert(b, dtype)?)?;
    g.expect_broadcast(x, &g.shape(product))?;
    let wide = g.dtype(product);
    let scaled = |x: Wire, factor: Scalar| match factor.real() {
        1.0 => g.convert(x, wide),
        _ => g.op("Mul", [g.convert(x, wide)?, g.convert(factor, wide)?]),
    };
    let sum = match beta.real() {
        0.0 => scaled(product, alpha)?,
        _ => g.op("Add", [scaled(product, alpha)?, scaled(x, beta)?])?,
    };
    g.convert(sum, dtype)
}

pub fn outer(g: &Graph, a: Wire, b: Wire) -> Result<Wire> {
    g.expect_rank(a, 1)?;
    g.expect_rank(b, 1)?;
    mul(g, g.reshape(a, &[g.shape(a)[0], 1])?, b)
}

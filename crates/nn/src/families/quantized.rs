//! Products of floats and integer weights.

use despina_ops::{Fact, Host, Kernel, Op, Operands, Site, Wire};
use despina_tensor::{DType, Result, ensure};

use super::movement::constant_pad;
use crate::Graph;

/// Makes two `int8` of each byte of the last axis, the low half first.
#[derive(Debug)]
struct Nibbles;

impl Op for Nibbles {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let mut shape = inputs[0].shape.clone();
        shape.last_mut().into_iter().for_each(|last| *last = &*last * 2);
        Ok(vec![Fact::new(DType::I8, shape)])
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        Kernel::new(|call| {
            let pairs = call.outputs[0].as_chunks_mut().0;
            for (pair, byte) in pairs.iter_mut().zip(call.inputs.get::<i8>(0)) {
                *pair = [byte << 4 >> 4, byte >> 4].map(i8::cast_unsigned);
            }
        })
    }
}

/// The signed 4-bit numbers in an `int8` tensor, whose bytes each hold two neighbours along `axis`.
pub fn unpack_nibbles(g: &Graph, bytes: Wire, axis: usize) -> Result<Wire> {
    let mut order = Vec::from_iter(0..g.rank(bytes)?);
    let last = order.len() - 1;
    order.swap(axis, last);
    let unpacked = g.apply("Nibbles", Nibbles, &[Some(g.transpose(bytes, &order)?)])?[0];
    g.transpose(unpacked, &order)
}

/// `x @ ((weight + offset) * scale) + bias`. There is a scale for each column in each `group` of
/// rows; with a `group` of zero, one for each column or one for all.
pub fn weight_quant_matmul(
    g: &Graph,
    [x, weight, scale]: [Wire; 3],
    offset: Option<Wire>,
    bias: Option<Wire>,
    group: i64,
) -> Result<Wire> {
    g.expect_type(x, &[DType::F16, DType::BF16, DType::F32])?;
    g.expect_type(weight, &[DType::I8])?;
    g.expect_rank(weight, 2)?;
    ensure!(group >= 0, InvalidInput, "the group size is {group}, and must not be negative");
    let [depth, columns] = [0, 1].map(|axis| g.shape(weight)[axis]);
    let rows = (if group == 0 { depth } else { depth.min(group as usize) }).max(1);
    let groups = if group == 0 { 1 } else { depth.div_ceil(rows) };
    let for_each = |values: Wire, rows: usize| {
        g.float_type(values)?;
        g.expect_broadcast(values, &[rows, columns])?;
        g.expand(g.convert(values, DType::F32)?, &[rows, columns])
    };
    let by_group = |values: Wire| {
        if groups > 1 {
            g.expect_shape(values, &[groups, columns])?;
        }
        g.reshape(for_each(values, groups)?, &[groups, 1, columns])
    };
    let whole_groups = match groups * rows - depth {
        0 => weight,
        missing => constant_pad(g, weight, &[0, 0, 0, missing as i64], 0.into())?,
    };
    let reals = g.convert(g.reshape(whole_groups, &[groups, rows, columns])?, DType::F32)?;
    let reals = offset.map_or(Ok(reals), |offset| g.op("Add", [reals, by_group(offset)?]))?;
    let reals = g.reshape(g.op("Mul", [reals, by_group(scale)?])?, &[groups * rows, columns])?;
    let product = g.op("MatMul", [g.widen(x)?, g.narrow(reals, 0, 0..depth)?])?;
    let add = |bias| g.op("Add", [product, g.reshape(for_each(bias, 1)?, &[columns])?]);
    g.convert(bias.map_or(Ok(product), add)?, g.dtype(x))
}

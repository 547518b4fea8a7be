//! MatMulNBits: floats times weights of a few bits, quantised in blocks.

use despina_kernels::{Arithmetic, BlockProduct, BlockWeights, Packing, Zeros};
use despina_tensor::{DType, Dim, Result, ensure};

use crate::attributes::required;
use crate::fact::expect_shape;
use crate::registry::{Form, expanded};
use crate::{Attributes, BIAS, Fact, Host, Kernel, Op, Operand, Operands, Site};
use crate::{WEIGHTS, elements_mut};

/// The `accuracy_level` that allows the left operand to be rounded to 8 bits.
const INTEGER_LEVEL: i64 = 4;

pub(super) fn read(attributes: &mut Attributes) -> Result<Form> {
    let bits = attributes.int("bits")?.unwrap_or(4);
    ensure!([2, 4, 8].contains(&bits), Unsupported, "bits must be 2, 4 or 8, not {bits}");
    let mut size = |name: &str| -> Result<usize> {
        let value = required(name, attributes.int(name)?)?;
        ensure!((1..=i32::MAX.into()).contains(&value), InvalidModel, "{name} is {value}");
        Ok(value as usize)
    };
    let (depth, columns, block) = (size("K")?, size("N")?, size("block_size")?);
    let valid = block >= 16 && block.is_power_of_two();
    ensure!(valid, InvalidModel, "block_size must be a power of two from 16 on, not {block}");
    let prepacked = attributes.flag("weight_prepacked", false)?;
    ensure!(!prepacked, Unsupported, "weight_prepacked is not supported");
    let coarse = attributes.int("accuracy_level")? == Some(INTEGER_LEVEL);
    expanded(move |g, inputs| {
        ensure!(inputs[4].is_none(), Unsupported, "g_idx is not supported");
        g.in_f32(inputs, |inputs| {
            let has_zeros = inputs[3].is_some();
            let weights = BlockWeights { depth, columns, bits: bits as usize, block, has_zeros };
            let records = g.apply("BlockRecords", BlockRecords(weights), &inputs[1..4])?[0];
            let inputs = [inputs[0], Some(records), inputs[5]];
            g.apply("MatMulNBits", BlockMatMul { weights, coarse }, &inputs)
        })
    })
}

/// Puts the weights, the scale and the zero point of each block side by side.
#[derive(Debug)]
pub struct BlockRecords(BlockWeights);

impl Op for BlockRecords {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (BlockWeights { columns, bits, block, .. }, blocks) = (self.0, self.0.blocks());
        let expect = |role: &str, fact: &Fact, dtype: DType, each: usize| {
            fact.expect_type(&[dtype])?;
            ensure!(fact.count() != Some(0), Unsupported, "empty {role} are not supported");
            let fits = fact.count().is_none_or(|count| count == columns * each);
            ensure!(fits, InvalidModel, "the {role} must be {columns} by {each}, not {fact}");
            Ok(())
        };
        expect("weights", &inputs[0], DType::U8, blocks * block * bits / 8)?;
        expect("scales", &inputs[1], DType::F32, blocks)?;
        match inputs.get(2) {
            Some(zeros) if zeros.dtype == DType::U8 => {
                expect("zero points", zeros, DType::U8, (blocks * bits).div_ceil(8))?;
            }
            Some(zeros) => expect("zero points", zeros, DType::F32, blocks)?,
            None => {}
        }
        Ok(vec![Fact::sized(DType::U8, &[columns, self.0.column_size()])])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (weights, zeros) = (self.0, site.inputs.get(2).map(|zeros| zeros.dtype));
        Kernel::new(move |call| {
            let zeros = match zeros {
                None => Zeros::Middle,
                Some(DType::U8) => Zeros::Packed(call.inputs.get(2)),
                Some(_) => Zeros::Reals(call.inputs.get(2)),
            };
            weights.interleave(call.inputs.get(0), call.inputs.get(1), zeros, call.outputs[0]);
        })
    }

    /// The records are the kernel's own form, which no compiled file should hold.
    fn is_foldable(&self) -> bool {
        false
    }
}

#[derive(Debug)]
pub struct BlockMatMul {
    weights: BlockWeights,
    coarse: bool,
}

impl Op for BlockMatMul {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (left, BlockWeights { depth, columns, .. }) = (&inputs[0], self.weights);
        left.expect_type(&[DType::F32])?;
        let fits = left.shape.last().is_some_and(|last| !last.conflicts_with(&Dim::of(depth)));
        ensure!(fits, InvalidModel, "the last axis of {left} must be K, which is {depth}");
        if let Some(bias) = inputs.get(BIAS) {
            bias.expect_same_type(left)?;
            expect_shape("bias", bias, &[Dim::of(columns)])?;
        }
        Ok(vec![Fact::new(
            DType::F32,
            [&left.shape[..left.rank() - 1], &[Dim::of(columns)]].concat(),
        )])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let (Self { weights, coarse }, sums) = (self, site.outputs[0].count().expect("concrete"));
        let product =
            BlockProduct { weights: *weights, rows: sums / weights.columns, coarse: *coarse };
        let pending = site.packed.is_none().then(|| weights.packing());
        let packed_size = pending.map_or(0, |packing| packing.packed_size(host.isa));
        let kernel = Kernel::new(move |call| {
            let (packed, staged) = call.scratch.split_at_mut(packed_size);
            let mut records = call.inputs.get(WEIGHTS);
            if let Some(packing) = pending {
                packing.pack_bytes(call.cpu, records, packed);
                records = packed;
            }
            let (operands, bias) = ((call.inputs.get(0), records), call.inputs.optional(BIAS));
            product.run(
                call.cpu,
                operands,
                bias,
                elements_mut(staged),
                elements_mut(call.outputs[0]),
            );
        });
        let floats = product.scratch().saturating_add(packed_size / size_of::<f32>());
        kernel.with_scratch(floats).with_products(sums, weights.depth)
    }

    fn operand(&self, index: usize) -> Operand {
        if index == WEIGHTS { Operand::Weights } else { Operand::Data }
    }

    fn packing(&self, _: usize, _: Operands, _: Arithmetic) -> Option<Packing> {
        Some(self.weights.packing())
    }
}

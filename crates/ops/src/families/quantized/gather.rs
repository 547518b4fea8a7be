//! GatherBlockQuantized: it gathers first, so that only those rows are dequantised.

use despina_kernels::unpack_fields;
use despina_tensor::{DType, Dim, Result, ensure, error};

use super::Dequantize;
use crate::builder::Builder;
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Fact, Host, Kernel, Op, Operands, Site, Wire};

pub(super) fn read(attributes: &mut Attributes) -> Result<Form> {
    let mut int =
        |name, default| Ok::<_, despina_tensor::Error>(attributes.int(name)?.unwrap_or(default));
    let (axes, bits) = ([int("gather_axis", 0)?, int("quantize_axis", 1)?], int("bits", 4)?);
    let block = match int("block_size", 128)? {
        0 => i32::MAX.into(),
        block => block,
    };
    ensure!(block > 0, InvalidModel, "block_size is negative");
    expanded(move |g, inputs| {
        let [data, indices, scales] = [0, 1, 2].map(|at| inputs[at].expect("mandatory"));
        let (table, rank) = (g.fact(data), g.rank(data)?);
        let (gathered, quantized) = (table.axis(axes[0])?, table.axis(axes[1])?);
        let gather = |wire, indices| {
            g.op_with("Gather", [wire, indices], &[("axis", Attribute::Int(axes[0]))])
        };
        let (sharing, of_blocks) = if gathered == quantized {
            (
                Dequantize::along(0, Some(1)),
                block_indices(g, indices, &table.shape[gathered], block)?,
            )
        } else {
            let moved = if quantized > gathered { g.rank(indices)? as i64 - 1 } else { 0 };
            (Dequantize::along(quantized as i64 + moved, Some(block)), indices)
        };
        let single = g.fact(scales).count() == Some(1);
        let parameters = |wire| if single { Ok(wire) } else { gather(wire, of_blocks) };
        let (mut values, scales) = (gather(data, indices)?, parameters(scales)?);
        let mut zeros = inputs[3].map(parameters).transpose()?;
        if table.dtype == DType::U8 {
            ensure!([2, 4, 8].contains(&bits), Unsupported, "bits must be 2, 4 or 8, not {bits}");
            let last = bits == 8 || (quantized == rank - 1 && gathered != quantized);
            ensure!(last, Unsupported, "packed data must be quantised along its last axis alone");
            let unpack = |wire, like, centred| -> Result<Wire> {
                Ok(g.apply("Unpack", Unpack { bits: bits as usize, centred }, &[Some(wire), like])?
                    [0])
            };
            values = unpack(values, None, zeros.is_none())?;
            zeros = zeros.map(|zeros| unpack(zeros, Some(scales), false)).transpose()?;
        }
        g.apply("DequantizeLinear", sharing, &[Some(values), Some(scales), zeros])
    })
}

/// The block of each index along an axis of `size`.
fn block_indices(g: &Builder, indices: Wire, size: &Dim, block: i64) -> Result<Wire> {
    let size =
        size.known().ok_or_else(|| error!(Unsupported, "the data must have a fixed shape"))?;
    let number = |value: i64| g.scalar(value as f64, g.dtype(indices));
    g.op("Div", [g.op("Mod", [indices, number(size.max(1))?])?, number(block)?])
}

/// Gives each field of the bytes along the last axis a byte of its own. With a second input, it
/// leaves out those beyond that one's last axis.
#[derive(Debug)]
struct Unpack {
    bits: usize,
    /// Whether it gives `int8`, with the middle of the range as zero.
    centred: bool,
}

impl Op for Unpack {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(&[DType::U8])?;
        let (mut shape, fields) = (inputs[0].shape.clone(), 8 / self.bits as i64);
        if let Some(last) = shape.last_mut() {
            let wanted = inputs.get(1).and_then(|like| like.shape.last().cloned());
            let wanted = wanted.unwrap_or_else(|| &*last * fields);
            let fits = !wanted.ceil_div(fields).conflicts_with(last);
            ensure!(fits, InvalidModel, "{} does not pack rows of {wanted} values", inputs[0]);
            *last = wanted;
        }
        Ok(vec![Fact::new(self.types(&[])[0], shape)])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![if self.centred { DType::I8 } else { DType::U8 }]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (bits, row) = (self.bits, site.outputs[0].sizes().pop().unwrap_or(1));
        let zero = u8::from(self.centred) << (bits - 1);
        Kernel::new(move |call| {
            unpack_fields(call.cpu, (bits, zero), row, call.inputs.get(0), call.outputs[0]);
        })
    }
}

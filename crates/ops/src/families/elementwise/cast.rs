//! Conversion between element types.

use despina_tensor::{DType, Result};
use half::{bf16, f16};

use crate::attributes::required;
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, SMALL_CONSTANT, Site, Value};
use crate::{elements, elements_mut, onnx_dtype};

#[derive(Debug)]
pub struct Cast {
    pub to: DType,
}

impl Cast {
    pub fn to(to: DType) -> Self {
        Self { to }
    }

    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        let to = onnx_dtype(required("to", attributes.int("to")?)?)?;
        // Both concern 8-bit floats alone.
        attributes.int("saturate")?;
        attributes.text("round_mode")?;
        Ok(Self { to })
    }
}

impl Op for Cast {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let mut output = Fact::new(self.to, inputs[0].shape.clone());
        if let (Some(Value::Symbolic(_)), DType::I32 | DType::I64) = (&inputs[0].value, self.to)
            && output.bytes() <= Some(SMALL_CONSTANT)
        {
            output.value = inputs[0].value.clone();
        }
        Ok(vec![output])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![self.to]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (from, to) = (site.inputs[0].dtype, self.to);
        let convert = match from {
            DType::U64 => convert::<u64>,
            _ if from.is_float() => convert::<f64>,
            _ => convert::<i64>,
        };
        Kernel::new(move |call| {
            let input = call.inputs.get::<u8>(0);
            call.cpu.for_each_costly_part(call.outputs[0], to.size(), 1, |first, output| {
                convert((from, &input[first * from.size()..]), (to, output));
            });
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

/// Goes through a wide type that holds the source exactly, so as not to need a loop for each pair.
fn convert<W: Wide>((from, input): (DType, &[u8]), (to, output): (DType, &mut [u8])) {
    const BLOCK: usize = 256;
    let mut wide = [W::default(); BLOCK];
    for (input, output) in
        input.chunks(BLOCK * from.size()).zip(output.chunks_mut(BLOCK * to.size()))
    {
        W::widen(from, input, &mut wide);
        W::narrow(to, &wide, output);
    }
}

trait Wide: Copy + Default {
    fn widen(from: DType, input: &[u8], wide: &mut [Self]);
    fn narrow(to: DType, wide: &[Self], output: &mut [u8]);
}

fn map<A: Copy, B>(input: &[A], output: &mut [B], function: impl Fn(A) -> B) {
    input.iter().zip(output).for_each(|(&input, output)| *output = function(input));
}

/// The `f32` from which a further rounding gives what a single one from `x` would.
fn rounded_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    if f64::from(nearest) == x || !nearest.is_finite() {
        return nearest;
    }
    let towards_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > x.abs());
    f32::from_bits(towards_zero | 1)
}

macro_rules! wide {
    ($($wide:ty),+) => {$(
        wide!(@one $wide: U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64);
    )+};
    (@one $wide:ty: $($dtype:ident $type:ty),+) => {
        impl Wide for $wide {
            fn widen(from: DType, input: &[u8], wide: &mut [Self]) {
                match from {
                    $(DType::$dtype => map(elements::<$type>(input), wide, |x| x as _),)+
                    DType::F16 => map(elements::<f16>(input), wide, |x| x.to_f32() as _),
                    DType::BF16 => map(elements::<bf16>(input), wide, |x| x.to_f32() as _),
                    DType::Bool => map(input, wide, |x| (x != 0).into()),
                    _ => unreachable!("a cast from {from}"),
                }
            }

            fn narrow(to: DType, wide: &[Self], output: &mut [u8]) {
                match to {
                    $(DType::$dtype => map(wide, elements_mut::<$type>(output), |x| x as _),)+
                    DType::F16 => map(wide, elements_mut(output), |x| f16::from_f32(rounded_to_odd(x as f64))),
                    DType::BF16 => map(wide, elements_mut(output), |x| bf16::from_f32(rounded_to_odd(x as f64))),
                    DType::Bool => map(wide, output, |x| (x != Self::default()).into()),
                    _ => unreachable!("a cast to {to}"),
                }
            }
        }
    };
}

wide!(i64, u64, f64);

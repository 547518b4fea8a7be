//! Packing small codes into words, and back.

use despina_kernels::movement::{Grouping, Streams};
use despina_tensor::{DType, Dim, Result, bail, ensure, error};

use super::expect_single;
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site};

const WORDS: &[DType] = &[DType::U8, DType::U32];

#[derive(Debug)]
struct Format {
    axis: i64,
    grouping: Grouping,
}

impl Format {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        let (bits, radix) = (attributes.int("bits")?, attributes.int("radix")?);
        let (radix, group) = match (bits, radix, attributes.int("group_size")?) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(group @ 1..=62)) => (radix, group as u32),
            _ => bail!(
                InvalidModel,
                "it needs either bits of 1 to 8, or a radix of 2 to 256 and a group_size of 1 to 62"
            ),
        };
        let numbers = i64::checked_pow(radix, group).ok_or_else(|| {
            error!(InvalidModel, "{group} digits of radix {radix} overflow int64")
        })?;
        let bits = (numbers - 1).ilog2() as usize + 1;
        let grouping = Grouping { radix: radix as u64, group: group as usize, bits };
        Ok(Self { axis: attributes.int("axis")?.unwrap_or(-1), grouping })
    }

    fn words(&self, codes: &Dim, word: DType) -> Dim {
        let Grouping { group, bits, .. } = self.grouping;
        (codes.ceil_div(group as i64) * bits as i64).ceil_div(word.bits() as i64)
    }

    fn streams(&self, codes: &Fact, words: &Fact) -> Streams {
        let (axis, shape) = (codes.axis(self.axis).expect("inferred"), codes.sizes());
        Streams {
            grouping: self.grouping,
            codes: shape[axis],
            words: words.sizes()[axis],
            word_bytes: words.dtype.size(),
            inner: shape[axis + 1..].iter().product(),
        }
    }
}

#[derive(Debug)]
pub(super) struct Pack {
    format: Format,
    word: DType,
}

impl Pack {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        let word = attributes.dtype("output_type")?.unwrap_or(DType::U8);
        ensure!(WORDS.contains(&word), InvalidModel, "output_type is {word}, not uint8 or uint32");
        Ok(Self { format: Format::read(attributes)?, word })
    }
}

impl Op for Pack {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(&[DType::U8])?;
        let (axis, mut shape) = (inputs[0].axis(self.format.axis)?, inputs[0].shape.clone());
        shape[axis] = self.format.words(&shape[axis], self.word);
        Ok(vec![Fact::new(self.word, shape)])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![self.word]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let streams = self.format.streams(&site.inputs[0], &site.outputs[0]);
        Kernel::fallible(move |call| {
            let valid = streams.pack(call.cpu, call.inputs.get(0), call.outputs[0]);
            ensure!(valid, InvalidInput, "every code must be below {}", streams.grouping.radix);
            Ok(())
        })
    }
}

#[derive(Debug)]
pub(super) struct Unpack(Format);

impl Unpack {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        Format::read(attributes).map(Self)
    }
}

impl Op for Unpack {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        input.expect_type(WORDS)?;
        inputs[1].expect_type(&[DType::I64])?;
        expect_single("count", &inputs[1])?;
        let (axis, mut shape) = (input.axis(self.0.axis)?, input.shape.clone());
        shape[axis] = Dim::unknown();
        if let Some([count]) = inputs[1].ints().as_deref() {
            let words = self.0.words(count, input.dtype);
            ensure!(
                words.is_valid() && !words.conflicts_with(&input.shape[axis]),
                InvalidModel,
                "{count} codes take {words} words, which axis {axis} of {input} does not have"
            );
            shape[axis] = count.clone();
        }
        Ok(vec![Fact::new(DType::U8, shape)])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::U8]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let streams = self.0.streams(&site.outputs[0], &site.inputs[0]);
        Kernel::fallible(move |call| {
            let Grouping { radix, group, .. } = streams.grouping;
            let valid = streams.unpack(call.cpu, call.inputs.get(0), call.outputs[0]);
            ensure!(
                valid,
                InvalidInput,
                "a group is too large for {group} digits of radix {radix}"
            );
            Ok(())
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Planned }
    }
}

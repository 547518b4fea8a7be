//! An input's elements in typed fields, as opposed to raw bytes.

use std::fmt::Display;

use bytemuck::NoUninit;
use bytes::{Buf, BufMut, Bytes};
use despina::DType;
use despina_serving::{Result, datatype, failure, require, strings};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use super::messages::Contents;

const BYTES_CONTENTS: u32 = 8;

/// Strings go straight into one buffer. As a list, an empty one would grow from 2 bytes to 32.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CompactContents {
    numbers: Contents,
    strings: Vec<u8>,
    string_count: usize,
}

impl CompactContents {
    pub(super) fn count(&self) -> usize {
        self.string_count
            + self.numbers.bool_contents.len()
            + self.numbers.int_contents.len()
            + self.numbers.int64_contents.len()
            + self.numbers.uint_contents.len()
            + self.numbers.uint64_contents.len()
            + self.numbers.fp32_contents.len()
            + self.numbers.fp64_contents.len()
    }

    pub(super) fn into_data(self, dtype: DType) -> Result<Bytes> {
        let (count, name, numbers) = (self.count(), datatype::name(dtype), self.numbers);
        if dtype == DType::String {
            require!(self.string_count == count, "{name} belongs in bytes_contents");
            return Ok(self.strings.into());
        }
        let (field, data) = match dtype {
            DType::Bool => ("bool_contents", adopt(numbers.bool_contents)),
            DType::I8 => ("int_contents", narrow::<_, i8>(numbers.int_contents)?),
            DType::I16 => ("int_contents", narrow::<_, i16>(numbers.int_contents)?),
            DType::I32 => ("int_contents", adopt(numbers.int_contents)),
            DType::I64 => ("int64_contents", adopt(numbers.int64_contents)),
            DType::U8 => ("uint_contents", narrow::<_, u8>(numbers.uint_contents)?),
            DType::U16 => ("uint_contents", narrow::<_, u16>(numbers.uint_contents)?),
            DType::U32 => ("uint_contents", adopt(numbers.uint_contents)),
            DType::U64 => ("uint64_contents", adopt(numbers.uint64_contents)),
            DType::F32 => ("fp32_contents", adopt(numbers.fp32_contents)),
            DType::F64 => ("fp64_contents", adopt(numbers.fp64_contents)),
            _ => ("raw_input_contents", Bytes::new()),
        };
        require!(data.len() == count * dtype.size(), "{name} belongs in {field}");
        Ok(data)
    }
}

impl Message for CompactContents {
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        if tag != BYTES_CONTENTS {
            return self.numbers.merge_field(tag, wire_type, buffer, context);
        }
        let mut element = Bytes::new();
        encoding::bytes::merge(wire_type, &mut element, buffer, context)?;
        strings::push(&mut self.strings, &element).expect("gRPC's own lengths have 32 bits");
        self.string_count += 1;
        Ok(())
    }

    fn encode_raw(&self, _: &mut impl BufMut) {
        unreachable!("the server sends no requests")
    }

    fn encoded_len(&self) -> usize {
        unreachable!("the server sends no requests")
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// The bytes of `values`, without a copy.
fn adopt<T: NoUninit + Send>(values: Vec<T>) -> Bytes {
    struct Owner<T>(Vec<T>);

    impl<T: NoUninit> AsRef<[u8]> for Owner<T> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }

    Bytes::from_owner(Owner(values))
}

fn narrow<Wide, Narrow>(values: Vec<Wide>) -> Result<Bytes>
where
    Wide: Copy + Display + TryInto<Narrow>,
    Narrow: despina::Element,
{
    let convert = |value: Wide| {
        let name = datatype::name(Narrow::DTYPE);
        value.try_into().map_err(|_| failure!(InvalidArgument, "{value} does not fit in {name}"))
    };
    Ok(adopt(values.into_iter().map(convert).collect::<Result<Vec<Narrow>>>()?))
}

//! `aclDataType` and `aclFormat`.

use despina::DType;
use half::f16;

use crate::boundary::{Answer, Argument, export};
use crate::failure::{Failure, Result, failure};

const DATA_TYPES: [(i32, DType); 14] = [
    (0, DType::F32),
    (1, DType::F16),
    (2, DType::I8),
    (3, DType::I32),
    (4, DType::U8),
    (6, DType::I16),
    (7, DType::U16),
    (8, DType::U32),
    (9, DType::I64),
    (10, DType::U64),
    (11, DType::F64),
    (12, DType::Bool),
    (13, DType::String),
    (27, DType::BF16),
];

/// The bits of the types that the engine lacks, or stores in another way: complex numbers, `int4`
/// and `uint1`.
const OTHER_BITS: [(i32, usize); 5] = [(16, 64), (17, 128), (33, 32), (29, 4), (30, 1)];

/// A value of `aclDataType` or `aclFormat`. In both, -1 is undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub i32);

impl Tag {
    pub const ND: Self = Self(2);

    pub fn of(dtype: DType) -> Option<Self> {
        DATA_TYPES.iter().find(|(_, own)| *own == dtype).map(|&(code, _)| Self(code))
    }

    pub fn dtype(self) -> Option<DType> {
        DATA_TYPES.iter().find(|(code, _)| *code == self.0).map(|&(_, dtype)| dtype)
    }

    /// Of an element of this data type.
    pub fn bits(self) -> Result<usize> {
        let other = OTHER_BITS.iter().find(|(code, _)| *code == self.0).map(|&(_, bits)| bits);
        let own = self.dtype().filter(|&dtype| dtype != DType::String).map(DType::bits);
        own.or(other)
            .ok_or_else(|| failure!(UnsupportedDataType, "data type {} has no size", self.0))
    }
}

impl Argument<Failure> for Tag {
    type Raw = i32;

    unsafe fn read(raw: i32, _: &'static str) -> Result<Self> {
        Ok(Self(raw))
    }
}

impl Answer for Tag {
    type Raw = i32;

    fn raw(self) -> i32 {
        self.0
    }

    fn failed(_: i32) -> i32 {
        -1
    }
}

/// Sizes as C has them.
pub fn signed(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&size| size as i64).collect()
}

export! {
    fn aclDataTypeSize(dataType: Tag) -> usize {
        Ok(dataType.bits()?.div_ceil(8))
    }

    fn aclFloat16ToFloat(value: u16) -> f32 {
        Ok(f16::from_bits(value).to_f32())
    }

    fn aclFloatToFloat16(value: f32) -> u16 {
        Ok(f16::from_f32(value).to_bits())
    }
}

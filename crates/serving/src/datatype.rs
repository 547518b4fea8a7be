//! Element types as the protocol and `config.pbtxt` spell them.

use despina::DType;

use crate::config::DataType;
use crate::{Quoted, Result, failure};

const SPELLINGS: [(DType, &str, DataType); 14] = [
    (DType::Bool, "BOOL", DataType::TypeBool),
    (DType::U8, "UINT8", DataType::TypeUint8),
    (DType::U16, "UINT16", DataType::TypeUint16),
    (DType::U32, "UINT32", DataType::TypeUint32),
    (DType::U64, "UINT64", DataType::TypeUint64),
    (DType::I8, "INT8", DataType::TypeInt8),
    (DType::I16, "INT16", DataType::TypeInt16),
    (DType::I32, "INT32", DataType::TypeInt32),
    (DType::I64, "INT64", DataType::TypeInt64),
    (DType::F16, "FP16", DataType::TypeFp16),
    (DType::BF16, "BF16", DataType::TypeBf16),
    (DType::F32, "FP32", DataType::TypeFp32),
    (DType::F64, "FP64", DataType::TypeFp64),
    (DType::String, "BYTES", DataType::TypeString),
];

/// The protocol's name for `dtype`, such as `FP32`.
pub fn name(dtype: DType) -> &'static str {
    SPELLINGS.iter().find(|row| row.0 == dtype).map_or("INVALID", |row| row.1)
}

/// The type that a request calls `name`.
pub fn parse(name: &str) -> Result<DType> {
    SPELLINGS.iter().find(|row| row.1 == name).map(|row| row.0).ok_or_else(|| {
        let known = SPELLINGS.map(|row| row.1).join(", ");
        failure!(InvalidArgument, "the datatype {} is not one of {known}", Quoted(name))
    })
}

/// The configuration's name for `dtype`, if it has one.
pub fn in_config(dtype: DType) -> Option<DataType> {
    SPELLINGS.iter().find(|row| row.0 == dtype).map(|row| row.2)
}

/// The type that a configuration calls `data_type`.
pub fn from_config(data_type: DataType) -> Result<DType> {
    let found = SPELLINGS.iter().find(|row| row.2 == data_type);
    found.map(|row| row.0).ok_or_else(|| failure!(InvalidArgument, "it has no data_type"))
}

//! ONNX's codes for element types.

use despina_tensor::{DType, Result, ensure, error};

/// ONNX's element types in the order of their codes, which start at 1.
const TYPES: [Result<DType, &str>; 28] = {
    use DType::*;
    [
        Ok(F32),
        Ok(U8),
        Ok(I8),
        Ok(U16),
        Ok(I16),
        Ok(I32),
        Ok(I64),
        Ok(String),
        Ok(Bool),
        Ok(F16),
        Ok(F64),
        Ok(U32),
        Ok(U64),
        Err("complex64"),
        Err("complex128"),
        Ok(BF16),
        Ok(F8E4M3FN),
        Ok(F8E4M3FNUZ),
        Ok(F8E5M2),
        Ok(F8E5M2FNUZ),
        Ok(U4),
        Ok(I4),
        Ok(F4E2M1),
        Ok(F8E8M0),
        Ok(U2),
        Ok(I2),
        Ok(F6E2M3),
        Ok(F6E3M2),
    ]
};

pub fn onnx_dtype(code: i64) -> Result<DType> {
    ensure!(code > 0, InvalidModel, "{code} is no element type");
    let known = TYPES.get(code as usize - 1);
    let known = known.ok_or_else(|| error!(Unsupported, "element type {code} is not supported"))?;
    known.map_err(|name| error!(Unsupported, "type {name} is not supported"))
}

pub fn onnx_type_code(dtype: DType) -> i32 {
    TYPES.iter().position(|&known| known == Ok(dtype)).expect("every type is one of ONNX's") as i32
        + 1
}

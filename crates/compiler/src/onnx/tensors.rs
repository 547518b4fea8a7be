//! From ONNX's several ways of storing a tensor to a constant.

use bytes::Bytes;
use despina_ops::{Fact, onnx_dtype, onnx_type_code};
use despina_tensor::{DType, Dim, Result, bail, ensure, error};

use super::external::{DataFiles, External};
use super::{AttributeProto, TensorProto};
use crate::constant::Store;
use crate::{Constant, Retained};

pub(crate) struct Tensors {
    /// The whole model file, of which the messages' `raw_data` are parts.
    file: Bytes,
    store: Store,
    external: External,
    data_files: DataFiles,
    pub retained: Retained,
}

impl Tensors {
    pub fn new(file: Bytes, store: Store, external: External, retained: Retained) -> Self {
        Self { file, store, external, data_files: DataFiles::default(), retained }
    }

    pub(super) fn constant(&mut self, proto: &TensorProto) -> Result<Constant> {
        let fact = Fact::new(
            onnx_dtype(proto.data_type.into())?,
            proto.dims.iter().map(|&size| Dim::from(size)).collect(),
        );
        fact.validate()?;
        let needed = fact.bytes().expect("validated");
        if proto.data_location == TensorProto::EXTERNAL {
            return self.external_constant(proto, fact, needed as u64);
        }
        let bytes = proto.raw_data.clone().unwrap_or_else(|| typed_data(proto, fact.dtype).into());
        ensure!(
            bytes.len() == needed,
            InvalidModel,
            "{fact} takes {needed} bytes, and the model has {}",
            bytes.len()
        );
        if self.file.as_ptr_range().contains(&bytes.as_ptr()) {
            let offset = bytes.as_ptr().addr() - self.file.as_ptr().addr();
            return Constant::stored(fact, self.store.clone(), offset as u64, None);
        }
        // An empty part of the file may point at its end, and must not keep it mapped.
        let bytes = if bytes.is_empty() { Bytes::new() } else { bytes };
        Constant::stored(fact, self.retained.store(bytes), 0, None)
    }

    fn external_constant(
        &mut self,
        proto: &TensorProto,
        fact: Fact,
        needed: u64,
    ) -> Result<Constant> {
        let location = proto.external::<String>("location")?.unwrap_or_default();
        let (store, len) = match &self.external {
            External::Folder(folder) => self.data_files.get(folder, &location)?,
            External::SameFile => (self.store.clone(), self.file.len() as u64),
            External::Nowhere => bail!(
                InvalidModel,
                "its data is in {location:?}, so the model must be opened by its path"
            ),
        };
        let (offset, length) = (
            proto.external::<u64>("offset")?.unwrap_or(0),
            proto.external("length")?.unwrap_or(needed),
        );
        ensure!(
            length == needed,
            InvalidModel,
            "{fact} takes {needed} bytes, and its external data has {length}"
        );
        let whole = offset.checked_add(needed).is_some_and(|end| end <= len);
        ensure!(
            whole,
            InvalidModel,
            "external data {location:?} is truncated: it has {len} bytes, and {needed} are needed at {offset}"
        );
        Constant::stored(fact, store, offset, proto.external("crc32c")?)
    }

    /// The value of a `Constant` node.
    pub(super) fn literal(&mut self, attributes: &[AttributeProto]) -> Result<Constant> {
        let [attribute] = attributes else {
            bail!(InvalidModel, "it must have exactly one attribute")
        };
        let AttributeProto { f, i, floats, ints, .. } = attribute;
        let (dtype, dims, float_data, int64_data) = match attribute.name.as_str() {
            "value" => {
                return self.constant(
                    attribute
                        .t
                        .as_ref()
                        .ok_or_else(|| error!(InvalidModel, "its value is no tensor"))?,
                );
            }
            "value_float" => (DType::F32, vec![], vec![*f], vec![]),
            "value_floats" => (DType::F32, vec![floats.len() as i64], floats.clone(), vec![]),
            "value_int" => (DType::I64, vec![], vec![], vec![*i]),
            "value_ints" => (DType::I64, vec![ints.len() as i64], vec![], ints.clone()),
            other => bail!(Unsupported, "attribute {other:?} is not supported"),
        };
        self.constant(&TensorProto {
            dims,
            data_type: onnx_type_code(dtype),
            float_data,
            int64_data,
            ..TensorProto::default()
        })
    }
}

/// Narrow types are stored one to a wider field, in its low bytes.
fn typed_data(proto: &TensorProto, dtype: DType) -> Vec<u8> {
    let (wide, size): (&[u8], _) = match dtype {
        DType::F32 => (bytemuck::cast_slice(&proto.float_data), 4),
        DType::F64 => (bytemuck::cast_slice(&proto.double_data), 8),
        DType::I64 => (bytemuck::cast_slice(&proto.int64_data), 8),
        DType::U32 | DType::U64 => (bytemuck::cast_slice(&proto.uint64_data), 8),
        _ => (bytemuck::cast_slice(&proto.int32_data), 4),
    };
    if size == dtype.size() {
        return wide.to_vec();
    }
    wide.chunks_exact(size).flat_map(|element| &element[..dtype.size()]).copied().collect()
}

//! From ONNX's several ways of storing a tensor to a constant.

use std::borrow::Cow;

use bytes::Bytes;
use despina_ops::{Fact, onnx_dtype, onnx_type_code};
use despina_tensor::{DType, Dim, Result, Tensor, bail, ensure, error};

use super::external::External;
use super::{SparseTensorProto, TensorProto};
use crate::store::Store;
use crate::{Constant, Retained, bits};

pub(crate) struct Tensors {
    /// The whole model file, of which the messages' `raw_data` are parts.
    file: Bytes,
    store: Store,
    pub external: External,
    pub retained: Retained,
}

impl Tensors {
    pub fn new(file: Bytes, store: Store, external: External, retained: Retained) -> Self {
        Self { file, store, external, retained }
    }

    pub(super) fn constant(&mut self, proto: &TensorProto) -> Result<Constant> {
        let fact = Fact::new(
            onnx_dtype(proto.data_type.into())?,
            proto.dims.iter().map(|&size| Dim::from(size)).collect(),
        );
        fact.validate()?;
        if fact.dtype == DType::String {
            let strings =
                proto.string_data.iter().map(|bytes| utf8(bytes)).collect::<Result<_>>()?;
            let tensor = Tensor::from_strings(&fact.sizes(), strings)
                .map_err(|cause| error!(InvalidModel, "{cause}"))?;
            return Ok(Constant::small(tensor.into()));
        }
        let needed = bits::packed_len(fact.count().expect("validated"), fact.dtype.bits());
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
        let (store, len) = match &mut self.external {
            External::Folder(files) => files.get(&location)?,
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

    pub(super) fn sparse_constant(&mut self, proto: &SparseTensorProto) -> Result<Constant> {
        let mut part = |part: &Option<TensorProto>| {
            self.constant(part.as_ref().unwrap_or(&TensorProto::default()))?.tensor()
        };
        let (values, indices) = (part(&proto.values)?, part(&proto.indices)?);
        let (dtype, size) = (values.dtype(), values.dtype().size());
        let fact = Fact::new(dtype, proto.dims.iter().map(|&size| Dim::from(size)).collect());
        fact.validate()?;
        let plain = dtype != DType::String && dtype.bits() >= 8;
        ensure!(plain, Unsupported, "sparse tensors of {dtype} are not supported");
        let mut dense = Tensor::zeros(dtype, &fact.sizes())?;
        // A place is either one index into all the elements, or an index for each axis.
        let extents = match indices.shape().len() {
            2 if fact.rank() > 0 => fact.sizes(),
            _ => vec![dense.bytes().len() / size],
        };
        let misfit = || error!(InvalidModel, "the indices of a sparse {fact} do not fit it");
        let indices = indices.as_slice::<i64>().map_err(|_| misfit())?;
        if indices.len() != values.bytes().len() / size * extents.len() {
            return Err(misfit());
        }
        for (place, value) in indices.chunks(extents.len()).zip(values.bytes().chunks(size)) {
            let at = place.iter().zip(&extents).try_fold(0, |at, (&index, &extent)| {
                usize::try_from(index).ok().filter(|&index| index < extent).map(|i| at * extent + i)
            });
            dense.bytes_mut()[at.ok_or_else(misfit)? * size..][..size].copy_from_slice(value);
        }
        Constant::stored(fact, self.retained.store(Bytes::from_owner(dense)), 0, None)
    }
}

impl TensorProto {
    /// With no data.
    pub(crate) fn describing(fact: &Fact) -> Self {
        Self {
            dims: fact.shape.iter().filter_map(Dim::known).collect(),
            data_type: onnx_type_code(fact.dtype),
            ..Self::default()
        }
    }

    /// With a copy of the data.
    pub(crate) fn holding(tensor: &Tensor) -> Self {
        let mut proto = Self::describing(&Fact::sized(tensor.dtype(), tensor.shape()));
        match tensor.strings() {
            Ok(strings) => proto.string_data = strings.map(Vec::from).collect(),
            Err(_) => {
                proto.raw_data = Some(stored_form(tensor.dtype(), tensor.bytes()).to_vec().into())
            }
        }
        proto
    }
}

/// Elements as a file holds them.
pub(crate) fn stored_form(dtype: DType, elements: &[u8]) -> Cow<'_, [u8]> {
    match dtype.bits() {
        width @ ..8 => bits::pack(elements, width).into(),
        _ => elements.into(),
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.into()).map_err(|_| {
        error!(InvalidModel, "the string {:?} is not UTF-8", String::from_utf8_lossy(bytes))
    })
}

/// Narrow types are stored one to a wider field, in its low bytes. Those of 2 and 4 bits are packed
/// into bytes first, and those of 6 are not.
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
    let bytes = wide.chunks_exact(size).flat_map(|element| &element[..dtype.size()]).copied();
    let bytes = Vec::from_iter(bytes);
    if dtype.bits() == 6 { bits::pack(&bytes, 6) } else { bytes }
}

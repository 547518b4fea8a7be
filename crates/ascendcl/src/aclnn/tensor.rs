//! `aclTensor`: a view of device memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use despina_nn::View;
use despina_tensor::shape::{MAX_RANK, byte_size, strides};
use despina_tensor::{DType, ensure, error};

use crate::boundary::{Address, Array, Out, export};
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, Object};
use crate::types::{Tag, signed};

/// The formats that only name the axes: NCHW, NHWC, ND, HWCN, NDHWC, NCDHW, NC and NCL.
const PLAIN_FORMATS: [i32; 8] = [0, 1, 2, 16, 27, 30, 35, 47];
const FRACTAL_NZ: i32 = 29;

pub struct AclTensor {
    pub dtype: Tag,
    pub format: Tag,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    /// In elements, as the strides are.
    pub offset: usize,
    /// Programs get it wrong and still run on an NPU, so the allocation is what bounds a view.
    storage_shape: Vec<i64>,
    pub data: AtomicUsize,
}

impl Object for AclTensor {
    const NAME: &str = "aclTensor";
}

impl AclTensor {
    pub fn view(&self) -> despina::Result<View> {
        self.expect_plain_format()?;
        View::new(element_type(self.dtype)?, self.shape.clone(), self.strides.clone())
    }

    /// `aclnnTransMatmulWeight` leaves weights as they are, and programs then call them NZ. What a
    /// program has itself cut into blocks has a storage shape of four axes or more.
    pub fn expect_plain_format(&self) -> despina::Result<()> {
        let format = self.format.0;
        let only_named = format == FRACTAL_NZ && self.storage_shape.len() < 4;
        let is_plain = only_named || PLAIN_FORMATS.contains(&format);
        ensure!(is_plain, Unsupported, "format {format} is not supported");
        Ok(())
    }

    /// From the data's address to the first element. It saturates.
    pub fn offset_in_bytes(&self) -> usize {
        self.offset.saturating_mul(self.dtype.bits().unwrap_or(0)) / 8
    }
}

/// A data type that operators take.
pub fn element_type(tag: Tag) -> despina::Result<DType> {
    let dtype = tag.dtype().filter(|&dtype| dtype != DType::String);
    dtype.ok_or_else(|| error!(Unsupported, "data type {} is not supported", tag.0))
}

/// # Safety
/// `len` must be the length that the caller of the C function gave.
unsafe fn axes(values: &Array<i64>, len: usize, name: &str) -> Result<Vec<i64>> {
    require!(len <= MAX_RANK, InvalidParam, "{name} has {len} axes; the limit is {MAX_RANK}");
    // SAFETY: the same promise.
    Ok(unsafe { values.first(len) }?.to_vec())
}

fn sizes(values: &[i64], name: &str) -> Result<Vec<usize>> {
    let sizes = values.iter().map(|&value| usize::try_from(value).ok()).collect::<Option<_>>();
    sizes.ok_or_else(|| failure!(InvalidParam, "{name} {values:?} must not be negative"))
}

/// Hands C a list that it must free.
fn give(values: &[i64], list: Out<*mut i64>, len: Out<u64>) -> Result {
    // SAFETY: any size may be asked for.
    let start = unsafe { libc::calloc(values.len().max(1), size_of::<i64>()) }.cast::<i64>();
    require!(!start.is_null(), BadAlloc, "cannot allocate the list");
    for (at, &value) in values.iter().enumerate() {
        // SAFETY: the allocation has room for every value.
        unsafe { start.add(at).write(value) };
    }
    list.set(start)?;
    len.set(values.len() as u64)
}

type Tensor = Handle<AclTensor>;

export! {
    fn aclCreateTensor(
        viewDims: Array<i64>,
        viewDimsNum: usize,
        dataType: Tag,
        stride: Option<Array<i64>>,
        offset: i64,
        format: Tag,
        storageDims: Option<Array<i64>>,
        storageDimsNum: usize,
        tensorData: Address,
    ) -> Tensor {
        // SAFETY: they are the caller's lengths.
        let (dims, given_strides, storage_shape) = unsafe {(
            axes(&viewDims, viewDimsNum, "viewDims")?,
            stride.map(|stride| axes(&stride, viewDimsNum, "stride")).transpose()?,
            storageDims.map(|dims| axes(&dims, storageDimsNum, "storageDims")).transpose()?,
        )};
        let shape = sizes(&dims, "viewDims")?;
        let given_strides = given_strides.map(|given| sizes(&given, "stride")).transpose()?;
        require!(offset >= 0, InvalidParam, "offset is {offset}, and must not be negative");
        byte_size(DType::U8, &shape)?;
        Ok(Handle::new(AclTensor {
            dtype: dataType,
            format,
            strides: given_strides.unwrap_or_else(|| strides(&shape)),
            offset: offset as usize,
            storage_shape: storage_shape.unwrap_or(dims),
            shape,
            data: AtomicUsize::new(tensorData.0),
        }))
    }

    fn aclDestroyTensor(tensor: Option<Tensor>) {
        tensor.map_or(Ok(()), |tensor| tensor.destroy())
    }

    fn aclGetViewShape(tensor: Tensor, viewDims: Out<*mut i64>, viewDimsNum: Out<u64>) {
        give(&signed(&tensor.shape), viewDims, viewDimsNum)
    }

    fn aclGetStorageShape(tensor: Tensor, storageDims: Out<*mut i64>, storageDimsNum: Out<u64>) {
        give(&tensor.storage_shape, storageDims, storageDimsNum)
    }

    fn aclGetViewStrides(tensor: Tensor, stridesValue: Out<*mut i64>, stridesNum: Out<u64>) {
        give(&signed(&tensor.strides), stridesValue, stridesNum)
    }

    fn aclGetViewOffset(tensor: Tensor, offset: Out<i64>) {
        offset.set(tensor.offset as i64)
    }

    fn aclGetFormat(tensor: Tensor, format: Out<i32>) {
        format.set(tensor.format.0)
    }

    fn aclGetDataType(tensor: Tensor, dataType: Out<i32>) {
        dataType.set(tensor.dtype.0)
    }

    fn aclGetRawTensorAddr(tensor: Tensor, addr: Out<*mut std::ffi::c_void>) {
        addr.set(Address(tensor.data.load(Relaxed)).as_ptr())
    }

    fn aclSetRawTensorAddr(tensor: Tensor, addr: Address) {
        tensor.data.store(addr.0, Relaxed);
        Ok(())
    }
}

//! `aclTensorDesc`.

use std::ffi::{CString, c_char, c_void};

use despina_device::{Region, memory};
use parking_lot::Mutex;

use crate::boundary::{Address, Array, OrMax, Out, Text, Void, export};
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, Object, Owned};
use crate::types::Tag;

pub const MAX_DIMS: usize = 128;
/// The only dimension of a tensor whose rank is unknown, and as a `size_t` its rank.
pub const UNKNOWN_RANK: i64 = -2;

pub struct TensorDescription {
    pub dtype: Tag,
    pub format: Tag,
    pub dims: Vec<i64>,
    pub name: Mutex<CString>,
    /// Device memory of its own, which holds the tensor.
    pub contents: Option<Region>,
    /// If it stands for an array, the members after the first.
    pub rest: Vec<Owned<Self>>,
}

impl Object for TensorDescription {
    const NAME: &str = "aclTensorDesc";
}

impl TensorDescription {
    pub fn new(dtype: Tag, format: Tag, dims: Vec<i64>) -> Self {
        Self { dtype, format, dims, name: Mutex::default(), contents: None, rest: Vec::new() }
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        let sizes = self.dims.iter().map(|&dim| usize::try_from(dim).ok());
        let open = || failure!(InvalidParam, "the shape {:?} is not fully known", self.dims);
        sizes.collect::<Option<_>>().ok_or_else(open)
    }

    fn product(&self, unit: usize) -> Result<usize> {
        let product = self.shape()?.into_iter().try_fold(unit, usize::checked_mul);
        product.ok_or_else(|| failure!(InvalidParam, "the size of {:?} overflows", self.dims))
    }

    fn dim(&self, index: usize) -> Result<i64> {
        let rank = self.dims.len();
        let dim = self.dims.get(index).copied();
        dim.ok_or_else(|| failure!(InvalidParam, "there is no dimension {index} among {rank}"))
    }
}

impl Drop for TensorDescription {
    fn drop(&mut self) {
        if let Some(contents) = &self.contents {
            memory::free(contents.address(), true).ok();
        }
    }
}

type Description = Handle<TensorDescription>;

export! {
    fn aclCreateTensorDesc(dataType: Tag, numDims: i32, dims: Array<i64>, format: Tag) -> Description {
        let rank = numDims as usize;
        require!(rank <= MAX_DIMS, InvalidParam, "numDims is {numDims}, and must be from 0 to {MAX_DIMS}");
        // SAFETY: it is the caller's length.
        let dims = unsafe { dims.first(rank) }?;
        Ok(Handle::new(TensorDescription::new(dataType, format, dims.into())))
    }

    fn aclDestroyTensorDesc(desc: Option<Description>) -> Void {
        desc.map_or(Ok(()), |desc| desc.destroy()).map(|()| Void)
    }

    fn aclGetTensorDescType(desc: Description) -> Tag {
        Ok(desc.dtype)
    }

    fn aclGetTensorDescFormat(desc: Description) -> Tag {
        Ok(desc.format)
    }

    fn aclGetTensorDescSize(desc: Description) -> usize {
        Ok(desc.product(desc.dtype.bits()?)?.div_ceil(8))
    }

    fn aclGetTensorDescElementCount(desc: Description) -> usize {
        desc.product(1)
    }

    fn aclGetTensorDescNumDims(desc: Description) -> usize {
        Ok(if desc.dims == [UNKNOWN_RANK] { UNKNOWN_RANK as usize } else { desc.dims.len() })
    }

    fn aclGetTensorDescDim(desc: Description, index: usize) -> OrMax<i64> {
        desc.dim(index).map(OrMax)
    }

    fn aclGetTensorDescDimV2(desc: Description, index: usize, dimSize: Out<i64>) {
        dimSize.set(desc.dim(index)?)
    }

    fn aclSetTensorDescName(desc: Description, name: Text) -> Void {
        *desc.name.lock() = name.0;
        Ok(Void)
    }

    fn aclGetTensorDescName(desc: Description) -> *const c_char {
        Ok(desc.name.lock().as_ptr())
    }

    fn aclGetTensorDescAddress(desc: Description) -> *mut c_void {
        Ok(Address(desc.contents.as_ref().map_or(0, Region::address)).as_ptr())
    }

    fn aclGetTensorDescByIndex(desc: Description, index: usize) -> Description {
        let count = desc.rest.len() + 1;
        require!(index < count, InvalidParam, "there is no description {index} among {count}");
        Ok(index.checked_sub(1).map_or(&desc, |index| &desc.rest[index].0).clone())
    }
}

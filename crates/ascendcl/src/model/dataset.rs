//! Data buffers, and the data sets that list them.

use std::ffi::c_void;

use parking_lot::Mutex;

use crate::boundary::{Address, export};
use crate::failure::{Result, failure};
use crate::handle::{Handle, Object, Owned};
use crate::tensor_description::TensorDescription;

#[derive(Clone, Copy)]
pub struct Span {
    pub address: usize,
    pub size: usize,
}

pub type DataBuffer = Mutex<Span>;

impl Object for DataBuffer {
    const NAME: &str = "aclDataBuffer";
}

pub struct Member {
    /// The handle of a data buffer, which the program may have destroyed since.
    pub buffer: usize,
    pub description: Option<Owned<TensorDescription>>,
}

#[derive(Default)]
pub struct Contents {
    pub members: Vec<Member>,
    /// The shape of each input in the gear that was chosen.
    pub gear: Option<Vec<Vec<usize>>>,
}

pub type Dataset = Mutex<Contents>;

impl Object for Dataset {
    const NAME: &str = "aclmdlDataset";
}

impl Contents {
    fn member(&mut self, index: usize) -> Result<&mut Member> {
        let count = self.members.len();
        let member = self.members.get_mut(index);
        member.ok_or_else(|| failure!(InvalidParam, "there is no buffer {index} among {count}"))
    }

    /// A handle that the program has stays valid while the description stays the same.
    pub fn describe(&mut self, index: usize, new: TensorDescription) -> Result {
        let description = &mut self.member(index)?.description;
        let same = |Owned(old): &Owned<TensorDescription>| {
            (old.dtype, old.format, &old.dims) == (new.dtype, new.format, &new.dims)
                && Handle::<TensorDescription>::find(old.id(), "").is_ok()
        };
        if !description.as_ref().is_some_and(same) {
            *description = Some(Owned(Handle::new(new)));
        }
        Ok(())
    }
}

export! {
    fn aclCreateDataBuffer(data: Address, size: usize) -> Handle<DataBuffer> {
        Ok(Handle::new(Mutex::new(Span { address: data.0, size })))
    }

    fn aclDestroyDataBuffer(dataBuffer: Handle<DataBuffer>) {
        dataBuffer.destroy()
    }

    fn aclUpdateDataBuffer(dataBuffer: Handle<DataBuffer>, data: Address, size: usize) {
        *dataBuffer.lock() = Span { address: data.0, size };
        Ok(())
    }

    fn aclGetDataBufferAddr(dataBuffer: Handle<DataBuffer>) -> *mut c_void {
        Ok(Address(dataBuffer.lock().address).as_ptr())
    }

    fn aclGetDataBufferSize(dataBuffer: Handle<DataBuffer>) -> u32 {
        let size = dataBuffer.lock().size;
        size.try_into().map_err(|_| failure!(InvalidParam, "{size} needs aclGetDataBufferSizeV2"))
    }

    fn aclGetDataBufferSizeV2(dataBuffer: Handle<DataBuffer>) -> usize {
        Ok(dataBuffer.lock().size)
    }

    fn aclmdlCreateDataset() -> Handle<Dataset> {
        Ok(Handle::new(Mutex::default()))
    }

    fn aclmdlDestroyDataset(dataset: Handle<Dataset>) {
        dataset.destroy()
    }

    fn aclmdlAddDatasetBuffer(dataset: Handle<Dataset>, dataBuffer: Handle<DataBuffer>) {
        dataset.lock().members.push(Member { buffer: dataBuffer.id(), description: None });
        Ok(())
    }

    fn aclmdlGetDatasetNumBuffers(dataset: Handle<Dataset>) -> usize {
        Ok(dataset.lock().members.len())
    }

    fn aclmdlGetDatasetBuffer(dataset: Handle<Dataset>, index: usize) -> Handle<DataBuffer> {
        Handle::find(dataset.lock().member(index)?.buffer, format_args!("buffer {index}"))
    }

    fn aclmdlSetDatasetTensorDesc(
        dataset: Handle<Dataset>, tensorDesc: Handle<TensorDescription>, index: usize,
    ) {
        let copy = TensorDescription::new(tensorDesc.dtype, tensorDesc.format, tensorDesc.dims.clone());
        dataset.lock().describe(index, copy)
    }

    fn aclmdlGetDatasetTensorDesc(dataset: Handle<Dataset>, index: usize) -> Handle<TensorDescription> {
        let description = dataset.lock().member(index)?.description.as_ref().map(|owned| owned.0.clone());
        description.ok_or_else(|| failure!(InvalidParam, "buffer {index} has no description yet"))
    }
}

//! `aclmdlDesc`.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use parking_lot::Mutex;

use super::load::{Loaded, Source};
use super::signature::{Port, Signature};
use crate::boundary::{Address, Argument, Out, Text, export, truncated};
use crate::failure::{Failure, Result, failure, require};
use crate::handle::{Handle, Object};
use crate::tensor_description::MAX_DIMS;
use crate::types::Tag;

const MAX_NAME: usize = 128;

type Slot = Mutex<Option<Arc<Signature>>>;

impl Object for Slot {
    const NAME: &str = "aclmdlDesc";
}

/// A description that has been filled.
pub type Described = Arc<Signature>;

impl Argument<Failure> for Described {
    type Raw = *const c_void;

    unsafe fn read(raw: Self::Raw, name: &'static str) -> Result<Self> {
        let signature = Handle::<Slot>::find(raw.addr(), name)?.lock().clone();
        signature.ok_or_else(|| failure!(InvalidParam, "{name} is empty; call aclmdlGetDesc first"))
    }
}

/// The C structs that hold a count, and room for 128 values.
#[repr(C)]
pub struct List<T> {
    count: usize,
    values: [T; MAX_DIMS],
}

impl<T: Copy + Default> List<T> {
    pub fn new(items: &[T]) -> Result<Self> {
        let (count, mut values) = (items.len(), [T::default(); MAX_DIMS]);
        require!(
            count <= MAX_DIMS,
            InvalidParam,
            "{count} values do not fit the struct's {MAX_DIMS}"
        );
        values[..count].copy_from_slice(items);
        Ok(Self { count, values })
    }
}

/// `aclmdlIODims`.
#[repr(C)]
pub struct Dims {
    name: [c_char; MAX_NAME],
    pub dims: List<i64>,
}

impl Dims {
    pub fn new(text: &CStr, dims: &[i64]) -> Result<Self> {
        let mut name = [0; MAX_NAME];
        name.iter_mut().zip(truncated(text, MAX_NAME)).for_each(|(slot, byte)| *slot = byte);
        Ok(Self { name, dims: List::new(dims)? })
    }

    /// # Safety
    /// `this` points at a struct whose count is set, and as many dims. The rest need not be.
    pub unsafe fn read(this: *const Self) -> Result<Vec<i64>> {
        // SAFETY: only what was promised is read.
        unsafe {
            let count = (&raw const (*this).dims.count).read_unaligned();
            require!(
                count <= MAX_DIMS,
                InvalidParam,
                "dimCount is {count}, and the most is {MAX_DIMS}"
            );
            let values = (&raw const (*this).dims.values).cast::<i64>();
            Ok((0..count).map(|index| values.add(index).read_unaligned()).collect())
        }
    }
}

fn port<'a>(role: &str, ports: &'a [Port], index: usize) -> Result<&'a Port> {
    let count = ports.len();
    ports
        .get(index)
        .ok_or_else(|| failure!(InvalidParam, "there is no {role} {index} among {count}"))
}

fn position(role: &str, ports: &[Port], Text(name): &Text) -> Result<usize> {
    ports.iter().position(|port| port.name == *name).ok_or_else(|| {
        let names = Vec::from_iter(ports.iter().map(|port| &port.name));
        failure!(InvalidParam, "the model has no {role} {name:?}; its {role}s are {names:?}")
    })
}

impl Signature {
    fn input(&self, index: usize) -> Result<&Port> {
        port("input", &self.inputs, index)
    }

    pub fn output(&self, index: usize) -> Result<&Port> {
        port("output", &self.outputs, index)
    }
}

fn write_dims(port: &Port, dims: &Out<Dims>) -> Result {
    dims.set(Dims::new(&port.name, &port.dims)?)
}

fn fill(slot: &Slot, source: Source) -> Result {
    *slot.lock() = Some(Arc::new(source.open(Signature::of)?));
    Ok(())
}

export! {
    fn aclmdlCreateDesc() -> Handle<Slot> {
        Ok(Handle::new(Mutex::default()))
    }

    fn aclmdlDestroyDesc(modelDesc: Handle<Slot>) {
        modelDesc.destroy()
    }

    fn aclmdlGetDesc(modelDesc: Handle<Slot>, modelId: Arc<Loaded>) {
        *modelDesc.lock() = Some(modelId.signature.clone());
        Ok(())
    }

    fn aclmdlGetDescFromFile(modelDesc: Handle<Slot>, modelPath: Text) {
        fill(&modelDesc, Source::File(modelPath.path()))
    }

    fn aclmdlGetDescFromMem(modelDesc: Handle<Slot>, model: Address, modelSize: usize) {
        fill(&modelDesc, Source::Memory(model, modelSize))
    }

    fn aclmdlGetNumInputs(modelDesc: Described) -> usize {
        Ok(modelDesc.inputs.len())
    }

    fn aclmdlGetNumOutputs(modelDesc: Described) -> usize {
        Ok(modelDesc.outputs.len())
    }

    fn aclmdlGetInputSizeByIndex(modelDesc: Described, index: usize) -> usize {
        Ok(modelDesc.input(index)?.size)
    }

    fn aclmdlGetOutputSizeByIndex(modelDesc: Described, index: usize) -> usize {
        Ok(modelDesc.output(index)?.size)
    }

    fn aclmdlGetInputNameByIndex(modelDesc: Described, index: usize) -> *const c_char {
        Ok(modelDesc.input(index)?.name.as_ptr())
    }

    fn aclmdlGetOutputNameByIndex(modelDesc: Described, index: usize) -> *const c_char {
        Ok(modelDesc.output(index)?.name.as_ptr())
    }

    fn aclmdlGetInputIndexByName(modelDesc: Described, name: Text, index: Out<usize>) {
        index.set(position("input", &modelDesc.inputs, &name)?)
    }

    fn aclmdlGetOutputIndexByName(modelDesc: Described, name: Text, index: Out<usize>) {
        index.set(position("output", &modelDesc.outputs, &name)?)
    }

    fn aclmdlGetInputDataType(modelDesc: Described, index: usize) -> Tag {
        Ok(modelDesc.input(index)?.dtype)
    }

    fn aclmdlGetOutputDataType(modelDesc: Described, index: usize) -> Tag {
        Ok(modelDesc.output(index)?.dtype)
    }

    fn aclmdlGetInputFormat(modelDesc: Described, index: usize) -> Tag {
        Ok(modelDesc.input(index)?.format)
    }

    fn aclmdlGetOutputFormat(modelDesc: Described, index: usize) -> Tag {
        Ok(modelDesc.output(index)?.format)
    }

    fn aclmdlGetInputDims(modelDesc: Described, index: usize, dims: Out<Dims>) {
        write_dims(modelDesc.input(index)?, &dims)
    }

    fn aclmdlGetInputDimsV2(modelDesc: Described, index: usize, dims: Out<Dims>) {
        write_dims(modelDesc.input(index)?, &dims)
    }

    fn aclmdlGetOutputDims(modelDesc: Described, index: usize, dims: Out<Dims>) {
        write_dims(modelDesc.output(index)?, &dims)
    }

    fn aclmdlGetInputDimsRange(modelDesc: Described, index: usize, dimsRange: Out<List<[i64; 2]>>) {
        dimsRange.set(List::new(&modelDesc.input(index)?.range)?)
    }
}

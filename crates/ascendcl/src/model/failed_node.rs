//! The node at which a run failed, for the exception callback.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};

use despina::{Observer, Step, Tensor};
use despina_device::Fault;
use despina_device::memory::{self, Place};

use crate::boundary::{Out, c_string, export, truncated};
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, Owned};
use crate::runtime::machine;
use crate::tensor_description::TensorDescription;
use crate::types::{Tag, signed};

struct Node {
    name: String,
    inputs: Vec<(String, Tensor)>,
}

thread_local! {
    /// The callback runs on the thread that met the failure.
    static FAILED: RefCell<Option<Node>> = const { RefCell::new(None) };
}

/// Keeps the step at which one run fails.
pub struct FailedNode(());

impl FailedNode {
    pub fn new() -> Self {
        FAILED.set(None);
        Self(())
    }
}

impl Observer for FailedNode {
    fn failed(&mut self, step: &Step<'_>, _: &despina::Error) {
        let inputs = step.inputs().map(|(name, input)| Ok((name.into(), input.to_tensor()?)));
        let name = step.nodes().next().unwrap_or(step.operator()).into();
        FAILED.set(inputs.collect::<despina::Result<_>>().ok().map(|inputs| Node { name, inputs }));
    }
}

fn on_device((name, tensor): &(String, Tensor), device: usize) -> Result<TensorDescription> {
    let contents =
        memory::allocate(Place::Device(device), tensor.bytes().len(), machine()?.capacity)?;
    // SAFETY: nobody else has its address yet.
    unsafe { contents.bytes_mut() }.copy_from_slice(tensor.bytes());
    let dtype = Tag::of(tensor.dtype()).unwrap_or(Tag(-1));
    let mut description = TensorDescription::new(dtype, Tag::ND, signed(tensor.shape()));
    (description.name, description.contents) = (c_string(name).into(), Some(contents));
    Ok(description)
}

/// The first stands for them all. With none it is null.
fn list(descriptions: Vec<TensorDescription>) -> *mut c_void {
    let mut descriptions = descriptions.into_iter();
    descriptions.next().map_or(std::ptr::null_mut(), |mut first| {
        first.rest = descriptions.map(|description| Owned(Handle::new(description))).collect();
        Handle::new(first).as_ptr()
    })
}

export! {
    fn aclmdlCreateAndGetOpDesc(
        deviceId: u32, streamId: u32, taskId: u32, opName: Out<c_char>, opNameLen: usize,
        inputDesc: Out<*mut c_void>, numInputs: Out<usize>,
        outputDesc: Out<*mut c_void>, numOutputs: Out<usize>,
    ) {
        let is_meant = |fault: &Handle<Fault>| {
            (fault.device as u32, fault.stream, fault.task as u32) == (deviceId, streamId, taskId)
                && fault.call.starts_with("aclmdl")
        };
        require!(
            Handle::all().iter().any(is_meant),
            InvalidParam,
            "these are not the numbers of a model's failure that the exception callback is handling"
        );
        FAILED.with_borrow(|node| {
            let node = node.as_ref().ok_or_else(|| failure!(InvalidParam, "the failure lies in no node"))?;
            let inputs = node.inputs.iter().map(|input| on_device(input, deviceId as usize));
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            // SAFETY: the caller has room for `opNameLen`.
            unsafe { opName.set_all(truncated(&c_string(&node.name), opNameLen)) }?;
            numInputs.set(inputs.len())?;
            inputDesc.set(list(inputs))?;
            numOutputs.set(0)?;
            outputDesc.set(list(Vec::new()))
        })
    }
}

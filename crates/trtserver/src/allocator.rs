//! `TRTSERVER_ResponseAllocator`, and the buffers that it gives.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

use despina_ffi::{Address, c_string};
use despina_serving::Quoted;

use crate::boundary::{CPU, CPU_PINNED, Callback, call_back, export};
use crate::failure::{Failure, Result, bail};
use crate::handle::{self, Handle, New, Object, Raw};
use crate::shared_memory::{Region, Regions, Registry};

type Allocate = unsafe extern "C" fn(
    allocator: Raw,
    tensor_name: *const c_char,
    byte_size: usize,
    memory_type: i32,
    memory_type_id: i64,
    userp: *mut c_void,
    buffer: &mut *mut c_void,
    buffer_userp: &mut *mut c_void,
    actual_memory_type: &mut i32,
    actual_memory_type_id: &mut i64,
) -> Raw;
type Release = unsafe extern "C" fn(
    allocator: Raw,
    buffer: *mut c_void,
    buffer_userp: *mut c_void,
    byte_size: usize,
    memory_type: i32,
    memory_type_id: i64,
) -> Raw;

pub struct Allocator {
    allocate: Allocate,
    release: Option<Release>,
}

impl Object for Allocator {
    const NAME: &str = "TRTSERVER_ResponseAllocator";
}

/// An allocator at the service of one request.
pub struct Destination {
    allocator: Handle<Allocator>,
    userp: Address,
    shared_memory: Arc<Registry>,
    /// The program may have taken an address in any of these to give as a buffer.
    regions_at_start: Regions,
}

/// The program's memory, which goes back to it when this is dropped.
pub struct Buffer {
    pub base: Address,
    pub size: usize,
    pub memory_type: i32,
    pub memory_type_id: i64,
    userp: Address,
    allocator: Handle<Allocator>,
    _region: Option<Arc<Region>>,
}

impl Destination {
    pub fn new(allocator: Handle<Allocator>, userp: Address, registry: &Arc<Registry>) -> Self {
        let (shared_memory, regions_at_start) = (Arc::clone(registry), registry.regions());
        Self { allocator, userp, shared_memory, regions_at_start }
    }

    /// A buffer that holds `data`.
    pub fn fill(&self, output: &str, data: &[u8]) -> Result<Buffer> {
        let (buffer, name) = (self.allocate(output, data.len())?, Quoted(output));
        if data.is_empty() {
            return Ok(buffer);
        }
        if buffer.base == Address(0) {
            bail!(Internal, "the allocator gave no buffer for the {} bytes of {name}", data.len());
        }
        if !matches!(buffer.memory_type, CPU | CPU_PINNED) {
            bail!(Internal, "the allocator gave memory for {name} that is not the CPU's");
        }
        // SAFETY: the allocator has given this many bytes, which the library did not have before.
        unsafe { ptr::copy_nonoverlapping(data.as_ptr(), buffer.base.as_ptr().cast(), data.len()) };
        Ok(buffer)
    }

    fn allocate(&self, output: &str, size: usize) -> Result<Buffer> {
        let (allocator, name) = (self.allocator.clone(), c_string(output));
        let (mut base, mut userp) = (ptr::null_mut(), ptr::null_mut());
        let (mut memory_type, mut memory_type_id) = (CPU, 0);
        // SAFETY: the program gave a function of this type, and the pointers outlive the call.
        Failure::adopt(call_back(|| unsafe {
            (allocator.allocate)(
                allocator.raw(),
                name.as_ptr(),
                size,
                CPU,
                0,
                self.userp.as_ptr(),
                &mut base,
                &mut userp,
                &mut memory_type,
                &mut memory_type_id,
            )
        }))?;
        let [base, userp] = [base, userp].map(|pointer| Address(pointer.expose_provenance()));
        let registered_since = || self.shared_memory.regions().holding(base);
        let _region = self.regions_at_start.holding(base).or_else(registered_since);
        Ok(Buffer { base, size, memory_type, memory_type_id, userp, allocator, _region })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(release) = self.allocator.release.filter(|_| self.base != Address(0)) else {
            return;
        };
        let (allocator, base, userp) =
            (self.allocator.raw(), self.base.as_ptr(), self.userp.as_ptr());
        // SAFETY: the program gave a function of this type, for the buffers of this allocator.
        let returned = call_back(|| unsafe {
            release(allocator, base, userp, self.size, self.memory_type, self.memory_type_id)
        });
        if let Err(failure) = Failure::adopt(returned) {
            log::error!("the allocator could not release a buffer: {failure}");
        }
    }
}

export! {
    fn TRTSERVER_ResponseAllocatorNew(
        allocator: New<Allocator>, alloc_fn: Callback<Allocate>, release_fn: Callback<Release>,
    ) {
        allocator.give(Allocator { allocate: alloc_fn.required()?, release: release_fn.0 })
    }

    fn TRTSERVER_ResponseAllocatorDelete(allocator: Option<Handle<Allocator>>) {
        handle::delete(allocator)
    }
}

//! Allocating, copying and filling.

use std::ffi::c_void;

use despina_device::memory::{self, Place};
use despina_device::{Side, Transfer};

use super::{Context, LaunchStream, machine};
use crate::boundary::{Address, Argument, Out, export};
use crate::failure::{Code, Coded, Failure, Result, failure, require};
use crate::lifecycle::expect_running;

const LAST_POLICY: u32 = 5;
/// The two bandwidth flags that may be added to a policy.
const POLICY_FLAGS: u32 = 0x1100;
const LAST_ATTRIBUTE: u32 = 9;

/// An `aclrtMemcpyKind`.
struct Direction {
    from: Side,
    to: Side,
}

impl Argument<Failure> for Direction {
    type Raw = u32;

    unsafe fn read(raw: u32, _: &'static str) -> Result<Self> {
        use Side::{Device, Either, Host};
        let kinds =
            [(Host, Host), (Host, Device), (Device, Host), (Device, Device), (Either, Either)];
        let kind = kinds.get(raw as usize).map(|&(from, to)| Self { from, to });
        kind.ok_or_else(|| failure!(InvalidParam, "{raw} is no aclrtMemcpyKind"))
    }
}

fn allocate(place: Place, size: usize, address: &Out<*mut c_void>) -> Result {
    let block =
        memory::allocate(place, size, machine()?.capacity).coded(Code::RtMemoryAllocation)?;
    address.set(block.as_ptr().cast())
}

/// Policies choose among an NPU's page sizes. Here, every large block asks for huge pages.
fn allocate_on_device(address: &Out<*mut c_void>, size: usize, policy: u32) -> Result {
    require!(
        policy & !POLICY_FLAGS <= LAST_POLICY,
        InvalidParam,
        "{policy} is no aclrtMemMallocPolicy"
    );
    allocate(Place::Device(Context::current()?.device), size, address)
}

fn free(address: Address, on_device: bool) -> Result {
    expect_running()?;
    memory::free(address.not_null("the address")?, on_device).coded(Code::RtMemoryFree)
}

/// Each end is an address and a pitch.
fn copy(
    to: (Address, usize),
    from: (Address, usize),
    size: (usize, usize),
    kind: &Direction,
) -> Result<Transfer> {
    Context::current()?;
    // SAFETY: the program vouches for its own memory during the call, which the transfer ends in.
    Ok(unsafe {
        Transfer::copy((to.0.0, to.1, kind.to), (from.0.0, from.1, kind.from), size.0, size.1)
    }?)
}

fn copy_flat(
    to: Address,
    room: usize,
    from: Address,
    count: usize,
    kind: &Direction,
) -> Result<Transfer> {
    require!(count <= room, InvalidParam, "count is {count}, and destMax is only {room}");
    copy((to, count), (from, count), (count, 1), kind)
}

fn fill(address: Address, room: usize, value: i32, count: usize) -> Result<Transfer> {
    Context::current()?;
    require!(count <= room, InvalidParam, "count is {count}, and maxCount is only {room}");
    Ok(Transfer::fill(address.0, value as u8, count)?)
}

export! {
    fn aclrtMalloc(devPtr: Out<*mut c_void>, size: usize, policy: u32) {
        allocate_on_device(&devPtr, size, policy)
    }

    fn aclrtMallocAlign32(devPtr: Out<*mut c_void>, size: usize, policy: u32) {
        allocate_on_device(&devPtr, size, policy)
    }

    fn aclrtMallocCached(devPtr: Out<*mut c_void>, size: usize, policy: u32) {
        allocate_on_device(&devPtr, size, policy)
    }

    fn aclrtFree(devPtr: Address) {
        free(devPtr, true)
    }

    fn aclrtMallocHost(hostPtr: Out<*mut c_void>, size: usize) {
        expect_running()?;
        allocate(Place::Host, size, &hostPtr)
    }

    fn aclrtFreeHost(hostPtr: Address) {
        free(hostPtr, false)
    }

    fn aclrtGetMemInfo(attr: u32, free: Out<usize>, total: Out<usize>) {
        require!(attr <= LAST_ATTRIBUTE, InvalidParam, "{attr} is no aclrtMemAttr");
        let capacity = machine()?.capacity;
        free.set(capacity - memory::used(Context::current()?.device))?;
        total.set(capacity)
    }

    fn aclrtMemcpy(dst: Address, destMax: usize, src: Address, count: usize, kind: Direction) {
        copy_flat(dst, destMax, src, count, &kind).map(|copy| copy.now())
    }

    fn aclrtMemcpyAsync(
        dst: Address, destMax: usize, src: Address, count: usize, kind: Direction, stream: LaunchStream,
    ) {
        Ok(copy_flat(dst, destMax, src, count, &kind)?.launch("aclrtMemcpyAsync", &stream)?)
    }

    fn aclrtMemcpy2d(
        dst: Address, dpitch: usize, src: Address, spitch: usize, width: usize, height: usize,
        kind: Direction,
    ) {
        copy((dst, dpitch), (src, spitch), (width, height), &kind).map(|copy| copy.now())
    }

    fn aclrtMemcpy2dAsync(
        dst: Address, dpitch: usize, src: Address, spitch: usize, width: usize, height: usize,
        kind: Direction, stream: LaunchStream,
    ) {
        let copy = copy((dst, dpitch), (src, spitch), (width, height), &kind)?;
        Ok(copy.launch("aclrtMemcpy2dAsync", &stream)?)
    }

    fn aclrtMemset(devPtr: Address, maxCount: usize, value: i32, count: usize) {
        fill(devPtr, maxCount, value, count).map(|fill| fill.now())
    }

    fn aclrtMemsetAsync(devPtr: Address, maxCount: usize, value: i32, count: usize, stream: LaunchStream) {
        Ok(fill(devPtr, maxCount, value, count)?.launch("aclrtMemsetAsync", &stream)?)
    }
}

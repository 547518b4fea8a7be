//! Devices. They are all this CPU, and each has a default context while it is in use.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::Context;
use super::stream::{Stream, stopped};
use crate::boundary::{Argument, Out, Timeout, export};
use crate::failure::{Code, Failure, Result, all_of, failure, require};
use crate::handle::Handle;
use crate::lifecycle::expect_running;

const MAX_DEVICES: usize = 64;
/// Programs then stage their data and copy it, which lets every copy be checked.
const RUN_MODE_HOST: i32 = 1;

#[derive(Clone, Copy)]
pub struct Machine {
    pub devices: usize,
    /// Of each device, in bytes.
    pub capacity: usize,
}

pub fn machine() -> Result<Machine> {
    static MACHINE: LazyLock<Result<Machine>> = LazyLock::new(|| {
        let text = std::env::var_os("DESPINA_DEVICES").filter(|text| !text.is_empty());
        let text = text.unwrap_or("1".into());
        let devices = text.to_str().and_then(|text| text.trim().parse().ok());
        let devices =
            devices.filter(|devices| (1..=MAX_DEVICES).contains(devices)).ok_or_else(|| {
                failure!(
                    InvalidParam,
                    "DESPINA_DEVICES is {text:?}, and must be from 1 to {MAX_DEVICES}"
                )
            })?;
        Ok(Machine { devices, capacity: despina::default_memory_limit()? })
    });
    MACHINE.clone()
}

/// The number of a device that exists.
pub struct Device(pub usize);

impl Argument<Failure> for Device {
    type Raw = i32;

    unsafe fn read(raw: i32, name: &'static str) -> Result<Self> {
        expect_running()?;
        let count = machine()?.devices;
        require!(
            (raw as usize) < count,
            RtInvalidDeviceId,
            "{name} is {raw}, and the devices are 0 to {}; DESPINA_DEVICES sets their number",
            count - 1
        );
        Ok(Self(raw as usize))
    }
}

struct InUse {
    context: Handle<Context>,
    /// Each thread of a program may set the device and reset it, so the last reset counts.
    times_set: usize,
}

static IN_USE: Mutex<BTreeMap<usize, InUse>> = Mutex::new(BTreeMap::new());

pub fn default_context(device: usize) -> Option<Handle<Context>> {
    Some(IN_USE.lock().get(&device)?.context.clone())
}

fn reset(device: usize, force: bool) -> Result {
    let mut in_use = IN_USE.lock();
    let Some(state) = in_use.get_mut(&device) else { return Ok(()) };
    state.times_set -= 1;
    if state.times_set > 0 && !force {
        return Ok(());
    }
    let context = in_use.remove(&device).expect("found above").context;
    drop(in_use);
    Context::end(&context)
}

/// Finishes all work, and ends every stream's thread.
pub fn shut_down() -> Result {
    IN_USE.lock().clear();
    all_of(Handle::<Context>::all().iter().map(Context::end))
}

fn synchronize(timeout: Timeout) -> Result {
    let device = Context::current()?.device;
    let streams = Handle::<Stream>::all().into_iter().filter(|stream| stream.device == device);
    all_of(streams.map(|stream| {
        stream.queue.synchronize(timeout.0).map_err(|stop| stopped(stop, Code::RtStreamSyncTimeout))
    }))
}

fn check_peer(peer: &Device) -> Result {
    require!(peer.0 != Context::current()?.device, InvalidParam, "a device is no peer of itself");
    Ok(())
}

export! {
    fn aclrtGetDeviceCount(count: Out<u32>) {
        count.set(machine()?.devices as u32)
    }

    fn aclrtGetRunMode(runMode: Out<i32>) {
        runMode.set(RUN_MODE_HOST)
    }

    fn aclrtSetDevice(deviceId: Device) {
        let mut in_use = IN_USE.lock();
        let (context, times) = match in_use.get(&deviceId.0) {
            Some(state) => (state.context.clone(), state.times_set),
            None => (Context::create(deviceId.0, true)?, 0),
        };
        Context::make_current(Some(&context));
        in_use.insert(deviceId.0, InUse { context, times_set: times + 1 });
        Ok(())
    }

    fn aclrtGetDevice(deviceId: Out<i32>) {
        deviceId.set(Context::current()?.device as i32)
    }

    fn aclrtResetDevice(deviceId: Device) {
        reset(deviceId.0, false)
    }

    fn aclrtResetDeviceForce(deviceId: Device) {
        reset(deviceId.0, true)
    }

    fn aclrtSynchronizeDevice() {
        synchronize(Timeout(None))
    }

    fn aclrtSynchronizeDeviceWithTimeout(timeout: Timeout) {
        synchronize(timeout)
    }

    fn aclrtDeviceCanAccessPeer(canAccessPeer: Out<i32>, deviceId: Device, peerDeviceId: Device) {
        canAccessPeer.set(i32::from(deviceId.0 != peerDeviceId.0))
    }

    /// All devices share one address space, so there is nothing to switch.
    fn aclrtDeviceEnablePeerAccess(peerDeviceId: Device, flags: u32) {
        require!(flags == 0, InvalidParam, "flags is {flags}, and must be 0");
        check_peer(&peerDeviceId)
    }

    fn aclrtDeviceDisablePeerAccess(peerDeviceId: Device) {
        check_peer(&peerDeviceId)
    }
}

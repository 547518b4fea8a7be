//! `TRTSERVER_SharedMemoryBlock`, and the blocks that a server has mapped.
//!
//! The program gets addresses in them, and hands those back as inputs or as buffers for outputs.
//! Whatever has such an address holds its [`Region`], so unregistering never pulls memory from under it.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fs::File;
use std::sync::Arc;

use despina_ffi::Address;
use despina_serving::{Quoted, failure};
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;
use rustix::shm;

use crate::boundary::{CPU, Out, export};
use crate::failure::{Result, bail};
use crate::handle::{self, Handle, New, Object};
use crate::message::Protobuf;
use crate::message::schema::shared_memory_region::{SharedMemoryTypes, SystemSharedMemory};
use crate::message::schema::{SharedMemoryRegion, SharedMemoryStatus};
use crate::server::Server;

#[derive(Clone)]
struct Block {
    name: String,
    key: String,
    offset: usize,
    size: usize,
}

impl Object for Block {
    const NAME: &str = "TRTSERVER_SharedMemoryBlock";
}

impl Block {
    fn check_within(&self, object: &File) -> Result {
        let (key, &Self { offset, size, .. }) = (Quoted(&self.key), self);
        let unknown = |error| failure!(Internal, "cannot measure the shared memory {key}: {error}");
        let length = object.metadata().map_err(unknown)?.len();
        if offset.checked_add(size).is_none_or(|end| end as u64 > length) {
            bail!(
                InvalidArgument,
                "the shared memory {key} has {length} bytes, too few for {size} at offset {offset}"
            );
        }
        Ok(())
    }
}

/// A block that is mapped.
pub struct Region {
    block: Block,
    file: File,
    map: MmapRaw,
}

impl Region {
    fn map(block: &Block) -> Result<Self> {
        let (key, &Block { offset, size, .. }) = (Quoted(&block.key), block);
        let file = shm::open(&block.key, shm::OFlags::RDWR, shm::Mode::empty())
            .map(File::from)
            .map_err(|error| failure!(Internal, "cannot open the shared memory {key}: {error}"))?;
        block.check_within(&file)?;
        let map =
            MmapOptions::new().offset(offset as u64).len(size).map_raw(&file).map_err(|error| {
                failure!(InvalidArgument, "cannot map the shared memory {key}: {error}")
            })?;
        Ok(Self { block: block.clone(), file, map })
    }

    fn address(&self, offset: usize, size: usize) -> Result<*mut c_void> {
        let (name, length) = (Quoted(&self.block.name), self.map.len());
        if offset.checked_add(size).is_none_or(|end| end > length) {
            bail!(
                InvalidArgument,
                "the block {name} has {length} bytes, too few for {size} at offset {offset}"
            );
        }
        // Another process may have shrunk the object, and to touch what it cut off is fatal.
        self.block.check_within(&self.file)?;
        Ok(self.map.as_mut_ptr().wrapping_add(offset).cast())
    }

    fn status(&self) -> SharedMemoryRegion {
        let Block { name, key, offset, size } = self.block.clone();
        let place = SystemSharedMemory { shared_memory_key: key, offset: offset as u64 };
        let shared_memory_types = Some(SharedMemoryTypes::SystemSharedMemory(place));
        SharedMemoryRegion { name, shared_memory_types, byte_size: size as u64 }
    }
}

/// The regions that were registered at one moment, by name.
#[derive(Clone, Default)]
pub struct Regions(Arc<BTreeMap<String, Arc<Region>>>);

impl Regions {
    pub fn holding(&self, Address(address): Address) -> Option<Arc<Region>> {
        let holds = |map: &MmapRaw| address.wrapping_sub(map.as_ptr().addr()) < map.len();
        self.0.values().find(|region| holds(&region.map)).cloned()
    }
}

#[derive(Default)]
pub struct Registry(Mutex<Regions>);

impl Registry {
    pub fn regions(&self) -> Regions {
        self.0.lock().clone()
    }
}

/// Runs one of the calls that the server's status counts as control of shared memory.
fn control(
    server: &Server,
    call: impl FnOnce(&mut BTreeMap<String, Arc<Region>>) -> Result,
) -> Result {
    let _counted = server.calls.shared_memory.count();
    server.running()?;
    call(Arc::make_mut(&mut server.shared_memory.0.lock().0))
}

export! {
    fn TRTSERVER_SharedMemoryBlockCpuNew(
        shared_memory_block: New<Block>, name: String, shm_key: String, offset: usize,
        byte_size: usize,
    ) {
        shared_memory_block.give(Block { name, key: shm_key, offset, size: byte_size })
    }

    fn TRTSERVER_SharedMemoryBlockGpuNew(
        _block: Address, _name: Address, _handle: Address, _byte_size: usize, _device_id: i32,
    ) {
        bail!(Unsupported, "CUDA shared memory needs a GPU, and Despina runs on the CPU")
    }

    fn TRTSERVER_SharedMemoryBlockDelete(shared_memory_block: Option<Handle<Block>>) {
        handle::delete(shared_memory_block)
    }

    fn TRTSERVER_SharedMemoryBlockMemoryType(_block: Handle<Block>, memory_type: Out<i32>) {
        memory_type.set(CPU)
    }

    fn TRTSERVER_SharedMemoryBlockMemoryTypeId(_block: Handle<Block>, memory_type_id: Out<i64>) {
        memory_type_id.set(0)
    }

    fn TRTSERVER_ServerRegisterSharedMemory(server: Handle<Server>, block: Handle<Block>) {
        control(&server, |regions| {
            if regions.contains_key(&block.name) {
                bail!(AlreadyExists, "a block {} is registered already", Quoted(&block.name));
            }
            regions.insert(block.name.clone(), Arc::new(Region::map(&block)?));
            Ok(())
        })
    }

    fn TRTSERVER_ServerUnregisterSharedMemory(server: Handle<Server>, block: Handle<Block>) {
        control(&server, |regions| {
            regions.remove(&block.name);
            Ok(())
        })
    }

    fn TRTSERVER_ServerUnregisterAllSharedMemory(server: Handle<Server>) {
        control(&server, |regions| {
            regions.clear();
            Ok(())
        })
    }

    fn TRTSERVER_ServerSharedMemoryStatus(server: Handle<Server>, status: New<Protobuf>) {
        control(&server, |regions| {
            let shared_memory_region = regions.values().map(|region| region.status()).collect();
            status.give(Protobuf::new(&SharedMemoryStatus { shared_memory_region }))
        })
    }

    fn TRTSERVER_ServerSharedMemoryAddress(
        server: Handle<Server>, block: Handle<Block>, offset: usize, byte_size: usize,
        base: Out<*mut c_void>,
    ) {
        match server.shared_memory.regions().0.get(&block.name) {
            Some(region) => base.set(region.address(offset, byte_size)?),
            None => bail!(Internal, "no block {} is registered", Quoted(&block.name)),
        }
    }
}

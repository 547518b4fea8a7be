//! The regions of system shared memory that clients have registered.
//!
//! A region is read and written as a file, never mapped. So its owner may shrink, change or remove
//! it at any moment, and the worst that follows is one failed request.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use despina_serving::{Error, Quoted, Result, failure, require};
use parking_lot::RwLock;
use rustix::shm;

use crate::grpc::messages;
use crate::parameters::Parameters;

/// Each holds a file descriptor.
pub(crate) const MAX_REGIONS: usize = 16_384;
const MAX_NAME: usize = 1024;

pub(crate) struct SharedMemory {
    /// Zero if clients may have none.
    max_regions: usize,
    regions: RwLock<BTreeMap<String, Arc<Region>>>,
}

struct Region {
    description: messages::Region,
    object: File,
}

/// A tensor's place in a region. It stays usable after the region is unregistered.
pub(crate) struct Window {
    region: Arc<Region>,
    /// From the start of the object.
    start: u64,
    pub size: usize,
}

impl SharedMemory {
    pub fn new(max_regions: usize) -> Self {
        Self { max_regions, regions: RwLock::default() }
    }

    fn check_allowed(&self) -> Result<()> {
        if self.max_regions > 0 {
            return Ok(());
        }
        Err(failure!(Unsupported, "clients' shared memory is off; see --allow-client-shm"))
    }

    pub fn register(&self, description: messages::Region) -> Result<()> {
        self.check_allowed()?;
        let messages::Region { name, key, offset, byte_size } = &description;
        let length = name.len();
        require!(
            (1..=MAX_NAME).contains(&length),
            "a region needs a name of 1 to {MAX_NAME} bytes"
        );
        let (object, size) = open(key).map_err(|error| {
            let hint = match error.kind() {
                io::ErrorKind::NotFound => "; the client and the server must share /dev/shm",
                _ => "",
            };
            failure!(InvalidArgument, "cannot open shared memory {}: {error}{hint}", Quoted(key))
        })?;
        require!(
            ends_within(*offset, *byte_size, size),
            "shared memory {} has {size} bytes, too few for {byte_size} at offset {offset}",
            Quoted(key)
        );
        let mut regions = self.regions.write();
        if regions.contains_key(name) {
            let name = Quoted(name);
            return Err(failure!(AlreadyExists, "shared memory region {name} already in manager"));
        }
        if regions.len() >= self.max_regions {
            let limit = self.max_regions;
            return Err(failure!(Unavailable, "{limit} regions are registered, the limit"));
        }
        regions.insert(name.clone(), Arc::new(Region { description, object }));
        Ok(())
    }

    /// An empty `name` means all, here and below.
    pub fn unregister(&self, name: &str) -> Result<()> {
        self.check_allowed()?;
        match name {
            "" => self.regions.write().clear(),
            name => drop(self.regions.write().remove(name)),
        }
        Ok(())
    }

    pub fn status(&self, name: &str) -> Result<Vec<messages::Region>> {
        let regions = self.regions.read();
        match name {
            "" => Ok(regions.values().map(|region| region.description.clone()).collect()),
            name => Ok(vec![regions.get(name).ok_or_else(|| unknown(name))?.description.clone()]),
        }
    }

    pub fn register_cuda(&self, name: &str) -> Result<()> {
        self.check_allowed()?;
        let name = Quoted(name);
        Err(failure!(InvalidArgument, "cannot register CUDA region {name}: GPUs not supported"))
    }

    pub fn unregister_cuda(&self) -> Result<()> {
        self.check_allowed()
    }

    /// There is never a CUDA region, so only the list of all of them can be given.
    pub fn check_cuda_status(&self, name: &str) -> Result<()> {
        if name.is_empty() { Ok(()) } else { Err(unknown(name)) }
    }

    /// The place that a tensor's parameters name, if they name one.
    pub fn window(&self, parameters: &impl Parameters) -> Result<Option<Window>> {
        let size = parameters.count("shared_memory_byte_size")?;
        let offset = parameters.count("shared_memory_offset")?;
        let Some(name) = parameters.text("shared_memory_region")? else {
            require!(size.or(offset).is_none(), "it has no shared_memory_region");
            return Ok(None);
        };
        self.check_allowed()?;
        let size =
            size.ok_or_else(|| failure!(InvalidArgument, "it has no shared_memory_byte_size"))?;
        let region = self.regions.read().get(&name).cloned().ok_or_else(|| unknown(&name))?;
        let (offset, available) = (offset.unwrap_or(0), region.description.byte_size);
        require!(
            ends_within(offset, size, available),
            "region {} has {available} bytes, too few for {size} at offset {offset}",
            Quoted(&name)
        );
        Ok(Some(Window { start: region.description.offset + offset, size: size as usize, region }))
    }
}

impl Window {
    /// A copy, which the client cannot change once it has been checked.
    pub fn read(&self) -> Result<Bytes> {
        self.check_still_there(self.size)?;
        despina_serving::memory::for_request(self.size, || {
            let mut data = vec![0; self.size];
            let read = self.region.object.read_exact_at(&mut data, self.start);
            read.map(|()| data).map_err(|error| self.unusable(error))
        })
    }

    pub fn write(&self, data: &[u8]) -> Result<()> {
        let (needed, given) = (data.len(), self.size);
        require!(
            needed <= given,
            "it takes {needed} bytes, but shared_memory_byte_size is {given}"
        );
        self.check_still_there(needed)?;
        self.region.object.write_all_at(data, self.start).map_err(|error| self.unusable(error))
    }

    fn check_still_there(&self, bytes: usize) -> Result<()> {
        let size = self.region.object.metadata().map_err(|error| self.unusable(error))?.len();
        require!(
            ends_within(self.start, bytes as u64, size),
            "the memory of region {} has shrunk to {size} bytes",
            Quoted(&self.region.description.name)
        );
        Ok(())
    }

    fn unusable(&self, error: io::Error) -> Error {
        let name = Quoted(&self.region.description.name);
        failure!(InvalidArgument, "cannot use region {name}: {error}")
    }
}

/// The object and its size. A key is one name, and never leads through a link.
fn open(key: &str) -> io::Result<(File, u64)> {
    let object = File::from(shm::open(key, shm::OFlags::RDWR, shm::Mode::empty())?);
    let metadata = object.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not shared memory"));
    }
    Ok((object, metadata.len()))
}

fn ends_within(offset: u64, size: u64, available: u64) -> bool {
    offset.checked_add(size).is_some_and(|end| end <= available)
}

fn unknown(name: &str) -> Error {
    failure!(NotFound, "Unable to find shared memory region: {}", Quoted(name))
}

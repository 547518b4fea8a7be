//! Blocks of device memory and of page-locked host memory, and checked ranges of them.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use despina_tensor::{Buffer, Result, bail, ensure, error};
use parking_lot::{Condvar, Mutex, RwLock};

use crate::is_strict;

/// A NaN in every floating-point type, and -1 in every signed one.
const POISON: u8 = 0xff;
/// In strict mode, this many freed bytes wait before their addresses can be given out again.
const QUARANTINE: usize = 256 << 20;
/// As on an NPU, a block is rounded up to this, and then has as much again.
const PADDING: usize = 32;
/// Programs count on more than the 64 bytes that AscendCL promises: ggml on 128.
const BLOCK_ALIGNMENT: usize = 512;

fn padded(len: usize) -> usize {
    (len / PADDING * PADDING).saturating_add(2 * PADDING)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Device(usize),
    Host,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Host { "host" } else { "device" })
    }
}

struct Block {
    /// It is reached only by way of `start`.
    buffer: Buffer,
    start: usize,
    /// As it was asked for, without padding.
    len: usize,
    place: Place,
    freed: AtomicBool,
    /// How many queued tasks use it.
    users: AtomicUsize,
    taken: Mutex<Vec<Range<usize>>>,
    returned: Condvar,
}

struct Heap {
    /// By address. It has the blocks in quarantine too.
    blocks: BTreeMap<usize, Arc<Block>>,
    quarantine: VecDeque<usize>,
    quarantined_bytes: usize,
    /// By device.
    used: BTreeMap<usize, usize>,
}

static HEAP: RwLock<Heap> = RwLock::new(Heap {
    blocks: BTreeMap::new(),
    quarantine: VecDeque::new(),
    quarantined_bytes: 0,
    used: BTreeMap::new(),
});

/// The bytes that are allocated on a device.
pub fn used(device: usize) -> usize {
    HEAP.read().used.get(&device).copied().unwrap_or(0)
}

/// Allocates a block, unless its device would then hold more than `capacity` bytes. Even an empty
/// one has an address of its own.
pub fn allocate(place: Place, len: usize, capacity: usize) -> Result<Region> {
    let fits = |used: usize| {
        let left = capacity.saturating_sub(used);
        ensure!(len <= left, OutOfMemory, "{len} bytes were asked for, and {left} are left");
        Ok(())
    };
    fits(0)?;
    let mut buffer = Buffer::zeroed(padded(len).saturating_add(BLOCK_ALIGNMENT))?;
    if is_strict() {
        buffer.fill(POISON);
    }
    let block = Arc::new(Block {
        start: buffer.as_mut_ptr().expose_provenance().next_multiple_of(BLOCK_ALIGNMENT),
        buffer,
        len,
        place,
        freed: AtomicBool::new(false),
        users: AtomicUsize::new(0),
        taken: Mutex::new(Vec::with_capacity(2)),
        returned: Condvar::new(),
    });
    let mut heap = HEAP.write();
    if let Place::Device(device) = place {
        let used = heap.used.entry(device).or_default();
        fits(*used)?;
        *used += len;
    }
    heap.blocks.insert(block.start, block.clone());
    Ok(Region { start: block.start, len, block })
}

/// Memory that no address leads to, and that lasts as long as its region.
pub fn scratch(len: usize) -> Result<Region> {
    let region = allocate(Place::Host, len, usize::MAX)?;
    free(region.address(), false)?;
    Ok(region)
}

/// Frees the block that starts at `address`. Its bytes live on while a [`Region`] has them.
pub fn free(address: usize, on_device: bool) -> Result<()> {
    let Some(Region { block, .. }) = find(address, 0)? else {
        bail!(InvalidInput, "{address:#x} was freed already, or was never allocated");
    };
    let Block { start, place, .. } = *block;
    ensure!((place != Place::Host) == on_device, InvalidInput, "{address:#x} is {place} memory");
    ensure!(
        start == address,
        InvalidInput,
        "{address:#x} is {} bytes past the start of its block",
        address - start
    );
    ensure!(
        !is_strict() || block.users.load(SeqCst) == 0,
        InvalidInput,
        "work on a stream still uses the memory at {address:#x}; synchronise first"
    );
    ensure!(!block.freed.swap(true, SeqCst), InvalidInput, "{address:#x} was freed already");
    HEAP.write().release(&block);
    Ok(())
}

impl Heap {
    fn release(&mut self, block: &Block) {
        if let Place::Device(device) = block.place {
            *self.used.entry(device).or_default() -= block.len;
        }
        self.quarantine.push_back(block.start);
        self.quarantined_bytes += block.buffer.len();
        // The newest stays however large it is.
        let limit = if is_strict() { QUARANTINE + block.buffer.len() } else { 0 };
        while self.quarantined_bytes > limit {
            let oldest = self.quarantine.pop_front().and_then(|start| self.blocks.remove(&start));
            self.quarantined_bytes -= oldest.expect("a block in quarantine").buffer.len();
        }
    }
}

/// The range, if it starts in one of our blocks. It is an error if it does not end there too.
pub fn find(address: usize, len: usize) -> Result<Option<Region>> {
    let heap = HEAP.read();
    let before = heap.blocks.range(..=address).next_back().map(|(_, block)| block);
    let Some(block) = before.filter(|block| address - block.start < padded(block.len)) else {
        return Ok(None);
    };
    let (Block { place, len: size, .. }, offset) = (&**block, address - block.start);
    let region = Region { block: block.clone(), start: address, len };
    region.expect_live()?;
    ensure!(
        offset.checked_add(len).is_some_and(|end| end <= *size),
        InvalidInput,
        "{len} bytes at offset {offset} pass the end of a block of {size} bytes of {place} memory"
    );
    Ok(Some(region))
}

/// The range, if it lies in one block of device memory.
pub fn device(address: usize, len: usize) -> Result<Region> {
    find(address, len)?.filter(|region| region.place() != Place::Host).ok_or_else(|| {
        error!(InvalidInput, "{address:#x} is no device memory: it is the host's, or was freed")
    })
}

/// A range of a block, whose bytes it keeps alive.
#[derive(Clone)]
pub struct Region {
    block: Arc<Block>,
    start: usize,
    len: usize,
}

impl Region {
    pub fn address(&self) -> usize {
        self.start
    }

    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn place(&self) -> Place {
        self.block.place
    }

    fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        overlap(&self.range(), &other.range())
    }

    pub fn expect_live(&self) -> Result<()> {
        let (address, place) = (self.start, self.place());
        let freed = self.block.freed.load(SeqCst);
        ensure!(!freed, InvalidInput, "the {place} memory at {address:#x} was freed");
        Ok(())
    }

    /// # Safety
    /// Nothing may write the range while the slice is in use.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the range lies in an initialised buffer that `block` keeps alive.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) }
    }

    /// # Safety
    /// Nothing else may read or write the range while the slice is in use.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn bytes_mut(&self) -> &mut [u8] {
        // SAFETY: as in `bytes`.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.len) }
    }

    /// Waits until no other turn overlaps this range.
    pub fn take_turn(&self) -> Turn<'_> {
        let mut taken = self.block.taken.lock();
        while taken.iter().any(|other| overlap(other, &self.range())) {
            self.block.returned.wait(&mut taken);
        }
        taken.push(self.range());
        Turn(self)
    }

    /// Counts the block as used by queued work, until [`dequeued`](Self::dequeued).
    pub(crate) fn queued(self) -> Self {
        self.block.users.fetch_add(1, SeqCst);
        self
    }

    pub(crate) fn dequeued(self) {
        self.block.users.fetch_sub(1, SeqCst);
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub struct Turn<'a>(&'a Region);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.block.taken.lock().retain(|range| *range != self.0.range());
        self.0.block.returned.notify_all();
    }
}

//! Aligned buffers and mapped files.

use std::fs::File;
use std::ops::{Deref, DerefMut, Range};

use bytemuck::{Pod, Zeroable};
use memmap2::{Mmap, MmapMut};

use crate::budget::Share;
use crate::{Result, error};

/// The alignment of work memory, weight memory and every tensor in them, in bytes.
pub const ALIGNMENT: usize = 64;

/// The size of the large pages that big buffers ask for.
pub const HUGE_PAGE: usize = 2 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; ALIGNMENT]);

enum Storage {
    Heap(Vec<Line>),
    /// Large buffers come straight from the system, and go back to it when dropped.
    Pages(MmapMut),
}

/// Owned bytes that start on a multiple of [`ALIGNMENT`].
pub struct Buffer {
    storage: Storage,
    len: usize,
    _share: Share,
}

impl Buffer {
    /// Allocates `len` zero bytes, or says that the system has none to give.
    pub fn zeroed(len: usize) -> Result<Self> {
        let _share = Share::of(len)?;
        let storage = if len < HUGE_PAGE { heap(len) } else { pages(len) };
        let storage = storage.ok_or_else(|| error!(OutOfMemory, "cannot allocate {len} bytes"))?;
        Ok(Self { storage, len, _share })
    }

    /// Keeps huge pages out of an untouched part that will be read sparsely, and so gains nothing
    /// from them. They can be slow to get, in a virtual machine above all.
    #[doc(hidden)]
    pub fn prefer_small_pages(&self, part: Range<usize>) {
        #[cfg(target_os = "linux")]
        if let (Storage::Pages(pages), HUGE_PAGE..) = (&self.storage, part.len()) {
            let _ = pages.advise_range(memmap2::Advice::NoHugePage, part.start, part.len());
        }
        let _ = part;
    }
}

fn heap(len: usize) -> Option<Storage> {
    let mut lines = Vec::new();
    lines.try_reserve_exact(len.div_ceil(ALIGNMENT)).ok()?;
    lines.resize(len.div_ceil(ALIGNMENT), Line::zeroed());
    Some(Storage::Heap(lines))
}

fn pages(len: usize) -> Option<Storage> {
    let pages = MmapMut::map_anon(len.checked_next_multiple_of(HUGE_PAGE)?).ok()?;
    // Only advice: without huge pages there are more faults and TLB misses, and nothing worse.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Some(Storage::Pages(pages))
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(lines) => &bytemuck::cast_slice(lines)[..self.len],
            Storage::Pages(pages) => &pages[..self.len],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.storage {
            Storage::Heap(lines) => &mut bytemuck::cast_slice_mut(lines)[..self.len],
            Storage::Pages(pages) => &mut pages[..self.len],
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

/// Maps a file for reading, so that a parser touches only the pages that it needs.
#[allow(unsafe_code)]
pub fn map_file(file: &File) -> Result<impl AsRef<[u8]> + Send + 'static + use<>> {
    // SAFETY: the bytes change only if another process rewrites the file in place, which no
    // program can exclude. Callers keep the map for the moment of parsing alone.
    Ok(unsafe { Mmap::map(file) }?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn buffers_are_aligned_and_zero() {
        for len in [0, 1, 65, HUGE_PAGE, HUGE_PAGE + 1] {
            let buffer = Buffer::zeroed(len).unwrap();
            assert_eq!((buffer.len(), buffer.as_ptr().addr() % ALIGNMENT), (len, 0));
            assert!(buffer.iter().all(|&byte| byte == 0));
        }
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for len in [1 << 60, usize::MAX] {
            assert_eq!(Buffer::zeroed(len).err().unwrap().kind(), ErrorKind::OutOfMemory);
        }
    }
}

//! The program's memory: small blocks come from mimalloc, and large ones from the system.
//!
//! A request makes dozens of small blocks, on which the system's allocator spends a tenth of its
//! time. Weights and tensors stay with the system, so that an unload gives them back at once.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const LARGEST_SMALL: usize = 16 << 10;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

struct BySize;

/// Makes the call on the allocator that owns blocks of that size.
macro_rules! on_owner {
    ($size:expr, $method:ident $arguments:tt) => {
        if $size <= LARGEST_SMALL { MiMalloc.$method $arguments } else { System.$method $arguments }
    };
}

// SAFETY: a block is freed and resized with the size that it has, so it always returns to its owner.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { on_owner!(layout.size(), alloc(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        unsafe { on_owner!(layout.size(), alloc_zeroed(layout)) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as for `alloc`.
        unsafe { on_owner!(layout.size(), dealloc(block, layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if (layout.size() <= LARGEST_SMALL) == (size <= LARGEST_SMALL) {
            // SAFETY: as for `alloc`, and the block keeps its owner.
            return unsafe { on_owner!(size, realloc(block, layout, size)) };
        }
        // SAFETY: the caller promises that `size` makes a layout, and that `block` is live. The new
        // block is another, and both hold the bytes that are copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

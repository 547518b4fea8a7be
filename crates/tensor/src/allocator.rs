//! Has glibc's allocator give freed memory back to the system. With any other, this does nothing.

/// Takes large blocks straight from the system. Left alone, glibc raises that threshold to 32 MiB,
/// and each of its arenas then keeps twice as much.
#[allow(unsafe_code)]
pub fn keep_little() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 2 << 20), (libc::M_TRIM_THRESHOLD, 2 << 20)] {
        // SAFETY: it takes two plain numbers, and locks the allocator while it sets one.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

/// Gives back the free pages in the middle of the heap. It takes up to a few milliseconds.
#[allow(unsafe_code)]
pub fn give_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it locks each arena, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

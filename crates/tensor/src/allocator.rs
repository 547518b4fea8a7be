//! Has glibc's allocator give freed memory back to the system. With any other, this does nothing.

/// Takes large blocks straight from the system, and keeps one arena for each core. Call it before
/// any thread starts, since glibc settles its number of arenas once it has eight.
///
/// Left alone, glibc raises that threshold to 32 MiB, and each arena then keeps twice as much. It
/// also makes eight arenas for each of the host's cores, and as models' threads come and go, every
/// one is left with some megabytes.
#[allow(unsafe_code)]
pub fn keep_little() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, value) in [
        (libc::M_MMAP_THRESHOLD, 2 << 20),
        (libc::M_TRIM_THRESHOLD, 2 << 20),
        (libc::M_ARENA_MAX, std::thread::available_parallelism().map_or(1, |n| n.get() as i32)),
    ] {
        // SAFETY: it takes two plain numbers, and locks the allocator while it sets one.
        unsafe { libc::mallopt(setting, value) };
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

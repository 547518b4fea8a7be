//! One output, written by several threads.

use std::marker::PhantomData;

/// A mutable slice that tasks divide among themselves.
#[derive(Clone, Copy)]
pub(crate) struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: every access is unsafe, and its caller keeps the parts apart.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// Everything from `offset` on.
    pub fn skip(&self, offset: usize) -> Self {
        assert!(offset <= self.len);
        Self { start: self.start.wrapping_add(offset), len: self.len - offset, ..*self }
    }

    /// An address to prefetch.
    pub fn address(&self, offset: usize) -> *const T {
        self.start.wrapping_add(offset)
    }

    /// The first of at least `len` elements, for a task whose part is scattered among others'.
    #[inline(always)]
    pub fn start_of(&self, len: usize) -> *mut T {
        assert!(len <= self.len);
        self.start
    }

    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub unsafe fn slice(&self, offset: usize, len: usize) -> &'a mut [T] {
        assert!(offset <= self.len && len <= self.len - offset);
        // SAFETY: the range is within the borrowed slice, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(offset), len) }
    }
}

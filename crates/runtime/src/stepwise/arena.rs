//! Memory that grows as a run asks for it, up to the memory limit.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use despina_tensor::{ALIGNMENT, Buffer, Datum, Result, Tensor, ensure};

/// What a tensor takes beside its elements, roughly. It lets the limit stop a loop of tiny ones.
const OVERHEAD: usize = 128;

pub(super) struct Arena {
    limit: usize,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// By size, each with whether this run has used it. The one that was freed last is warmest.
    idle: BTreeMap<usize, Vec<(Buffer, bool)>>,
    /// The tensors that operators made for themselves, and their sizes. Some may be gone.
    adopted: Vec<(Weak<Tensor>, usize)>,
    /// Of all buffers, idle or lent, and of `adopted`.
    bytes: usize,
}

/// It goes back to the arena when it is dropped.
pub(super) struct Lease<'a> {
    arena: &'a Arena,
    buffer: Option<Buffer>,
    len: usize,
}

/// One of four sizes in each doubling, so that tensors of like sizes can follow one another.
fn rounded(len: usize) -> usize {
    let step = (1usize << len.max(1).ilog2() >> 2).max(ALIGNMENT);
    len.checked_next_multiple_of(step).unwrap_or(usize::MAX)
}

impl Arena {
    pub fn new(limit: usize) -> Self {
        Self { limit, state: RefCell::default() }
    }

    /// Its bytes hold anything.
    pub fn lease(&self, len: usize) -> Result<Lease<'_>> {
        let (mut state, size) = (self.state.borrow_mut(), rounded(len));
        let mut fitting = state.idle.range_mut(size..=size.saturating_mul(2));
        let buffer = match fitting.find_map(|(_, buffers)| buffers.pop()) {
            Some((buffer, _)) => buffer,
            None => {
                state.make_room(size.saturating_add(OVERHEAD), self.limit)?;
                let buffer = Buffer::zeroed(size)?;
                state.bytes += size + OVERHEAD;
                buffer
            }
        };
        Ok(Lease { arena: self, buffer: Some(buffer), len })
    }

    /// Counts the new tensors of an operator's output against the limit, for as long as they live.
    pub fn adopt(&self, datum: &Datum) -> Result<()> {
        let tensors = match datum {
            Datum::Sequence(items) => return items.iter().try_for_each(|item| self.adopt(item)),
            Datum::Tensor(tensor) => [Some(tensor), None],
            Datum::Map { keys, values } => [Some(keys), Some(values)],
            _ => [None; 2],
        };
        let mut state = self.state.borrow_mut();
        for tensor in tensors.into_iter().flatten().filter(|&tensor| Arc::weak_count(tensor) == 0) {
            if state.adopted.len() == state.adopted.capacity() {
                state.forget_the_dropped();
            }
            let size = tensor.bytes().len() + OVERHEAD;
            state.make_room(size, self.limit)?;
            state.adopted.push((Arc::downgrade(tensor), size));
            state.bytes += size;
        }
        Ok(())
    }

    /// For memory that the run holds elsewhere.
    pub fn expect_room(&self, bytes: usize) -> Result<()> {
        self.state.borrow_mut().make_room(bytes, self.limit)
    }

    /// The bytes that the run may still take.
    pub fn room(&self) -> usize {
        let state = self.state.borrow();
        let idle = state.idle.iter().map(|(size, buffers)| (size + OVERHEAD) * buffers.len());
        self.limit.saturating_sub(state.bytes - idle.sum::<usize>())
    }

    /// Keeps only the buffers that the run has used, so that memory follows one run's need.
    pub fn end_run(&mut self) {
        let State { idle, adopted, bytes } = self.state.get_mut();
        adopted.clear();
        idle.retain(|_, buffers| {
            buffers.retain_mut(|(_, used)| std::mem::take(used));
            !buffers.is_empty()
        });
        *bytes = idle.iter().map(|(size, buffers)| (size + OVERHEAD) * buffers.len()).sum();
    }
}

impl State {
    fn forget_the_dropped(&mut self) {
        let gone = self.adopted.extract_if(.., |(tensor, _)| tensor.strong_count() == 0);
        self.bytes -= gone.map(|(_, size)| size).sum::<usize>();
        // So that the next pass is as far off as this one was long.
        self.adopted.reserve(self.adopted.len());
    }

    fn make_room(&mut self, more: usize, limit: usize) -> Result<()> {
        if self.bytes.saturating_add(more) > limit {
            self.forget_the_dropped();
            for (size, buffers) in std::mem::take(&mut self.idle) {
                self.bytes -= (size + OVERHEAD) * buffers.len();
            }
        }
        let needed = self.bytes.saturating_add(more);
        ensure!(
            needed <= limit,
            OutOfMemory,
            "the run needs {needed} bytes or more, and the memory limit is {limit}"
        );
        Ok(())
    }
}

impl Lease<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer.as_ref().expect("not dropped")[..self.len]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer.as_mut().expect("not dropped")[..self.len]
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let buffer = self.buffer.take().expect("dropped once");
        self.arena.state.borrow_mut().idle.entry(buffer.len()).or_default().push((buffer, true));
    }
}

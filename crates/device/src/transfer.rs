//! Copies and fills, with their addresses checked.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use despina_tensor::{Context, Result, ensure, error};

use crate::memory::{self, Place};
use crate::{Job, Region, Stop, Stream};

/// Where the caller says that an address is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Host,
    Device,
    Either,
}

/// Rows of bytes, `pitch` apart.
struct Rows {
    address: usize,
    pitch: usize,
    /// `None` for the host's ordinary memory, of which we know nothing.
    region: Option<Region>,
}

impl Rows {
    fn new(
        (address, pitch, side): (usize, usize, Side),
        width: usize,
        rows: usize,
    ) -> Result<Self> {
        ensure!(pitch >= width, InvalidInput, "its rows of {width} bytes are only {pitch} apart");
        if width == 0 || rows == 0 {
            return Ok(Self { address, pitch, region: None });
        }
        ensure!(address != 0, InvalidInput, "it is a null pointer");
        let len = pitch.checked_mul(rows - 1).and_then(|len| len.checked_add(width));
        let len = len
            .filter(|&len| len <= isize::MAX as usize)
            .ok_or_else(|| error!(InvalidInput, "its size overflows"))?;
        let region = match side {
            Side::Device => Some(memory::device(address, len)?),
            _ => memory::find(address, len)?,
        };
        ensure!(
            side != Side::Host || region.iter().all(|region| region.place() == Place::Host),
            InvalidInput,
            "{address:#x} is device memory, and the kind of the copy says that it is the host's"
        );
        Ok(Self { address, pitch, region })
    }

    fn row(&self, index: usize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address + index * self.pitch)
    }
}

enum Source {
    Memory(Rows),
    Byte(u8),
}

pub struct Transfer {
    target: Rows,
    source: Source,
    width: usize,
    rows: usize,
}

impl Transfer {
    /// Each end is an address, a pitch and a side.
    ///
    /// # Safety
    /// An address outside our blocks must be valid until [`now`](Self::now) or
    /// [`launch`](Self::launch) returns.
    pub unsafe fn copy(
        target: (usize, usize, Side),
        source: (usize, usize, Side),
        width: usize,
        rows: usize,
    ) -> Result<Self> {
        let target = Rows::new(target, width, rows).context(|| "the destination")?;
        let source = Source::Memory(Rows::new(source, width, rows).context(|| "the source")?);
        Ok(Self { target, source, width, rows })
    }

    /// Fills device memory, or page-locked memory of the host.
    pub fn fill(address: usize, byte: u8, len: usize) -> Result<Self> {
        let pinned = memory::find(address, len)?.is_some();
        let target =
            Rows::new((address, len, if pinned { Side::Either } else { Side::Device }), len, 1)?;
        Ok(Self { target, source: Source::Byte(byte), width: len, rows: 1 })
    }

    pub fn now(&self) {
        for row in (0..self.rows).take_while(|_| self.width > 0) {
            // SAFETY: each end lies in a region that we hold, or was vouched for in `copy`.
            unsafe {
                match &self.source {
                    Source::Memory(source) => {
                        ptr::copy(source.row(row), self.target.row(row), self.width)
                    }
                    Source::Byte(byte) => self.target.row(row).write_bytes(*byte, self.width),
                }
            }
        }
    }

    /// With the host's ordinary memory at either end it waits, as an NPU's driver does, since
    /// nothing keeps that memory alive.
    pub fn launch(self, call: &'static str, stream: &Stream) -> Result<()> {
        let mut ends = vec![self.target.region.clone()];
        if let Source::Memory(source) = &self.source {
            ends.push(source.region.clone());
        }
        let must_wait = self.width > 0 && self.rows > 0 && ends.iter().any(Option::is_none);
        ensure!(
            !must_wait || !stream.waits_for_caller(stream.end()),
            InvalidInput,
            "a copy of ordinary host memory waits for its stream, and {}",
            Stop::Deadlock
        );
        let position = stream.submit(call, Arc::new(self), ends.into_iter().flatten())?;
        if must_wait {
            stream.reach(position, None);
        }
        Ok(())
    }
}

impl Job for Transfer {
    fn run(&self, _: &[Region]) -> Result<()> {
        self.now();
        Ok(())
    }
}

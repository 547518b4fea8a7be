//! A dump's files, in chunks, for a function of the program's.

use std::cell::Cell;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use despina_dump::Outlet;
use despina_tensor::{Result, ensure};

use crate::boundary::Argument;
use crate::failure::{self, Failure, failure, require};

const MAX_CHUNK: usize = 1 << 20;
const MAX_PATH: usize = 4096;

/// `acldumpChunk`.
#[repr(C)]
pub struct Chunk {
    file_name: [u8; MAX_PATH],
    buf_len: u32,
    is_last_chunk: u32,
    offset: i64,
    flag: i32,
    data_buf: [u8; 0],
}

type Function = unsafe extern "C" fn(*const Chunk, i32) -> i32;

#[derive(Clone, Copy)]
pub struct Receiver(Function);

impl Argument<Failure> for Receiver {
    type Raw = Option<Function>;

    unsafe fn read(raw: Self::Raw, name: &'static str) -> failure::Result<Self> {
        raw.map(Self).ok_or_else(|| failure!(InvalidParam, "{name} is a null pointer"))
    }
}

thread_local! {
    static IS_RECEIVING: Cell<bool> = const { Cell::new(false) };
}

/// Ending a dump waits for its callback.
pub fn expect_outside() -> failure::Result {
    require!(!IS_RECEIVING.get(), InvalidParam, "a dump's own callback cannot call this");
    Ok(())
}

impl Receiver {
    fn send(self, path: &Path, data: &[u8], is_last: bool) -> Result<()> {
        let size = size_of::<Chunk>() + data.len();
        let mut words = vec![0u64; size.div_ceil(8)];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        let mut put =
            |offset: usize, value: &[u8]| bytes[offset..][..value.len()].copy_from_slice(value);
        put(offset_of!(Chunk, file_name), path.as_os_str().as_bytes());
        put(offset_of!(Chunk, buf_len), &(data.len() as u32).to_ne_bytes());
        put(offset_of!(Chunk, is_last_chunk), &u32::from(is_last).to_ne_bytes());
        put(offset_of!(Chunk, offset), &(-1i64).to_ne_bytes());
        put(offset_of!(Chunk, data_buf), data);
        // The thread does nothing else.
        IS_RECEIVING.set(true);
        // SAFETY: the program registered it as a function that takes a chunk. This one is aligned,
        // and has its data after it.
        let code = unsafe { (self.0)(words.as_ptr().cast(), size as i32) };
        ensure!(code == 0, Io, "the callback returned {code} for {path:?}");
        Ok(())
    }
}

/// After a chunk that fails, the file gets no last one.
impl Outlet for Receiver {
    fn write(&mut self, path: &Path, parts: &[&[u8]]) -> Result<()> {
        ensure!(path.as_os_str().len() < MAX_PATH, Io, "{path:?} is too long for a chunk's name");
        let mut chunk = Vec::new();
        for mut part in parts.iter().copied() {
            while !part.is_empty() {
                if chunk.len() == MAX_CHUNK {
                    self.send(path, &chunk, false)?;
                    chunk.clear();
                }
                let (piece, rest) = part.split_at(part.len().min(MAX_CHUNK - chunk.len()));
                chunk.extend_from_slice(piece);
                part = rest;
            }
        }
        self.send(path, &chunk, true)
    }

    fn append(&mut self, path: &Path, parts: &[&[u8]]) -> Result<()> {
        self.write(path, parts)
    }
}

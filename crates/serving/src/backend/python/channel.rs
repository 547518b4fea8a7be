//! Messages on a socket: a line of JSON, and then the data of the tensors that it describes.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

const BUFFER_SIZE: usize = 64 << 10;
/// More than this is allocated only as the data arrives.
const MAX_RESERVED: usize = 64 << 20;

pub(super) struct Reader(BufReader<UnixStream>);

pub(super) struct Writer(BufWriter<UnixStream>);

impl Reader {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::with_capacity(BUFFER_SIZE, socket))
    }

    pub fn message<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        serde_json::from_slice(&line).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }

    pub fn data(&mut self, size: usize) -> io::Result<Bytes> {
        let mut data = Vec::with_capacity(size.min(MAX_RESERVED));
        if self.0.by_ref().take(size as u64).read_to_end(&mut data)? < size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(data.into())
    }

    pub fn socket(&self) -> &UnixStream {
        self.0.get_ref()
    }
}

impl Writer {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufWriter::with_capacity(BUFFER_SIZE, socket))
    }

    pub fn send(&mut self, message: &impl Serialize, payload: &[Bytes]) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, message)?;
        self.0.write_all(b"\n")?;
        payload.iter().try_for_each(|data| self.0.write_all(data))?;
        self.0.flush()
    }
}

//! Writes traces to their files, on a thread of its own so that no request waits for a disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::mem;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Sampling;
use super::entries::Entry;
use crate::context::{Census, Member};

/// For all that is traced and not yet written. Past it, traces are dropped.
const MAX_HELD_BYTES: usize = 512 << 20;
/// A numbered file is written early when what waits for it reaches this size.
const MAX_BATCH_BYTES: usize = 64 << 20;
/// How long a stop waits for the doors to send their last replies, which ends those traces.
const SENDING_TIME: Duration = Duration::from_secs(1);
/// A file may be a pipe that nobody reads.
const CLOSING_TIME: Duration = Duration::from_secs(10);

/// The entries of a client's request and its descendants.
#[derive(Default)]
pub(super) struct Pending {
    entries: Vec<Entry>,
    size: usize,
    is_incomplete: bool,
    held: Option<Arc<AtomicUsize>>,
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.held.take().inspect(|held| _ = held.fetch_sub(self.size, Ordering::Relaxed));
    }
}

enum Message {
    Trace { batch: u64, sampling: Sampling, trace: Pending },
    EndOfBatch(u64),
    Finish,
}

pub(super) struct Writer {
    messages: mpsc::Sender<Message>,
    thread: Mutex<Option<JoinHandle<()>>>,
    held: Arc<AtomicUsize>,
    batches: AtomicU64,
    open_traces: Census,
}

impl Writer {
    pub fn start(path: PathBuf) -> io::Result<Arc<Self>> {
        let (messages, received) = mpsc::channel();
        let files = Files { path, epoch: Instant::now(), main: None, next_number: 0 };
        let thread = thread::Builder::new().name("despina-traces".into());
        let thread = Mutex::new(Some(thread.spawn(move || write_all(files, &received))?));
        let (held, batches, open_traces) = Default::default();
        Ok(Arc::new(Self { messages, thread, held, batches, open_traces }))
    }

    /// Waits until the traces that have ended are written. Later ones are lost.
    pub fn finish(&self) {
        let Some(thread) = self.thread.lock().take() else { return };
        wait_until(SENDING_TIME, || self.open_traces.count() == 0);
        self.send(Message::Finish);
        if wait_until(CLOSING_TIME, || thread.is_finished()) {
            drop(thread.join());
        } else {
            log::warn!("the last traces were not written within {CLOSING_TIME:?}");
        }
    }

    fn send(&self, message: Message) {
        drop(self.messages.send(message));
    }
}

fn wait_until(patience: Duration, condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !condition() && start.elapsed() < patience {
        thread::sleep(Duration::from_millis(2));
    }
    condition()
}

/// The traces that are taken under one [`Sampling`].
pub(super) struct Batch {
    number: u64,
    sampling: Sampling,
    writer: Arc<Writer>,
}

impl Batch {
    pub fn new(writer: &Arc<Writer>, sampling: Sampling) -> Arc<Self> {
        let number = writer.batches.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { number, sampling, writer: Arc::clone(writer) })
    }

    /// To be held until the trace is submitted.
    pub fn open_trace(&self) -> Member {
        self.writer.open_traces.enter()
    }

    /// Adds `entry` to `trace`, unless too much waits to be written.
    pub fn hold(&self, trace: &mut Pending, entry: Entry) {
        let (held, size) = (&self.writer.held, entry.size());
        if trace.is_incomplete || held.load(Ordering::Relaxed) + size > MAX_HELD_BYTES {
            *trace = Pending::default();
            trace.is_incomplete = true;
            return;
        }
        trace.held.get_or_insert_with(|| Arc::clone(held)).fetch_add(size, Ordering::Relaxed);
        trace.size += size;
        trace.entries.push(entry);
    }

    pub fn submit(&self, trace: Pending) {
        if trace.is_incomplete {
            log::warn!("a trace is dropped, as {MAX_HELD_BYTES} bytes of traces are unwritten");
        }
        // Even an empty one counts towards the batch's end.
        if !trace.entries.is_empty() || self.sampling.count.is_some() {
            self.writer.send(Message::Trace { batch: self.number, sampling: self.sampling, trace });
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.writer.send(Message::EndOfBatch(self.number));
    }
}

/// What the thread has received of one batch.
#[derive(Default)]
struct Collection {
    unwritten: Vec<Pending>,
    size: usize,
    received: u64,
    /// Whether what is left at the batch's end goes to a numbered file.
    is_numbered: bool,
}

impl Collection {
    /// Whether it is time to write, and if so, whether to a numbered file.
    fn add(&mut self, trace: Pending, sampling: Sampling) -> Option<bool> {
        let Sampling { count, log_frequency, .. } = sampling;
        self.is_numbered = log_frequency > 0;
        self.received += 1;
        self.size += trace.size;
        self.unwritten.extend((!trace.entries.is_empty()).then_some(trace));
        if count.is_none() && !self.is_numbered {
            return Some(false);
        }
        let is_last = count.map(u64::from) == Some(self.received);
        let is_full = self.is_numbered && self.unwritten.len() == log_frequency as usize;
        (is_last || is_full || self.size >= MAX_BATCH_BYTES).then_some(true)
    }

    fn take(&mut self) -> Vec<Pending> {
        self.size = 0;
        mem::take(&mut self.unwritten)
    }
}

fn write_all(mut files: Files, messages: &mpsc::Receiver<Message>) {
    let mut last_failure = None;
    let mut write = |collection: &mut Collection, is_numbered: bool| {
        let traces = collection.take();
        if traces.is_empty() {
            return;
        }
        let written = if is_numbered { files.write_next(&traces) } else { files.append(&traces) };
        let failure = written.as_ref().err().map(io::Error::kind);
        if let Some(error) = written.err().filter(|_| failure != last_failure) {
            log::error!("cannot write traces to {}: {error}", files.path.display());
        }
        last_failure = failure;
    };
    let mut collections = BTreeMap::<u64, Collection>::new();
    for message in messages {
        match message {
            Message::Trace { batch, sampling, trace } => {
                let collection = collections.entry(batch).or_default();
                if let Some(is_numbered) = collection.add(trace, sampling) {
                    write(collection, is_numbered);
                }
            }
            Message::EndOfBatch(batch) => {
                let mut collection = collections.remove(&batch).unwrap_or_default();
                let is_numbered = collection.is_numbered;
                write(&mut collection, is_numbered);
            }
            Message::Finish => break,
        }
    }
    for mut collection in collections.into_values() {
        let is_numbered = collection.is_numbered;
        write(&mut collection, is_numbered);
    }
}

/// Each holds one JSON array.
struct Files {
    path: PathBuf,
    epoch: Instant,
    /// With the place of its closing bracket. It is made when there is something to put in it.
    main: Option<(File, u64)>,
    next_number: u64,
}

impl Files {
    fn write_next(&mut self, traces: &[Pending]) -> io::Result<()> {
        let mut name = self.path.clone().into_os_string();
        name.push(format!(".{}", self.next_number));
        self.next_number += 1;
        write_array(&File::create(name)?, true, traces, self.epoch)
    }

    /// The file is valid after each call, so a server that is killed leaves one that can be read.
    fn append(&mut self, traces: &[Pending]) -> io::Result<()> {
        let (file, end) = match &mut self.main {
            Some(main) => main,
            none => none.insert((File::create(&self.path)?, 0)),
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            // A pipe or a terminal cannot be rewritten, so it gets an array on each line.
            return write_array(file, true, traces, self.epoch);
        }
        if metadata.len() < *end {
            // It was truncated, as by logrotate.
            *end = 0;
        }
        file.set_len(*end)?;
        file.seek(SeekFrom::Start(*end))?;
        write_array(file, *end == 0, traces, self.epoch)?;
        *end = file.stream_position()? - CLOSING.len() as u64;
        Ok(())
    }
}

const CLOSING: &[u8] = b"]\n";

fn write_array(file: &File, is_new: bool, traces: &[Pending], epoch: Instant) -> io::Result<()> {
    let mut file = BufWriter::new(file);
    for (index, entry) in traces.iter().flat_map(|trace| &trace.entries).enumerate() {
        file.write_all(if is_new && index == 0 { b"[" } else { b"," })?;
        serde_json::to_writer(&mut file, &entry.object(epoch))?;
    }
    file.write_all(CLOSING)?;
    file.flush()
}

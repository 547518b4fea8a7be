//! One thread that reads all the checked weights of the process, over and over.
//!
//! It only raises a flag. The next run does the repair, when the memory is sure to be the model's.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use despina_kernels::{PerProcess, Shared};
use parking_lot::Mutex;

use crate::ledger::Ledger;

/// Between two passes. It rests for longer if a pass would take more than its share of a core.
const PAUSE: Duration = Duration::from_secs(5);
const REST_PER_WORK: u32 = 100;
/// Read in one turn of the lock, so that a repair does not wait for long.
const PART: usize = 1 << 20;

pub struct Scrubbed {
    pub ledger: Shared<Ledger>,
    pub is_suspect: AtomicBool,
}

#[derive(Default)]
struct List {
    all: Vec<Weak<Scrubbed>>,
    has_thread: bool,
}

fn list() -> &'static Mutex<List> {
    static LIST: PerProcess<Mutex<List>> = PerProcess::new();
    LIST.get(Mutex::default)
}

pub fn enlist(weights: &Arc<Scrubbed>) {
    let mut list = list().lock();
    list.all.retain(|other| other.strong_count() > 0);
    list.all.push(Arc::downgrade(weights));
    // If the system refuses a thread, the next model asks again.
    list.has_thread =
        list.has_thread || thread::Builder::new().name("despina-scrub".into()).spawn(serve).is_ok();
}

fn serve() {
    let mut work = Duration::ZERO;
    loop {
        thread::sleep(PAUSE.max(work * REST_PER_WORK));
        let (start, all) = (Instant::now(), list().lock().all.clone());
        all.iter().filter_map(Weak::upgrade).for_each(|weights| weights.scrub());
        work = start.elapsed();
    }
}

impl Scrubbed {
    pub fn scrub(&self) {
        let (mut weight, mut at) = (0, 0);
        let mut next = |ledger: &Ledger| {
            let size = ledger.size(weight)?;
            let is_sound =
                ledger.is_intact(weight, at..at + PART) && (at > 0 || ledger.is_sealed(weight));
            (weight, at) = if at + PART < size { (weight, at + PART) } else { (weight + 1, 0) };
            Some(is_sound)
        };
        if std::iter::from_fn(|| self.ledger.read(&mut next)).any(|is_sound| !is_sound) {
            self.is_suspect.store(true, Relaxed);
        }
    }
}

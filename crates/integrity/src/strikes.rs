//! The faults of each core, in all the models of this process.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use despina_kernels::{PerProcess, cores};
use parking_lot::Mutex;

/// A core is retired at this many strikes within the period.
const STRIKES: usize = 3;
const PERIOD: Duration = Duration::from_secs(24 * 60 * 60);

/// A core that has computed wrongly.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CoreRecord {
    /// The system's number for it.
    pub core: usize,
    /// How often.
    pub strikes: u64,
    /// Whether runs now keep off it.
    pub is_retired: bool,
}

#[derive(Default)]
struct Strikes {
    total: u64,
    latest: Vec<Instant>,
}

fn all() -> &'static Mutex<BTreeMap<usize, Strikes>> {
    static ALL: PerProcess<Mutex<BTreeMap<usize, Strikes>>> = PerProcess::new();
    ALL.get(Mutex::default)
}

/// Returns whether that has retired the core.
pub fn strike(core: usize) -> bool {
    let mut all = all().lock();
    let Strikes { total, latest } = all.entry(core).or_default();
    *total += 1;
    latest.retain(|time| time.elapsed() < PERIOD);
    latest.truncate(STRIKES - 1);
    latest.insert(0, Instant::now());
    latest.len() == STRIKES && cores::retire(core)
}

/// The cores that have computed wrongly in this process.
pub fn core_records() -> Vec<CoreRecord> {
    let record = |(&core, strikes): (&usize, &Strikes)| CoreRecord {
        core,
        strikes: strikes.total,
        is_retired: cores::is_retired(core),
    };
    all().lock().iter().map(record).collect()
}

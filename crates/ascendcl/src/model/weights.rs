//! Weight memory that the program supplies, and what happens when it gives the same to two models.

use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use despina::{Model, Session};
use despina_device::Region;
use despina_tensor::{Result, ensure};
use parking_lot::Mutex;

pub struct Weights {
    pub region: Region,
    overwritten: AtomicBool,
}

/// Those of every model that is loaded, or still has a run queued.
static IN_USE: Mutex<Vec<Weak<Weights>>> = Mutex::new(Vec::new());

fn overlapping(in_use: &[Weak<Weights>], region: &Region) -> Vec<Arc<Weights>> {
    let live = in_use.iter().filter_map(Weak::upgrade);
    live.filter(|weights| weights.region.overlaps(region)).collect()
}

impl Weights {
    /// Programs load one model many times into one block, which leaves it as it was. Any other
    /// model that had weights there can no longer run.
    pub fn load(model: &Model, region: Region) -> Result<(Session, Arc<Self>)> {
        let mut in_use = IN_USE.lock();
        in_use.retain(|weights| weights.strong_count() > 0);
        let others = overlapping(&in_use, &region);
        let before = Vec::from_iter(others.iter().map(|other| other.digest()));
        let session = model.load_in(Bytes(region.clone()));
        for (other, before) in others.iter().zip(before) {
            other.overwritten.fetch_or(other.digest() != before, SeqCst);
        }
        let weights = Arc::new(Self { region, overwritten: false.into() });
        in_use.push(Arc::downgrade(&weights));
        Ok((session?, weights))
    }

    pub fn any_in(region: &Region) -> bool {
        !overlapping(&IN_USE.lock(), region).is_empty()
    }

    pub fn expect_intact(&self) -> Result<()> {
        let overwritten = self.overwritten.load(SeqCst);
        ensure!(!overwritten, InvalidInput, "another model was loaded into its weight memory");
        Ok(())
    }

    fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        hasher.write(Bytes(self.region.clone()).as_ref());
        hasher.finish()
    }
}

struct Bytes(Region);

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the program has handed the memory over until it unloads the model.
        unsafe { self.0.bytes() }
    }
}

impl AsMut<[u8]> for Bytes {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { self.0.bytes_mut() }
    }
}

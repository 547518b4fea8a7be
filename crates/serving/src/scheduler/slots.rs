//! Which sequence holds which slot of which instance.

use std::collections::BTreeSet;

use crate::SequenceId;

/// A slot: a row of an instance's batch under the direct strategy, and else just a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub instance: usize,
    pub row: usize,
}

pub(super) struct Slots {
    per_instance: usize,
    instances: Vec<Rows>,
}

/// Grown as needed, since a configuration may allow billions.
#[derive(Clone, Default)]
struct Rows {
    holders: Vec<Option<SequenceId>>,
    free: BTreeSet<usize>,
    /// Those whose sequence may have a request, so that idle sequences cost a batch nothing.
    asking: BTreeSet<usize>,
}

impl Rows {
    fn taken(&self) -> usize {
        self.holders.len() - self.free.len()
    }
}

impl Slots {
    pub fn new(instances: usize, per_instance: usize) -> Self {
        Self { per_instance, instances: vec![Rows::default(); instances] }
    }

    pub fn per_instance(&self) -> usize {
        self.per_instance
    }

    /// The lowest free row of the emptiest instance, which spreads the work and keeps batches short.
    pub fn take(&mut self, id: &SequenceId) -> Option<Slot> {
        let emptiest = self.instances.iter_mut().enumerate().min_by_key(|(_, rows)| rows.taken());
        let (instance, rows) = emptiest.filter(|(_, rows)| rows.taken() < self.per_instance)?;
        let row = rows.free.pop_first().unwrap_or_else(|| {
            rows.holders.push(None);
            rows.holders.len() - 1
        });
        rows.holders[row] = Some(id.clone());
        rows.asking.insert(row);
        Some(Slot { instance, row })
    }

    pub fn release(&mut self, slot: Slot) {
        let rows = &mut self.instances[slot.instance];
        rows.holders[slot.row] = None;
        rows.free.insert(slot.row);
        self.set_asking(slot, false);
    }

    pub fn set_asking(&mut self, Slot { instance, row }: Slot, is_asking: bool) {
        let asking = &mut self.instances[instance].asking;
        if is_asking {
            asking.insert(row)
        } else {
            asking.remove(&row)
        };
    }

    /// The sequences on `instance` that may have a request, with their rows.
    pub fn asking(&self, instance: usize) -> impl Iterator<Item = (usize, &SequenceId)> {
        let Rows { holders, asking, .. } = &self.instances[instance];
        asking.iter().filter_map(|&row| Some((row, holders[row].as_ref()?)))
    }
}

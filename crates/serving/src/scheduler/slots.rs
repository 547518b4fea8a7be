//! Which sequence holds which slot of which instance.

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
    taken: usize,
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
        let emptiest = self.instances.iter_mut().enumerate().min_by_key(|(_, rows)| rows.taken);
        let (instance, rows) = emptiest.filter(|(_, rows)| rows.taken < self.per_instance)?;
        if rows.taken == rows.holders.len() {
            rows.holders.push(None);
        }
        let row = rows.holders.iter().position(Option::is_none)?;
        rows.holders[row] = Some(id.clone());
        rows.taken += 1;
        Some(Slot { instance, row })
    }

    pub fn release(&mut self, slot: Slot) {
        let rows = &mut self.instances[slot.instance];
        rows.taken -= usize::from(rows.holders[slot.row].take().is_some());
    }

    /// The sequences on `instance`, with their rows.
    pub fn holders(&self, instance: usize) -> impl Iterator<Item = (usize, &SequenceId)> {
        let rows = self.instances[instance].holders.iter().enumerate();
        rows.filter_map(|(row, id)| Some((row, id.as_ref()?)))
    }
}

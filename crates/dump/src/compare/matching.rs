//! Finds each tensor's counterpart on the other side.

use std::collections::{HashMap, HashSet, VecDeque};

use super::Trace;
use super::trace::{Operator, Output};
use crate::file::plain;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Name(String),
    Place((String, usize)),
    /// A name as it may have been changed to make a file's.
    Loose(String),
}

/// The other side's tensors. One that is made in each turn of a loop is matched in turn.
pub(super) struct Counterparts<'a> {
    all: Vec<Option<(&'a Operator, &'a Output)>>,
    by_key: HashMap<Key, VecDeque<usize>>,
    by_name_alone: bool,
}

impl<'a> Counterparts<'a> {
    pub fn new(lead: &'a Trace, other: &'a Trace) -> Self {
        let all =
            other.operators.iter().flat_map(|op| op.outputs.iter().map(move |out| Some((op, out))));
        let by_name_alone = lead.has_names && other.has_names;
        let exact = HashSet::<_>::from_iter(lead.names());
        let mut this = Self { all: all.collect(), by_key: HashMap::new(), by_name_alone };
        for (index, output) in other.outputs().enumerate() {
            // No looser match may take what has an exact one.
            let count = if exact.contains(&*output.name) { 1 } else { usize::MAX };
            for key in this.keys(output).into_iter().take(count) {
                this.by_key.entry(key).or_default().push_back(index);
            }
        }
        this
    }

    /// The surest first.
    fn keys(&self, output: &Output) -> Vec<Key> {
        let mut keys = vec![Key::Name(output.name.clone())];
        if !self.by_name_alone {
            keys.extend(output.place.clone().map(Key::Place));
            keys.push(Key::Loose(plain(&output.name).replace(':', "_")));
        }
        keys
    }

    pub fn take(&mut self, output: &Output) -> Option<(&'a Operator, &'a Output)> {
        self.keys(output).iter().find_map(|key| {
            let waiting = self.by_key.get_mut(key)?;
            std::iter::from_fn(|| waiting.pop_front()).find_map(|index| self.all[index].take())
        })
    }

    pub fn left(&self) -> impl Iterator<Item = (&'a Operator, &'a Output)> {
        self.all.iter().flatten().copied()
    }
}

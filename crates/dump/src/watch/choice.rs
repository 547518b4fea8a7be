//! Which records come from the run itself, and which from a second run without fusion.

use std::collections::HashSet;

use super::Script;
use super::script::Entry;

/// Some of a script's inputs and entries.
pub struct Choice {
    pub(super) inputs: Vec<bool>,
    pub(super) entries: Vec<bool>,
}

impl Choice {
    pub fn nothing(script: &Script) -> Self {
        Self::of_entries(script, |_| false)
    }

    pub fn every_entry(script: &Script) -> Self {
        Self::of_entries(script, |_| true)
    }

    fn of_entries(script: &Script, is_chosen: impl Fn(&Entry) -> bool) -> Self {
        let entries = script.entries.iter().map(is_chosen).collect();
        Self { inputs: vec![false; script.inputs.len()], entries }
    }

    /// What the run itself can give of `layers`, where none means all.
    pub fn of_real_run(script: &Script, layers: &[&str], all_nodes: bool) -> Self {
        let is_input = |name: &String| layers.is_empty() || layers.contains(&name.as_str());
        let is_chosen = |entry: &Entry| match layers {
            [] => !entry.is_partial && !all_nodes,
            _ => entry.is_one_whole_node() && layers.iter().any(|layer| entry.has_layer(layer)),
        };
        let inputs = script.inputs.iter().map(is_input).collect();
        Self { inputs, ..Self::of_entries(script, is_chosen) }
    }

    /// Whether that leaves anything for a run without fusion.
    pub fn leaves_any(&self, script: &Script, layers: &[&str]) -> bool {
        match layers {
            [] => self.entries.contains(&false),
            _ => layers.iter().any(|layer| !self.has_layer(script, layer)),
        }
    }

    /// What is left for the script of the model without fusion.
    pub fn rest(
        &self,
        script: &Script,
        unfused: &Script,
        layers: &[&str],
        all_nodes: bool,
    ) -> Self {
        let orders = |chosen: bool| {
            let entries = script.entries.iter().zip(&self.entries).filter(|(_, is)| **is == chosen);
            HashSet::<_>::from_iter(entries.flat_map(|(entry, _)| entry.orders()))
        };
        let (taken, left) = (orders(true), orders(false));
        Self::of_entries(unfused, |entry| match layers {
            [] => all_nodes || entry.orders().any(|order| left.contains(&order)),
            _ => {
                entry.orders().all(|order| !taken.contains(&order))
                    && layers.iter().any(|layer| entry.has_layer(layer))
            }
        })
    }

    /// The entries of these nodes.
    pub fn of_nodes(script: &Script, orders: &HashSet<usize>) -> Self {
        Self::of_entries(script, |entry| entry.orders().any(|order| orders.contains(&order)))
    }

    pub fn has_entries(&self) -> bool {
        self.entries.contains(&true)
    }

    pub fn has_layer(&self, script: &Script, layer: &str) -> bool {
        let mut entries = script.entries.iter().zip(&self.entries);
        script.inputs.iter().zip(&self.inputs).any(|(name, &chosen)| chosen && name == layer)
            || entries.any(|(entry, &chosen)| chosen && entry.has_layer(layer))
    }
}

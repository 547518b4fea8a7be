//! The metrics that one worker holds, under the numbers by which it knows them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::custom_metrics::{Family, Labels, Series};
use crate::{Quoted, Result, failure};

#[derive(Default)]
pub(super) struct Meters(HashMap<u64, Held>);

struct Held {
    family: Arc<Family>,
    series: Vec<Arc<Series>>,
    /// Positions in `series`, as a model may ask for the same one at each request.
    known: BTreeMap<Labels, usize>,
}

impl Meters {
    pub fn hold(&mut self, number: u64, family: Arc<Family>) {
        self.0.insert(number, Held { family, series: Vec::new(), known: BTreeMap::new() });
    }

    pub fn release(&mut self, family: u64) {
        self.0.remove(&family);
    }

    pub fn add(&mut self, family: u64, labels: Labels, bounds: Option<&[String]>) -> Result<usize> {
        let held = self.0.get_mut(&family).ok_or_else(unknown)?;
        let bounds = bounds.map(|all| all.iter().map(|text| number(text)).collect()).transpose()?;
        let series = held.family.series(&labels, bounds)?;
        Ok(*held.known.entry(labels).or_insert_with(|| {
            held.series.push(series);
            held.series.len() - 1
        }))
    }

    pub fn series(&self, family: u64, position: usize) -> Result<&Arc<Series>> {
        self.0.get(&family).and_then(|held| held.series.get(position)).ok_or_else(unknown)
    }
}

pub(super) fn number(text: &str) -> Result<f64> {
    text.parse().map_err(|_| failure!(InvalidArgument, "{} is not a number", Quoted(text)))
}

fn unknown() -> crate::Error {
    failure!(NotFound, "the metric's family has been deleted")
}

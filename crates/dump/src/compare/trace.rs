//! One side of a comparison: operators in the order in which they ran, with their outputs.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use despina_tensor::{Context, Result, Tensor, bail, ensure, npy};
use percent_encoding::percent_decode_str;

use crate::file::{in_order, plain};
use crate::{DumpFile, DumpRecord, DumpTensor, Rounding};

#[derive(Default)]
pub struct Trace {
    pub(super) operators: Vec<Operator>,
    pub(super) rounding: Rounding,
    /// Whether its operators are real, and in order.
    pub(super) has_graph: bool,
    /// Whether its tensors have exactly the model's names.
    pub(super) has_names: bool,
    /// The error with which its run ended.
    pub(super) failure: Option<String>,
    /// The tensors that it cannot read, and why.
    pub(super) unreadable: Vec<(String, String)>,
}

pub struct Node {
    pub operator: String,
    pub name: String,
    pub inputs: Vec<String>,
    /// Each has its name, and its place among the node's.
    pub outputs: Vec<(String, usize, Tensor)>,
}

#[derive(Default)]
pub(super) struct Operator {
    pub operator: String,
    pub name: String,
    pub nodes: Vec<String>,
    /// `None` if the graph's edges are unknown.
    pub reads: Option<Vec<String>>,
    pub outputs: Vec<Output>,
}

pub(super) struct Output {
    pub name: String,
    /// Its node's name as in a file's, and its place among that node's outputs.
    pub place: Option<(String, usize)>,
    pub values: Values,
    /// Whether it only serves quantisation, so that no counterpart is missed.
    pub is_auxiliary: bool,
}

#[derive(Clone)]
pub(super) enum Values {
    Held(Arc<Tensor>),
    Dumped(Arc<DumpFile>, usize),
    Npy(PathBuf),
}

impl Values {
    pub fn load(&self) -> Result<Arc<Tensor>> {
        match self {
            Self::Held(tensor) => Ok(tensor.clone()),
            Self::Dumped(file, index) => file.values(*index).map(Arc::new),
            Self::Npy(path) => npy::read(path).map(Arc::new),
        }
    }
}

impl Operator {
    pub fn is_input(&self) -> bool {
        self.operator == "Data"
    }
}

impl Trace {
    /// The records of one run, with their outputs' values.
    pub fn of_records(records: Vec<DumpRecord>) -> Self {
        let mut trace = Self { has_graph: true, has_names: true, ..Self::default() };
        for mut record in in_order(records, |record| record) {
            let values = record.outputs.iter_mut().filter_map(|output| output.values.take());
            let values = Vec::from_iter(values.map(|values| Values::Held(values.into())));
            trace.add(&record, values);
        }
        trace
    }

    /// The nodes of a graph that another runtime has run, in order.
    pub fn of_nodes(nodes: Vec<Node>) -> Self {
        let made = nodes.iter().flat_map(|node| &node.outputs).map(|(name, ..)| name.clone());
        let made = HashSet::<_>::from_iter(made);
        let operators = nodes.into_iter().map(|Node { operator, name, mut inputs, outputs }| {
            inputs.retain(|input| made.contains(input));
            let outputs = outputs.into_iter().map(|(tensor, slot, values)| Output {
                name: tensor,
                place: Some((plain(&name), slot)),
                values: Values::Held(values.into()),
                is_auxiliary: false,
            });
            let (outputs, nodes) = (outputs.collect(), vec![name.clone()]);
            Operator { operator, name, nodes, reads: Some(inputs), outputs }
        });
        Self { operators: operators.collect(), has_graph: true, has_names: true, ..Self::default() }
    }

    /// The dump of one run, or else a folder of `.npy` files.
    pub fn open(path: &Path) -> Result<Self> {
        let files = DumpFile::list(path)?;
        let runs = BTreeSet::from_iter(files.iter().map(DumpFile::folder));
        if let [first, .., last] = Vec::from_iter(runs.iter())[..] {
            let count = runs.len();
            bail!(
                InvalidInput,
                "{path:?} holds {count} runs, from {first:?} to {last:?}; give one's folder"
            );
        }
        if files.is_empty() {
            return Self::of_npy_folder(path).context(|| format!("{path:?}"));
        }
        let mut trace = Self { has_graph: true, has_names: true, ..Self::default() };
        for file in files.into_iter().map(Arc::new) {
            let (record, first) = (file.record(), file.record().inputs.len());
            let values = (0..record.outputs.len()).map(|i| Values::Dumped(file.clone(), first + i));
            trace.add(record, values.collect());
            let causes = file.unreadable().iter().filter(|cause| cause.starts_with("output"));
            trace.unreadable.extend(causes.map(|cause| (record.name.clone(), cause.clone())));
        }
        let has_outputs = trace.outputs().next().is_some() || !trace.unreadable.is_empty();
        ensure!(
            has_outputs,
            InvalidInput,
            "{path:?} holds no outputs; dump with the mode output or all"
        );
        Ok(trace)
    }

    fn add(&mut self, record: &DumpRecord, values: Vec<Values>) {
        // A single operator's tensors have the names of its parameters, and an NPU's have none.
        let is_named = record.run.is_some();
        let node = record.nodes.last().unwrap_or(&record.name);
        let output = |(DumpTensor { name, slot, .. }, values): (&DumpTensor, Values)| Output {
            name: if is_named { name.clone() } else { format!("{node}:{slot}") },
            place: Some((plain(node), *slot)),
            values,
            is_auxiliary: false,
        };
        let types = record.outputs.iter().map(|output| Rounding::of(output.dtype));
        self.rounding = types.fold(self.rounding.max(record.rounding), Rounding::max);
        self.has_names &= is_named;
        self.failure = self.failure.take().or(record.failure.clone());
        self.operators.push(Operator {
            operator: record.operator.clone(),
            name: record.name.clone(),
            nodes: record.nodes.clone(),
            reads: is_named.then(|| record.reads.clone()),
            outputs: record.outputs.iter().zip(values).map(output).collect(),
        });
    }

    fn of_npy_folder(folder: &Path) -> Result<Self> {
        let mut found = Vec::new();
        for entry in folder.read_dir()? {
            let path = entry?.path();
            let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let is_npy = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("npy"));
            // macOS leaves `._NAME.npy` beside each file on a foreign disk.
            if is_npy && !stem.starts_with("._") {
                let (place, timestamp) = place_in(&stem).unzip();
                found.push((timestamp, turn_in(&stem), place, path));
            }
        }
        ensure!(
            !found.is_empty(),
            InvalidInput,
            "it holds no dump files and no .npy files; a dump of statistics cannot be compared"
        );
        found.sort();
        let operators = found
            .into_iter()
            .map(|(_, (name, _), place, path)| loose(name, place, Values::Npy(path)));
        Ok(Self { operators: operators.collect(), ..Self::default() })
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.operators.iter().flat_map(|operator| &operator.outputs)
    }

    /// The only names that it can match, unless it matches in other ways too.
    pub fn exact_names(&self) -> Option<HashSet<&str>> {
        let is_renamed = self.names().any(|name| name.ends_with("_quantized"));
        (self.has_names && !is_renamed).then(|| self.names().collect())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.outputs().map(|output| &*output.name)
    }

    /// Its values for one of a model's inputs, if it has them.
    pub fn input(&self, name: &str) -> Result<Option<Tensor>> {
        let is_it = |output: &&Output| {
            output.name == name || (!self.has_names && output.place == Some((plain(name), 0)))
        };
        self.outputs()
            .find(is_it)
            .map(|output| output.values.load()?.view().to_tensor())
            .transpose()
    }
}

fn loose(name: String, place: Option<(String, usize)>, values: Values) -> Operator {
    let outputs = vec![Output { name: name.clone(), place, values, is_auxiliary: false }];
    Operator { name, outputs, ..Operator::default() }
}

/// `msaccucmp` wants its references named `NODE.OUTPUT.TIMESTAMP.npy`.
fn place_in(stem: &str) -> Option<((String, usize), u64)> {
    let (rest, timestamp) = stem.rsplit_once('.')?;
    let (node, slot) = rest.rsplit_once('.')?;
    Some(((plain(node), slot.parse().ok()?), timestamp.parse().ok()?))
}

/// The tensor's name, and the turn of its loop, as `despina dump convert` writes them.
fn turn_in(stem: &str) -> (String, u64) {
    let split = stem.rsplit_once("%turn").and_then(|(name, turn)| Some((name, turn.parse().ok()?)));
    let (name, turn) = split.unwrap_or((stem, 0));
    (percent_decode_str(name).decode_utf8_lossy().into(), turn)
}

//! A program in the terms of the user's model.
//!
//! One step may stand for several nodes, and one node may take several steps. Steps that share a
//! node make one entry, so that no tensor of the compiler's own gets into a dump.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use despina_compiler::{Origin, Program, Slot, SourceGraph};
use despina_tensor::{Container, DType};

use crate::Rounding;

pub struct Script {
    /// The names of the model's inputs.
    pub(super) inputs: Vec<String>,
    pub(super) entries: Vec<Entry>,
    /// A step that only moves data has none.
    pub(super) entry_of_step: Vec<Option<usize>>,
    pub(super) rounding: Rounding,
}

pub(super) struct Entry {
    pub operator: String,
    /// In the graph's order.
    pub nodes: Vec<Origin>,
    pub task: u64,
    pub inputs: Vec<Input>,
    /// The names of the computed tensors on which it depends.
    pub reads: Vec<String>,
    /// Each name, with its place among its node's outputs.
    pub outputs: Vec<(String, usize)>,
    /// The one that ends last.
    pub last_step: usize,
    pub has_one_step: bool,
    /// Whether it reads or writes a tensor of which only some rows are computed.
    pub is_partial: bool,
}

pub(super) struct Input {
    pub name: String,
    pub is_constant: bool,
}

struct Names<'a> {
    /// Of every tensor that the user's model has.
    own: HashSet<&'a str>,
    constant: HashSet<&'a str>,
}

impl Script {
    pub fn new(source: &SourceGraph, program: &Program) -> Self {
        let inputs = Vec::from_iter(source.inputs.iter().map(|input| input.name.clone()));
        let stored = source.constants.iter().map(|(name, _)| name);
        let origins = program.steps.iter().flat_map(|step| &step.origins);
        let wired = origins.flat_map(|node| node.inputs.iter().chain(&*node.outputs));
        let own =
            HashSet::from_iter(stored.clone().chain(&inputs).chain(wired).map(String::as_str));
        let weights = stored.chain(program.weights.iter().map(|weight| &weight.name));
        let constant = weights.map(String::as_str).filter(|name| own.contains(name)).collect();
        let names = Names { own, constant };

        let mut entry_of_step = vec![None; program.steps.len()];
        let mut entries = Vec::new();
        for steps in groups(program) {
            steps.iter().for_each(|&step| entry_of_step[step] = Some(entries.len()));
            entries.push(Entry::new(program, &steps, &names, inputs.len()));
        }
        let rounding = rounding(source);
        Self { inputs, entries, entry_of_step, rounding }
    }
}

fn rounding(source: &SourceGraph) -> Rounding {
    let marks = ["uantize", "QLinear", "Integer", "NBits", "QGemm"];
    let is_quantized = |operator: &String| marks.iter().any(|mark| operator.contains(mark));
    let types = source.constants.iter().map(|(_, constant)| constant.dtype());
    let types = types.chain(source.inputs.iter().chain(&source.outputs).map(|port| port.dtype));
    let all = types.map(Rounding::of).chain(source.bf16.then_some(Rounding::Bf16));
    let quantized = source.operators().keys().any(is_quantized).then_some(Rounding::Quantized);
    all.chain(quantized).max().unwrap_or_default()
}

/// The steps that are joined by the nodes that they share, by their first.
fn groups(program: &Program) -> impl Iterator<Item = Vec<usize>> {
    fn root(parents: &[usize], mut step: usize) -> usize {
        while parents[step] != step {
            step = parents[step];
        }
        step
    }
    let mut parents = Vec::from_iter(0..program.steps.len());
    let mut first_steps = HashMap::new();
    for (index, step) in program.steps.iter().enumerate() {
        for node in &step.origins {
            let first = *first_steps.entry(node.order).or_insert(index);
            let roots = (root(&parents, first), root(&parents, index));
            parents[roots.0.max(roots.1)] = roots.0.min(roots.1);
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for index in (0..parents.len()).filter(|&index| !program.steps[index].origins.is_empty()) {
        groups.entry(root(&parents, index)).or_default().push(index);
    }
    groups.into_values()
}

fn holds_numbers(slot: &&Slot) -> bool {
    slot.fact.container == Container::Tensor && slot.fact.dtype != DType::String
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|&name| seen.insert(name)).collect()
}

impl Entry {
    fn new(program: &Program, indices: &[usize], names: &Names, first_task: usize) -> Self {
        let steps = || indices.iter().map(|&index| &program.steps[index]);
        let nodes = steps().flat_map(|step| &step.origins).map(|node| (node.order, node));
        let nodes = Vec::from_iter(BTreeMap::from_iter(nodes).into_values().cloned());
        let places = nodes.iter().flat_map(|node| node.outputs.iter().map(String::as_str).zip(0..));
        let places = HashMap::<_, usize>::from_iter(places);

        let slot = |&slot: &usize| &program.slots[slot];
        let read = || steps().flat_map(|step| step.inputs.iter().flatten()).map(slot);
        let written = || steps().flat_map(|step| &step.outputs).map(slot);
        let is_outer = |name: &&str| names.own.contains(name) && !places.contains_key(name);
        let outputs = distinct(written().filter(holds_numbers).map(|slot| &*slot.name));
        let outputs =
            outputs.into_iter().filter_map(|name| Some((name.into(), *places.get(name)?)));

        // A fusion may have looked through the node before, such as an Identity or a
        // DequantizeLinear. What it reads instead then takes that input's place.
        let found = read().filter(holds_numbers).map(|slot| &*slot.name);
        let found = distinct(found.filter(is_outer));
        let declared = nodes.iter().flat_map(|node| &*node.inputs).map(String::as_str);
        let declared = Vec::from_iter(declared.filter(|name| !name.is_empty()).filter(is_outer));
        let mut others = found.iter().copied().filter(|name| !declared.contains(name));
        let mut inputs = Vec::from_iter(declared.iter().filter_map(|&name| {
            if found.contains(&name) || names.constant.contains(name) {
                Some(name)
            } else {
                others.next()
            }
        }));
        inputs.extend(others);
        let inputs = inputs.into_iter();
        let inputs = inputs
            .map(|name| Input { name: name.into(), is_constant: names.constant.contains(name) });

        let results = steps().flat_map(|step| &step.bodies).flat_map(|body| &body.outputs);
        let computed = read().chain(results.map(slot)).filter(|slot| slot.fact.value.is_none());
        let computed = computed.map(|slot| &*slot.name).filter(is_outer);
        let reads = distinct(computed.filter(|name| !names.constant.contains(name)));

        // A branch or a loop ends after the steps of its bodies.
        let end = |&&index: &&usize| (program.next_step(index), Reverse(index));
        let last_step = *indices.iter().max_by_key(end).expect("a group has a step");
        let nested = program.steps[last_step..program.next_step(last_step)].iter();
        let orders = nested.flat_map(|step| &step.origins).chain(&nodes).map(|node| node.order);
        Self {
            operator: match &nodes[..] {
                [only] => only.operator.clone(),
                _ => Vec::from_iter(steps().map(|step| &*step.label)).join("+"),
            },
            task: (first_task + orders.max().unwrap_or(0)) as u64,
            inputs: inputs.collect(),
            reads: reads.into_iter().map(String::from).collect(),
            outputs: outputs.collect(),
            last_step,
            has_one_step: indices.len() == 1,
            is_partial: read().chain(written()).any(|slot| slot.is_partial),
            nodes,
        }
    }

    pub fn is_one_whole_node(&self) -> bool {
        self.nodes.len() == 1 && !self.is_partial
    }

    pub fn has_layer(&self, layer: &str) -> bool {
        let is_named =
            |node: &Origin| node.name == layer || node.outputs.iter().any(|o| o == layer);
        self.nodes.iter().any(is_named)
    }

    pub fn orders(&self) -> impl Iterator<Item = usize> {
        self.nodes.iter().map(|node| node.order)
    }
}

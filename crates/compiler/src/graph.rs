//! The graph that the source and the fused stage are both made of.

use std::collections::HashSet;
use std::fmt;
use std::mem::take;
use std::ops::Index;
use std::sync::Arc;

use despina_ops::{Fact, Layouts, Op, Operand, SMALL_CONSTANT, Value as Known};
use despina_tensor::{DType, Result};

use crate::Constant;
use crate::inference::infer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueId(pub usize);

#[derive(Clone)]
pub(crate) struct Value {
    pub name: String,
    pub fact: Fact,
    pub constant: Option<Constant>,
    /// The axes whose sizes only a run can tell, with the symbols that stand for them.
    pub binds: Vec<(usize, usize)>,
    /// Whether it has only some rows of the model's tensor.
    pub is_partial: bool,
}

impl From<Fact> for Value {
    fn from(fact: Fact) -> Self {
        Self { name: String::new(), fact, constant: None, binds: Vec::new(), is_partial: false }
    }
}

impl From<Constant> for Value {
    fn from(constant: Constant) -> Self {
        Self { constant: Some(constant.clone()), ..constant.fact.into() }
    }
}

impl Value {
    /// Whether it follows from the input shapes alone, so that no step has to compute it.
    pub fn is_symbolic(&self) -> bool {
        matches!(self.fact.value, Some(Known::Symbolic(_)))
    }

    /// Whether it is a tensor whose shape follows from those before it.
    pub fn is_foreseen(&self) -> bool {
        self.fact.is_shaped() && self.binds.is_empty()
    }
}

/// A node of the user's model.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// That of its first output, if it has none of its own.
    pub name: String,
    pub operator: String,
    /// Rises along the graph, and tells apart nodes of one name.
    pub order: usize,
    pub inputs: Arc<[String]>,
    pub outputs: Arc<[String]>,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {:?} ({})", self.name, self.operator.escape_debug())
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Arc<dyn Op>,
    /// Such as `Conv+Add+Relu`.
    pub label: String,
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<ValueId>,
    pub origins: Vec<Origin>,
    /// Only a [`Control`](crate::Control) has any.
    pub bodies: Vec<Body>,
}

/// A nested graph. Its values are among those of the main one, and it may read any before it.
#[derive(Clone)]
pub(crate) struct Body {
    pub nodes: Vec<Node>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
}

impl Node {
    pub fn input(&self, index: usize) -> Option<ValueId> {
        *self.inputs.get(index)?
    }

    /// Its inputs, and all that its bodies read.
    pub fn reads(&self) -> Vec<ValueId> {
        let nested = self.bodies.iter().flat_map(|body| {
            body.nodes.iter().flat_map(Self::reads).chain(body.outputs.iter().copied())
        });
        self.inputs.iter().flatten().copied().chain(nested).collect()
    }

    /// Replaces each value that it reads by its entry in `others`.
    pub fn redirect(&mut self, others: &[ValueId]) {
        self.inputs.iter_mut().flatten().for_each(|input| *input = others[input.0]);
        for body in &mut self.bodies {
            body.nodes.iter_mut().for_each(|node| node.redirect(others));
            body.outputs.iter_mut().for_each(|output| *output = others[output.0]);
        }
    }
}

/// Nodes are in an order in which they can run.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
}

impl Index<ValueId> for Graph {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }
}

impl Graph {
    pub fn add(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        ValueId(self.values.len() - 1)
    }

    pub fn facts(&self, ids: &[Option<ValueId>]) -> Vec<Option<&Fact>> {
        ids.iter().map(|id| id.map(|id| &self[id].fact)).collect()
    }

    /// The unnamed outputs of an operator, folded to constants where they can be.
    pub fn apply(&self, op: &Arc<dyn Op>, inputs: &[Option<ValueId>]) -> Result<Vec<Value>> {
        let facts = infer(&**op, &self.facts(inputs))?;
        let foldable = self.foldable(&**op, inputs, &facts);
        let value = |(index, fact): (usize, Fact)| {
            let constant = match (fact.tensor(), &foldable) {
                (Some(tensor), _) => Some(Constant::small(tensor.clone())),
                (None, Some(inputs)) => Constant::computed(fact.clone(), op, inputs, index)?,
                (None, None) => None,
            };
            Ok(constant.map_or_else(|| fact.into(), Value::from))
        };
        facts.into_iter().enumerate().map(value).collect()
    }

    /// The inputs, if they are all constants and folding would not enlarge the weights.
    fn foldable(
        &self,
        op: &dyn Op,
        inputs: &[Option<ValueId>],
        outputs: &[Fact],
    ) -> Option<Vec<Option<Constant>>> {
        let constant =
            |id: &Option<ValueId>| id.map_or(Some(None), |id| self[id].constant.clone().map(Some));
        let constants = inputs.iter().map(constant).collect::<Option<Vec<_>>>()?;
        let distinct = HashSet::<_>::from_iter(inputs.iter().flatten());
        let before = distinct
            .into_iter()
            .filter_map(|&id| self[id].fact.bytes())
            .fold(0, usize::saturating_add);
        let after =
            outputs.iter().try_fold(0, |sum: usize, fact| sum.checked_add(fact.bytes()?))?;
        let mut facts = self.facts(inputs).into_iter().flatten().chain(outputs);
        let can_run = op.is_foldable()
            && op.layouts() != Layouts::ChannelsLast
            && !self.awaits_values(op, inputs)
            && facts.all(|fact| fact.dtype != DType::String);
        (can_run && after <= before.max(SMALL_CONSTANT)).then_some(constants)
    }

    /// Whether an operator's kernel depends on a value that only a run has.
    fn awaits_values(&self, op: &dyn Op, inputs: &[Option<ValueId>]) -> bool {
        self.facts(inputs).iter().enumerate().any(|(index, fact)| {
            op.operand(index) == Operand::Planned && fact.is_some_and(|fact| fact.value.is_none())
        })
    }

    /// The first thing that keeps a run from being planned from the shapes of its inputs.
    pub fn obstacle_to_planning(&self) -> Option<String> {
        let is_text = |id: &ValueId| self[*id].fact.dtype == DType::String;
        let is_odd = |id: &&ValueId| is_text(id) || !self[**id].fact.is_shaped();
        let declared = |role: &str, ids: &[ValueId]| {
            let Value { name, fact, .. } = &self[*ids.iter().find(is_odd)?];
            let rank = if fact.is_shaped() { "" } else { " of any shape" };
            Some(format!("{role} {name:?} is {fact}{rank}"))
        };
        let of_node = |node: &Node| {
            let cause = if !node.bodies.is_empty() {
                "chooses during the run what to compute"
            } else if node.inputs.iter().flatten().chain(&node.outputs).any(is_text) {
                "works on strings"
            } else if node.op.eager().is_some()
                || node.outputs.iter().any(|&id| !self[id].is_foreseen())
            {
                "has outputs whose sizes depend on data"
            } else if self.awaits_values(&*node.op, &node.inputs) {
                "has a setting that is computed during the run"
            } else {
                return None;
            };
            Some(format!("{} {cause}", node.origins[0]))
        };
        declared("input", &self.inputs)
            .or_else(|| self.nodes.iter().find_map(of_node))
            .or_else(|| declared("output", &self.outputs))
    }

    /// Applies a pass to each body of its own nodes, as if that were the whole graph.
    pub fn for_each_body(&mut self, pass: &dyn Fn(Self) -> Self) {
        for body in self.nodes.iter_mut().flat_map(|node| &mut node.bodies) {
            let (values, nodes) = (take(&mut self.values), take(&mut body.nodes));
            let (inputs, outputs) = (body.inputs.clone(), body.outputs.clone());
            let graph = pass(Self { values, nodes, inputs, outputs });
            (self.values, body.nodes) = (graph.values, graph.nodes);
        }
    }

    /// Removes and returns the nodes that no output needs. A `settled` value needs no node.
    pub fn prune(&mut self, settled: impl Fn(&Value) -> bool) -> Vec<Node> {
        let mut needed = vec![false; self.values.len()];
        self.outputs.iter().for_each(|output| needed[output.0] = true);
        self.nodes.reverse();
        let unneeded = self.nodes.extract_if(.., |node| {
            let live = node.outputs.iter().any(|id| needed[id.0] && !settled(&self.values[id.0]));
            node.reads().iter().for_each(|input| needed[input.0] |= live);
            !live
        });
        let mut unneeded = Vec::from_iter(unneeded);
        unneeded.reverse();
        self.nodes.reverse();
        unneeded
    }
}

//! The graph that the source and the fused stage are both made of.

use std::collections::HashSet;
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use despina_ops::{Fact, Layouts, Op, Operands, SMALL_CONSTANT, Value as Known, infer_with_values};
use despina_tensor::Result;

use crate::Constant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueId(pub usize);

#[derive(Clone)]
pub(crate) struct Value {
    pub name: String,
    pub fact: Fact,
    pub constant: Option<Constant>,
}

impl Value {
    /// Whether it follows from the input shapes alone, so that no step has to compute it.
    pub fn is_symbolic(&self) -> bool {
        matches!(self.fact.value, Some(Known::Symbolic(_)))
    }
}

/// A node of the user's model.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Its place in the file.
    pub(crate) index: usize,
    /// That of its first output, if it has none of its own.
    pub name: String,
    pub operator: String,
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
}

impl Node {
    pub fn input(&self, index: usize) -> Option<ValueId> {
        *self.inputs.get(index)?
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
        let facts = infer_with_values(&**op, Operands(&self.facts(inputs)))?;
        let foldable = self.foldable(&**op, inputs, &facts);
        let value = |(index, fact): (usize, Fact)| {
            let constant = match (fact.tensor(), &foldable) {
                (Some(tensor), _) => Some(Constant::small(tensor.clone())),
                (None, Some(inputs)) => Constant::computed(fact.clone(), op, inputs, index)?,
                (None, None) => None,
            };
            let fact = constant.as_ref().map_or(fact, |constant| constant.fact.clone());
            Ok(Value { name: String::new(), fact, constant })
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
        (op.layouts() != Layouts::ChannelsLast && after <= before.max(SMALL_CONSTANT))
            .then_some(constants)
    }

    /// Removes and returns the nodes that no output needs. A `settled` value needs no node.
    pub fn prune(&mut self, settled: impl Fn(&Value) -> bool) -> Vec<Node> {
        let mut needed = vec![false; self.values.len()];
        self.outputs.iter().for_each(|output| needed[output.0] = true);
        self.nodes.reverse();
        let unneeded = self.nodes.extract_if(.., |node| {
            let live = node.outputs.iter().any(|id| needed[id.0] && !settled(&self.values[id.0]));
            node.inputs.iter().flatten().for_each(|input| needed[input.0] |= live);
            !live
        });
        let mut unneeded = Vec::from_iter(unneeded);
        unneeded.reverse();
        self.nodes.reverse();
        unneeded
    }
}

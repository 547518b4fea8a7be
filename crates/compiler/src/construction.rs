//! A graph while its nodes are being added.

use std::collections::HashMap;
use std::mem::{replace, take};
use std::sync::Arc;

use despina_ops::{Cast, Fact, Op, Operand, Sink, Wire};
use despina_tensor::{Container, DType, Dim, ErrorKind, Result, Tensor};

use crate::graph::{Body, Graph, Node, Value, ValueId};
use crate::{Constant, Control, Origin};

#[derive(Default)]
pub(crate) struct Construction {
    /// Its nodes are those of the innermost body that is open.
    pub graph: Graph,
    /// The model's node that the next ones stand for.
    pub origin: Origin,
    /// How many symbols are in use.
    pub symbols: usize,
    /// The `float32` form of 16-bit values. Operators that compute in `float32` pass it on to one
    /// another, so that no casts stand between them.
    wide: HashMap<ValueId, ValueId>,
    /// The newest entries of `wide`.
    unnamed_wide: Vec<(ValueId, ValueId)>,
}

/// What [`Construction::open_body`] has set aside.
pub(crate) struct Outer {
    nodes: Vec<Node>,
    values: usize,
}

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

impl Construction {
    /// Gives each unknown size of a tensor a new symbol, which a run binds when it has the tensor.
    pub fn add(&mut self, mut value: Value) -> ValueId {
        for (axis, dim) in value.fact.shape.iter_mut().enumerate() {
            if value.fact.container != Container::Tensor {
                *dim = Dim::unknown();
            } else if dim.is_unknown() {
                *dim = Dim::symbol(self.symbols, "");
                value.binds.push((axis, self.symbols));
                self.symbols += 1;
            }
        }
        self.graph.add(value)
    }

    /// The `float32` form of a 16-bit tensor is often all that is computed of it, so it takes the
    /// tensor's name.
    pub fn name_wide_forms(&mut self) {
        for (narrow, wide) in take(&mut self.unnamed_wide) {
            if self.graph[wide].name.is_empty() {
                self.graph.values[wide.0].name = self.graph[narrow].name.clone();
            }
        }
    }

    pub fn open_body(&mut self) -> Outer {
        Outer { nodes: take(&mut self.graph.nodes), values: self.graph.values.len() }
    }

    pub fn close_body(
        &mut self,
        outer: Outer,
        inputs: Vec<ValueId>,
        outputs: Vec<ValueId>,
    ) -> Body {
        self.wide.retain(|_, wide| wide.0 < outer.values || self.graph[*wide].constant.is_some());
        Body { nodes: replace(&mut self.graph.nodes, outer.nodes), inputs, outputs }
    }

    pub fn add_control(
        &mut self,
        control: Control,
        inputs: &[Option<ValueId>],
        bodies: Vec<Body>,
        outputs: Vec<Fact>,
    ) -> Vec<ValueId> {
        let (label, outputs) = (self.origin.operator.clone(), outputs.into_iter().map(Value::from));
        let outputs = self.add_node(&label, Arc::new(control), inputs, outputs.collect());
        self.graph.nodes.last_mut().expect("just added").bodies = bodies;
        outputs
    }

    fn add_node(
        &mut self,
        label: &str,
        op: Arc<dyn Op>,
        inputs: &[Option<ValueId>],
        outputs: Vec<Value>,
    ) -> Vec<ValueId> {
        let outputs = Vec::from_iter(outputs.into_iter().map(|value| self.add(value)));
        self.graph.nodes.push(Node {
            op,
            label: label.into(),
            inputs: inputs.to_vec(),
            outputs: outputs.clone(),
            origins: vec![self.origin.clone()],
            bodies: Vec::new(),
        });
        outputs
    }

    fn compute(
        &mut self,
        label: &str,
        op: Arc<dyn Op>,
        inputs: &[Option<ValueId>],
    ) -> Result<Vec<ValueId>> {
        let halves = inputs.iter().flatten().filter(|&&id| is_half(self.graph[id].fact.dtype));
        let has_wide =
            |id: &ValueId| self.graph[*id].constant.is_none() && self.wide.contains_key(id);
        let only_moves = matches!(op.operand(0), Operand::Moved | Operand::Measured);
        if only_moves && halves.clone().any(has_wide) {
            return self.compute_wide(label, op, inputs);
        }
        match self.graph.apply(&op, inputs) {
            Err(error) if error.kind() == ErrorKind::Unsupported && halves.count() > 0 => {
                self.compute_wide(label, op, inputs)
            }
            outputs => Ok(self.add_node(label, op, inputs, outputs?)),
        }
    }

    fn compute_wide(
        &mut self,
        label: &str,
        op: Arc<dyn Op>,
        inputs: &[Option<ValueId>],
    ) -> Result<Vec<ValueId>> {
        let types = Vec::from_iter(inputs.iter().map(|&id| Some(self.graph[id?].fact.dtype)));
        let types = op.types(&types);
        let mut inputs = inputs.to_vec();
        for id in inputs.iter_mut().flatten() {
            if is_half(self.graph[*id].fact.dtype) {
                *id = self.convert(*id, DType::F32)?;
            }
        }
        let outputs = self.graph.apply(&op, &inputs)?;
        let mut outputs = self.add_node(label, op, &inputs, outputs);
        for (id, dtype) in outputs.iter_mut().zip(types).filter(|(_, dtype)| is_half(*dtype)) {
            *id = self.convert(*id, dtype)?;
        }
        Ok(outputs)
    }

    fn convert(&mut self, id: ValueId, to: DType) -> Result<ValueId> {
        let Value { fact, constant, .. } = &self.graph[id];
        let (from, op) = (fact.dtype, Arc::new(Cast::to(to)) as Arc<dyn Op>);
        // A model that casts by a node of its own means the rounding.
        let free = !matches!(self.origin.operator.as_str(), "Cast" | "CastLike");
        let widens = free && is_half(from) && to == DType::F32;
        let narrows = free && from == DType::F32 && is_half(to) && constant.is_none();
        match self.wide.get(&id) {
            _ if from == to => return Ok(id),
            Some(&wide) if widens => return Ok(wide),
            _ => {}
        }
        let mut outputs = self.graph.apply(&op, &[Some(id)])?;
        // Weights are widened once, at load. An `.om` file still holds them as they were.
        if let (true, Some(_), None) = (widens, constant, &outputs[0].constant) {
            let inputs = std::slice::from_ref(constant);
            outputs[0].constant = Constant::computed(outputs[0].fact.clone(), &op, inputs, 0)?;
        }
        let converted = self.add_node("Cast", op, &[Some(id)], outputs)[0];
        let forms = widens.then_some((id, converted)).or(narrows.then_some((converted, id)));
        self.wide.extend(forms);
        self.unnamed_wide.extend(forms);
        Ok(converted)
    }
}

impl Sink for Construction {
    fn apply(
        &mut self,
        label: &str,
        op: Arc<dyn Op>,
        inputs: &[Option<Wire>],
    ) -> Result<Vec<Wire>> {
        if let ("Identity", &[Some(input)]) = (label, inputs)
            && self.fact(input).container != Container::Tensor
        {
            return Ok(vec![input]);
        }
        let inputs = Vec::from_iter(inputs.iter().map(|wire| wire.map(|wire| ValueId(wire.0))));
        Ok(self.compute(label, op, &inputs)?.into_iter().map(|id| Wire(id.0)).collect())
    }

    fn input(&mut self, fact: Fact) -> Wire {
        let id = self.add(fact.into());
        self.graph.inputs.push(id);
        Wire(id.0)
    }

    fn constant(&mut self, tensor: Arc<Tensor>) -> Result<Wire> {
        Ok(Wire(self.add(Constant::small(tensor).into()).0))
    }

    fn cast(&mut self, wire: Wire, to: DType) -> Result<Wire> {
        Ok(Wire(self.convert(ValueId(wire.0), to)?.0))
    }

    fn fact(&self, wire: Wire) -> &Fact {
        &self.graph.values[wire.0].fact
    }

    fn before_cast(&self, wire: Wire) -> Option<Wire> {
        let node = self.graph.nodes.iter().rfind(|node| node.outputs.contains(&ValueId(wire.0)))?;
        node.op.downcast::<Cast>().and(node.input(0)).map(|input| Wire(input.0))
    }
}

//! Writing an operator in terms of others.

use std::cell::RefCell;
use std::sync::Arc;

use despina_tensor::{DType, Result, Tensor, ensure};

use crate::registry::{self, OPSETS};
use crate::{Attribute, Attributes, Fact, Op, View};

/// A value of the graph that is being built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wire(pub usize);

/// What the compiler offers to build on. Operators on constants and on shapes fold at once.
pub trait Sink {
    fn apply(&mut self, label: &str, op: Arc<dyn Op>, inputs: &[Option<Wire>])
    -> Result<Vec<Wire>>;
    /// A further input of the graph.
    fn input(&mut self, fact: Fact) -> Wire;
    fn constant(&mut self, tensor: Arc<Tensor>) -> Result<Wire>;
    fn cast(&mut self, wire: Wire, to: DType) -> Result<Wire>;
    fn fact(&self, wire: Wire) -> &Fact;
    /// The value that a `Cast` made this one from, if one did.
    fn before_cast(&self, wire: Wire) -> Option<Wire>;
}

/// Adds standard operators in their newest form: `g.op("Add", [x, g.op("Neg", [y])?])`.
pub struct Builder<'a>(RefCell<&'a mut dyn Sink>);

impl<'a> Builder<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self(RefCell::new(sink))
    }

    pub fn op<const N: usize>(&self, name: &str, inputs: [Wire; N]) -> Result<Wire> {
        self.op_with(name, inputs, &[])
    }

    pub fn op_with<const N: usize>(
        &self,
        name: &str,
        inputs: [Wire; N],
        attributes: &[(&str, Attribute)],
    ) -> Result<Wire> {
        Ok(self.node(name, &inputs.map(Some), attributes, 1)?[0])
    }

    pub fn node(
        &self,
        name: &str,
        inputs: &[Option<Wire>],
        attributes: &[(&str, Attribute)],
        outputs: usize,
    ) -> Result<Vec<Wire>> {
        let attributes = attributes.iter().map(|(name, value)| (name.to_string(), value.clone()));
        let attributes = Attributes::new(*OPSETS.end(), attributes.collect(), vec![true; outputs]);
        let present = Vec::from_iter(inputs.iter().map(Option::is_some));
        registry::read("", name, attributes, &present)?.add_to(self, inputs)
    }

    /// Adds an operator that need not be in the registry. Profiles show it as `label`.
    pub fn apply(&self, label: &str, op: impl Op, inputs: &[Option<Wire>]) -> Result<Vec<Wire>> {
        self.apply_shared(label, Arc::new(op), inputs)
    }

    pub fn apply_shared(
        &self,
        label: &str,
        op: Arc<dyn Op>,
        inputs: &[Option<Wire>],
    ) -> Result<Vec<Wire>> {
        self.0.borrow_mut().apply(label, op, inputs)
    }

    /// Does nothing to a value of that type. It may skip a rounding to 16 bits that it would undo.
    pub fn cast(&self, wire: Wire, to: DType) -> Result<Wire> {
        self.0.borrow_mut().cast(wire, to)
    }

    pub fn before_cast(&self, wire: Wire) -> Option<Wire> {
        self.0.borrow().before_cast(wire)
    }

    pub fn input(&self, fact: Fact) -> Wire {
        self.0.borrow_mut().input(fact)
    }

    pub fn constant(&self, tensor: impl Into<Arc<Tensor>>) -> Result<Wire> {
        self.0.borrow_mut().constant(tensor.into())
    }

    /// Builds `body` with the 16-bit floats among `inputs` widened, and rounds its outputs back to
    /// the type of the first.
    pub fn in_f32(
        &self,
        inputs: &[Option<Wire>],
        body: impl FnOnce(&[Option<Wire>]) -> Result<Vec<Wire>>,
    ) -> Result<Vec<Wire>> {
        let narrow = |wire: &Wire| matches!(self.dtype(*wire), DType::F16 | DType::BF16);
        let widen = |wire| if narrow(&wire) { self.cast(wire, DType::F32) } else { Ok(wire) };
        let wide = inputs.iter().map(|wire| wire.map(widen).transpose());
        let outputs = body(&wide.collect::<Result<Vec<_>>>()?)?;
        match inputs[0].filter(narrow).map(|wire| self.dtype(wire)) {
            Some(dtype) => outputs.into_iter().map(|wire| self.cast(wire, dtype)).collect(),
            None => Ok(outputs),
        }
    }

    /// Adds nothing if the order is the one that the axes have.
    pub fn transpose(&self, wire: Wire, order: &[usize]) -> Result<Wire> {
        if order.is_sorted() {
            return Ok(wire);
        }
        let perm = order.iter().map(|&axis| axis as i64).collect();
        self.op_with("Transpose", [wire], &[("perm", Attribute::Ints(perm))])
    }

    pub fn scalar(&self, value: f64, dtype: DType) -> Result<Wire> {
        self.cast(self.constant(Tensor::from_slice(&[], &[value])?)?, dtype)
    }

    /// An `int64` list.
    pub fn ints(&self, values: &[i64]) -> Result<Wire> {
        self.constant(Tensor::from_slice(&[values.len()], values)?)
    }

    /// Its shape means something only if it is [ranked](Fact::ranked).
    pub fn fact(&self, wire: Wire) -> Fact {
        self.0.borrow().fact(wire).clone()
    }

    pub fn dtype(&self, wire: Wire) -> DType {
        self.0.borrow().fact(wire).dtype
    }

    /// Where only a run can tell the rank, it is taken to be `rank`, and the run checks that.
    pub fn assume_rank(&self, wire: Wire, rank: usize) -> Result<Wire> {
        if self.fact(wire).ranked {
            return Ok(wire);
        }
        Ok(self.apply("CheckRank", View::OfRank(rank), &[Some(wire)])?[0])
    }

    /// Asking refuses the models in which only a run can tell, so avoid it where that is easy.
    pub fn rank(&self, wire: Wire) -> Result<usize> {
        let fact = self.fact(wire);
        ensure!(fact.ranked, Unsupported, "the rank of an input must be known before the run");
        Ok(fact.rank())
    }
}

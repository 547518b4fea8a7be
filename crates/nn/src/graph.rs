//! The graph of one operator, between the caller's tensors.

use std::cell::RefCell;
use std::ops::Deref;

use despina_ops::{Builder, Fact, MAX_OUTPUTS, Wire};
use despina_tensor::{Context, DType, Error, Result, ensure};

use crate::View;
use crate::promotion::can_cast;
use crate::view::{Compact, Spread};

/// The most tensors of one operation, so that a run can list them on the stack.
pub const MAX_TENSORS: usize = 520;

/// The engine's builder, with the caller's tensors. Those are numbered as they are declared.
pub struct Graph<'a> {
    builder: Builder<'a>,
    declared: RefCell<Declared>,
}

#[derive(Default)]
pub(crate) struct Declared {
    pub tensors: Vec<Argument>,
    /// The tensor behind each input of the graph.
    pub inputs: Vec<usize>,
    pub results: Vec<Written>,
    pub review: Option<Review>,
}

/// A last output of the graph, which goes to a function and into no tensor.
pub(crate) struct Review {
    pub value: Wire,
    /// In bytes.
    pub size: usize,
    pub read: Reviewer,
}

type Reviewer = Box<dyn Fn(&[u8]) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Argument {
    pub name: String,
    pub view: View,
    value: Option<Wire>,
}

/// An output of the graph, and how it gets into a tensor.
pub(crate) struct Written {
    pub tensor: usize,
    pub value: Wire,
    /// In bytes.
    pub size: usize,
    pub delivery: Delivery,
}

/// Elements come in the order of their addresses.
pub(crate) enum Delivery {
    /// All of a tensor that has no gaps.
    Dense(Spread),
    Strided(Spread),
    /// The `int64` places of the slices that are the next output.
    Places,
    /// The places are `step` bytes apart.
    Slices {
        each: Spread,
        step: usize,
    },
}

/// A tensor that takes a result. It is left alone unless it is [written](Graph::write).
#[derive(Clone, Copy, Debug)]
pub struct Output {
    tensor: usize,
    pub dtype: DType,
}

/// A tensor that is read, and then takes a result.
#[derive(Clone, Copy, Debug)]
pub struct InPlace {
    pub value: Wire,
    pub output: Output,
}

impl<'a> Deref for Graph<'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

impl<'a> Graph<'a> {
    pub(crate) fn new(builder: Builder<'a>) -> Self {
        Self { builder, declared: RefCell::default() }
    }

    pub(crate) fn finish(self) -> Declared {
        self.declared.into_inner()
    }

    pub fn declare_input(&self, name: String, view: View) -> Result<Wire> {
        Ok(self.declare_in_place(name, view)?.value)
    }

    pub fn declare_in_place(&self, name: String, view: View) -> Result<InPlace> {
        let value = self.dense(&view)?;
        let output = self.declare_output(name, view)?;
        let mut declared = self.declared.borrow_mut();
        declared.tensors[output.tensor].value = Some(value);
        declared.inputs.push(output.tensor);
        Ok(InPlace { value, output })
    }

    pub fn declare_output(&self, name: String, view: View) -> Result<Output> {
        let tensors = &mut self.declared.borrow_mut().tensors;
        let (tensor, dtype) = (tensors.len(), view.dtype());
        ensure!(tensor < MAX_TENSORS, InvalidInput, "a call takes at most {MAX_TENSORS} tensors");
        tensors.push(Argument { name, view, value: None });
        Ok(Output { tensor, dtype })
    }

    /// A new input of the graph, and the dense form of the view that lies in it.
    fn dense(&self, view: &View) -> Result<Wire> {
        if view.is_dense() {
            return Ok(self.input(Fact::sized(view.dtype(), view.shape())));
        }
        // Said as a transposition, it can be fused into what reads it.
        let order = view.stored_order();
        let stored = view.permuted(&order);
        if stored.is_dense() {
            let mut inverse = Vec::from_iter(0..order.len());
            inverse.sort_by_key(|&place| order[place]);
            return self.transpose(self.dense(&stored)?, &inverse);
        }
        let span = self.input(Fact::sized(view.dtype(), &[view.span()]));
        Ok(self.apply("Compact", Compact(view.clone()), &[Some(span)])?[0])
    }

    /// What an error calls a value.
    pub fn name(&self, wire: Wire) -> String {
        let declared = self.declared.borrow();
        let argument = declared.tensors.iter().find(|tensor| tensor.value == Some(wire));
        argument.map_or_else(|| "a tensor".into(), |argument| argument.name.clone())
    }

    /// Adds the type and shape of each tensor, since the engine's own errors know no names.
    pub(crate) fn explain(&self, error: Error) -> Error {
        const SHOWN: usize = 12;
        let tensors = &self.declared.borrow().tensors;
        let each = tensors.iter().map(|Argument { name, view, .. }| format!("{name} is {view}"));
        let more = (tensors.len() > SHOWN).then(|| "...".into());
        match &*Vec::from_iter(each.take(SHOWN).chain(more)).join(", ") {
            "" => error,
            tensors => Error::new(error.kind(), format!("{error} ({tensors})")),
        }
    }

    /// The shape that the caller gave an output.
    pub fn output_shape(&self, output: Output) -> Vec<usize> {
        self.declared.borrow().tensors[output.tensor].view.shape().to_vec()
    }

    /// Checks that an output has exactly this type.
    pub fn expect_output_type(&self, output: Output, dtype: DType) -> Result<()> {
        let name = &self.declared.borrow().tensors[output.tensor].name;
        ensure!(
            output.dtype == dtype,
            InvalidInput,
            "{name} must hold {dtype}, not {}",
            output.dtype
        );
        Ok(())
    }

    /// Makes a value the output's contents. The shapes must be equal, but for leading axes of size 1
    /// that the output may add. It may be of another width or a higher kind, but not, say,
    /// integers where the value is of floats.
    pub fn write(&self, output: Output, value: Wire) -> Result<()> {
        let Argument { name, view, .. } = self.argument(output);
        let (shape, dtype) = (self.shape(value), self.dtype(value));
        ensure!(
            view.shape()
                .strip_suffix(&shape[..])
                .is_some_and(|added| added.iter().all(|&n| n == 1)),
            InvalidInput,
            "{name} must have the shape {shape:?}, not {:?}",
            view.shape()
        );
        ensure!(
            can_cast(dtype, output.dtype),
            InvalidInput,
            "the result is {dtype}, which {name} cannot hold as {}",
            output.dtype
        );
        if shape.contains(&0) {
            return Ok(());
        }
        let order = view.stored_order();
        let stored = view.permuted(&order);
        let spread = Spread::new(&stored).context(|| name)?;
        let delivery = if stored.is_dense() { Delivery::Dense } else { Delivery::Strided };
        let value = self.reshape(value, view.shape())?;
        let value = self.transpose(self.convert(value, output.dtype)?, &order)?;
        self.deliver(output, value, delivery(spread));
        Ok(())
    }

    /// Replaces the slices at some `int64` places of an axis, at no cost for the others. The
    /// caller has checked the range of the places, and the type and shape of the slices.
    pub(crate) fn write_slices(
        &self,
        output: Output,
        axis: usize,
        places: Wire,
        slices: Wire,
    ) -> Result<()> {
        let Argument { name, view, .. } = self.argument(output);
        if self.shape(slices).contains(&0) {
            return Ok(());
        }
        self.deliver(output, places, Delivery::Places);
        // An empty axis has no place in range, so the run fails before it needs a slice.
        if view.extent() > 0 {
            let mut order = view.stored_order();
            Spread::new(&view.permuted(&order)).context(|| &name)?;
            order.retain(|&other| other != axis);
            let each = Spread::new(&view.permuted(&order)).context(|| &name)?;
            let slices = self.transpose(slices, &[&[axis], &order[..]].concat())?;
            self.deliver(output, slices, Delivery::Slices { each, step: view.step(axis) });
        }
        Ok(())
    }

    /// Has each run end by showing a value to `read`. Unlike a kernel that fails, an error from
    /// there leaves every output written.
    pub(crate) fn review(
        &self,
        value: Wire,
        read: impl Fn(&[u8]) -> Result<()> + Send + Sync + 'static,
    ) {
        let size = self.fact(value).bytes().expect("a concrete shape");
        let mut declared = self.declared.borrow_mut();
        assert!(declared.review.is_none() && declared.results.len() < MAX_OUTPUTS);
        declared.review = Some(Review { value, size, read: Box::new(read) });
    }

    fn argument(&self, output: Output) -> Argument {
        self.declared.borrow().tensors[output.tensor].clone()
    }

    fn deliver(&self, Output { tensor, .. }: Output, value: Wire, delivery: Delivery) {
        let results = &mut self.declared.borrow_mut().results;
        assert!(results.len() < MAX_OUTPUTS);
        let size = self.fact(value).bytes().expect("a concrete shape");
        results.push(Written { tensor, value, size, delivery });
    }

    /// Replaces a tensor's contents by a function of them.
    pub fn update(&self, tensor: InPlace, body: impl FnOnce(Wire) -> Result<Wire>) -> Result<()> {
        self.write(tensor.output, body(tensor.value)?)
    }
}

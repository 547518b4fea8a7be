//! What every operator provides.

use std::any::Any;
use std::fmt::Debug;

use despina_kernels::{Arithmetic, Packing};
use despina_tensor::{DType, Layout, Result};

use crate::{Eager, Fact, Host, Kernel, Operands};

pub trait Op: Any + Debug + Send + Sync {
    /// Checks the inputs and gives the outputs. It is called with symbolic shapes when the model
    /// is compiled, and again with concrete ones for each plan, so an equality of sizes that cannot
    /// be decided yet may pass.
    ///
    /// Where a value that it needs is not known before the run, it gives [`Dim::unknown`] for the
    /// axes concerned, or an `Undecided` error if not even the rank follows. The run then calls it
    /// again, with the value of every [`Operand::Planned`].
    ///
    /// After an `Unsupported` error on 16-bit floats, the compiler tries again in `float32`.
    ///
    /// [`Dim::unknown`]: despina_tensor::Dim::unknown
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>>;

    /// The type of each output, for when `infer` cannot be asked. Debug builds compare the two.
    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        inputs.iter().flatten().take(1).copied().collect()
    }

    /// Makes the CPU's kernel for concrete shapes that `infer` has accepted. It is not called when all
    /// the outputs are empty.
    fn prepare(&self, site: &Site, host: Host) -> Kernel;

    fn operand(&self, _index: usize) -> Operand {
        Operand::Data
    }

    /// How an input is packed at load time, if it is a constant. The arithmetic is that of the
    /// host that [`prepare`](Self::prepare) will be given.
    fn packing(&self, _index: usize, _inputs: Operands, _: Arithmetic) -> Option<Packing> {
        None
    }

    fn layouts(&self) -> Layouts {
        Layouts::Plain
    }

    /// Whether the output is the bytes of input 0, so that the two can share memory.
    fn is_view(&self) -> bool {
        false
    }

    /// Whether the compiler may run it once on constant inputs.
    fn is_foldable(&self) -> bool {
        !self.is_random()
    }

    /// Whether each call of its kernel gives other numbers.
    fn is_random(&self) -> bool {
        false
    }

    /// What runs in the place of a kernel, if the operator has none.
    fn eager(&self) -> Option<&dyn Eager> {
        None
    }
}

impl dyn Op {
    pub fn downcast<T: Op>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// What an operator does with an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The kernel computes with it.
    Data,
    /// The kernel only copies its elements, so symbolic ones can be followed through it.
    Moved,
    /// The kernel reads it in the model's layout, and packs it unless that was done at load time.
    Weights,
    /// The kernel does not read it: its value is taken from its fact.
    Planned,
    /// Only its type and shape matter.
    Measured,
}

impl Operand {
    /// Whether a kernel is given its bytes.
    pub fn is_read(self) -> bool {
        !matches!(self, Self::Planned | Self::Measured)
    }
}

/// The layouts that an operator reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layouts {
    Plain,
    /// Channels last, for the output and all [`Operand::Data`] of three axes or more.
    ChannelsLast,
    /// Any inputs; the output is channels last if an input of its rank is.
    Follow,
    /// Any inputs, and a plain output.
    AnyToPlain,
}

/// One use of an operator, with concrete shapes.
pub struct Site<'a> {
    pub inputs: Operands<'a>,
    pub outputs: &'a [Fact],
    /// One for each input.
    pub input_layouts: &'a [Layout],
    pub output_layout: Layout,
    /// How the input for which [`Op::packing`] answers was packed, if that was done at load time.
    pub packed: Option<Packing>,
}

impl Site<'_> {
    /// The output's axes in the order in which they are stored.
    pub(crate) fn stored_order<T: Clone>(&self, axes: &[T]) -> Vec<T> {
        stored_order(self.output_layout, axes)
    }

    /// The strides of an input, broadcast to the output's rank and in its stored order.
    pub fn broadcast_strides(&self, index: usize) -> Vec<usize> {
        let shape = self.inputs[index].sizes();
        let mut strides = vec![0; self.outputs[0].rank() - shape.len()];
        let own = self.input_layouts[index].strides(&shape);
        strides.extend(
            own.iter().zip(&shape).map(|(&stride, &size)| if size == 1 { 0 } else { stride }),
        );
        self.stored_order(&strides)
    }
}

pub(crate) fn stored_order<T: Clone>(layout: Layout, axes: &[T]) -> Vec<T> {
    let mut axes = axes.to_vec();
    if layout == Layout::ChannelsLast && axes.len() >= 3 {
        axes[1..].rotate_left(1);
    }
    axes
}

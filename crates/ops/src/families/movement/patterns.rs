//! Triangles, diagonals and one-hot marks.

use despina_kernels::movement::{self as kernels, Triangle};
use despina_tensor::{DType, Dim, Result, ensure, error};

use super::expect_single;
use crate::fact::{expect_shape, resolve_axis};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site};

#[derive(Debug)]
pub(super) struct Trilu {
    upper: bool,
}

impl Trilu {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self { upper: attributes.flag("upper", true)? })
    }
}

impl Op for Trilu {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        ensure!(inputs[0].rank() >= 2, InvalidModel, "{} must have two axes or more", inputs[0]);
        if let Some(diagonal) = inputs.get(1) {
            diagonal.expect_type(&[DType::I64])?;
            expect_single("diagonal", diagonal)?;
        }
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let [rows, columns] = *site.inputs[0].sizes().last_chunk().expect("inferred");
        let triangle =
            Triangle { upper: self.upper, rows, columns, width: site.inputs[0].dtype.size() };
        Kernel::new(move |call| {
            let diagonal = call.inputs.optional::<i64>(1).map_or(0, |diagonal| diagonal[0]);
            triangle.keep(call.cpu, diagonal, call.inputs.get(0), call.outputs[0]);
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Data }
    }
}

pub(super) fn eye_like(attributes: &mut Attributes) -> Result<Form> {
    let (dtype, diagonal) = (attributes.dtype("dtype")?, attributes.int("k")?.unwrap_or(0));
    expanded(move |g, inputs| {
        let input = g.assume_rank(inputs[0].expect("mandatory"), 2)?;
        ensure!(g.rank(input)? == 2, InvalidModel, "{} must have two axes", g.fact(input));
        let one = g.scalar(1.0, dtype.unwrap_or(g.dtype(input)))?;
        let (ones, diagonal) =
            (g.op("Expand", [one, g.op("Shape", [input])?])?, g.ints(&[diagonal])?);
        let upper = g.apply("EyeLike", Trilu { upper: true }, &[Some(ones), Some(diagonal)])?[0];
        g.apply("EyeLike", Trilu { upper: false }, &[Some(upper), Some(diagonal)])
    })
}

/// Its inputs are `int64` indices, an `int64` depth, and the values for off and on.
#[derive(Debug)]
struct OneHot {
    axis: i64,
    /// Whether a negative index counts from the end, or marks nothing.
    from_the_end: bool,
}

pub(super) fn one_hot(attributes: &mut Attributes) -> Result<Form> {
    let axis = attributes.int("axis")?.unwrap_or(-1);
    let op = OneHot { axis, from_the_end: attributes.opset >= 11 };
    expanded(|g, inputs| {
        let whole = |index: usize| g.cast(inputs[index].expect("mandatory"), DType::I64).map(Some);
        g.apply("OneHot", op, &[whole(0)?, whole(1)?, inputs[2]])
    })
}

impl Op for OneHot {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_single("depth", &inputs[1])?;
        expect_shape("values", &inputs[2], &[2.into()])?;
        let (axis, rank) = (self.axis, inputs[0].rank() + 1);
        let axis = resolve_axis(axis, rank)
            .ok_or_else(|| error!(InvalidModel, "an output of rank {rank} has no axis {axis}"))?;
        let mut shape = inputs[0].shape.clone();
        shape.insert(axis, inputs[1].ints().map_or_else(Dim::unknown, |depth| depth[0].clone()));
        Ok(vec![Fact::new(inputs[2].dtype, shape)])
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        inputs[2].into_iter().collect()
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (shape, axis) =
            (site.outputs[0].sizes(), site.outputs[0].axis(self.axis).expect("inferred"));
        let (block, from_the_end) =
            ((shape[axis], shape[axis + 1..].iter().product()), self.from_the_end);
        Kernel::new(move |call| {
            let indices = (call.inputs.get(0), from_the_end);
            kernels::one_hot(call.cpu, block, indices, call.inputs.get(2), call.outputs[0]);
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 1 { Operand::Planned } else { Operand::Data }
    }
}

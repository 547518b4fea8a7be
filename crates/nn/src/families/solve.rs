//! Triangular systems of equations, which are solved in `float64`.

use despina_ops::{Fact, Host, Kernel, Op, Operands, Site, Wire, elements_mut};
use despina_tensor::{DType, Result, ensure};

use crate::Graph;

/// Which part of a matrix counts.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    pub upper: bool,
    /// Whether the diagonal is taken to be ones.
    pub unit: bool,
}

impl Triangle {
    /// `x` holds the right-hand sides at first.
    fn substitute(self, matrix: &[f64], x: &mut [f64], size: usize) {
        let width = x.len() / size;
        for step in 0..size {
            let row = if self.upper { size - 1 - step } else { step };
            let (before, rest) = x.split_at_mut(row * width);
            let (own, after) = rest.split_at_mut(width);
            let factors = &matrix[row * size..][..size];
            let (solved, known) =
                if self.upper { (after, &factors[row + 1..]) } else { (before, &factors[..row]) };
            for (solved, factor) in solved.chunks_exact(width).zip(known) {
                own.iter_mut().zip(solved).for_each(|(own, solved)| *own -= factor * solved);
            }
            if !self.unit {
                own.iter_mut().for_each(|own| *own /= factors[row]);
            }
        }
    }
}

/// Its inputs are the right-hand sides, and as many matrices.
impl Op for Triangle {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (triangle, shape) = (*self, site.inputs[0].sizes());
        let [.., size, width] = shape[..] else { unreachable!("they are matrices") };
        Kernel::new(move |call| {
            let x = elements_mut(call.outputs[0]);
            x.copy_from_slice(call.inputs.get(0));
            let matrices = call.inputs.get(1).chunks_exact(size * size);
            for (x, matrix) in x.chunks_exact_mut(size * width).zip(matrices) {
                triangle.substitute(matrix, x, size);
            }
        })
    }
}

/// The `x` of `a @ x = b`, and `a` broadcast to the batch.
pub fn triangular_solve(
    g: &Graph,
    b: Wire,
    a: Wire,
    triangle: Triangle,
    transpose: bool,
) -> Result<[Wire; 2]> {
    let dtype = g.float_type(b)?;
    g.expect_type(a, &[dtype])?;
    let [left, right] = [a, b].map(|operand| g.shape(operand));
    ensure!(
        matches!((&left[..], &right[..]), ([.., m, n], [.., rows, _]) if m == n && n == rows),
        InvalidInput,
        "{} must hold square matrices, with as many rows as those of {}",
        g.name(a),
        g.name(b)
    );
    // The product is never computed: it only tells how the batches broadcast.
    let shape = g.shape(g.op("MatMul", [a, b])?);
    let rank = shape.len();
    let a = g.expand(a, &[&shape[..rank - 1], &[shape[rank - 2]]].concat())?;
    let mut order = Vec::from_iter(0..rank);
    order[rank - 2..].rotate_left(transpose.into());
    let triangle = Triangle { upper: triangle.upper != transpose, ..triangle };
    let [sides, matrices] = [g.expand(b, &shape)?, g.transpose(a, &order)?];
    let inputs = [Some(g.convert(sides, DType::F64)?), Some(g.convert(matrices, DType::F64)?)];
    Ok([g.convert(g.apply("TriangularSolve", triangle, &inputs)?[0], dtype)?, a])
}

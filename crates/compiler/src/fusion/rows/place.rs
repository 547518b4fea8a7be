//! Follows an axis from a node's output to its inputs, where the node keeps its rows apart.

use despina_kernels::Function;
use despina_ops::{
    Attention, BIAS, Binary, BlockMatMul, CONDITION, Cast, Concat, Fact, Gather, LayerNorm, MASK,
    MatMul, Operands, Pairwise, RESIDUAL, Reduce, Selection, Slice, Softmax, Transpose, Unary,
    View, WEIGHTS, Where,
};
use despina_tensor::{DType, Dim};

use super::needs::Parts;
use crate::graph::{Graph, Node};

/// Where a tensor has its rows. A reshape may have merged other axes into theirs.
#[derive(Clone, PartialEq)]
pub(super) struct Place {
    pub axis: usize,
    pub before: Dim,
    pub rows: Dim,
    pub after: Dim,
}

impl Place {
    pub fn new(axis: usize, rows: &Dim) -> Self {
        Self { axis, before: 1.into(), rows: rows.clone(), after: 1.into() }
    }

    /// The size of the axis, when it has `rows`.
    pub fn size_with(&self, rows: &Dim) -> Dim {
        &self.before * rows * &self.after
    }

    /// Whether `fact` provably has all the rows, and not one that broadcasts.
    pub fn fits(&self, fact: &Fact) -> bool {
        fact.shape.get(self.axis) == Some(&self.size_with(&self.rows))
    }

    /// The place in each input that the output's rows come from, or `None` if the node mixes rows.
    /// An input with no place is the same for all the rows.
    pub fn in_inputs(&self, graph: &Graph, node: &Node) -> Option<Parts<Self>> {
        let &[output] = &node.outputs[..] else { return None };
        let (facts, output) = (graph.facts(&node.inputs), &graph[output].fact);
        if !graph.is_regular(node) || output.dtype == DType::String {
            return None;
        }
        if node.op.downcast::<View>().is_some() {
            return Some(vec![Some(self.before_reshape(&facts[0]?.shape, &output.shape)?)]);
        }
        let axes = source_axes(node, Operands(&facts), output, self.axis)?;
        Some(axes.into_iter().map(|axis| Some(Self { axis: axis?, ..self.clone() })).collect())
    }

    /// How many blocks of rows a tensor of this shape has.
    pub fn blocks(&self, shape: &[Dim]) -> Dim {
        Dim::product(&shape[..self.axis]) * &self.before
    }

    fn before_reshape(&self, input: &[Dim], output: &[Dim]) -> Option<Self> {
        let (blocks, width) =
            (self.blocks(output), Dim::product(&output[self.axis + 1..]) * &self.after);
        let quotient = |whole: &Dim, dims: &[Dim]| {
            let divisor = Dim::product(dims);
            Some(whole.floor_div(&divisor)).filter(|q| q.is_valid() && q * &divisor == *whole)
        };
        (0..input.len()).find_map(|axis| {
            let (before, after) =
                (quotient(&blocks, &input[..axis])?, quotient(&width, &input[axis + 1..])?);
            let place = Self { axis, before, rows: self.rows.clone(), after };
            (place.size_with(&self.rows) == input[axis]).then_some(place)
        })
    }
}

fn source_axes(node: &Node, inputs: Operands, output: &Fact, axis: usize) -> Option<Parts<usize>> {
    let (op, rank) = (&*node.op, output.rank());
    let unless_single = |index: usize, own: Option<usize>| {
        let size = &inputs.get(index)?.shape[own?];
        own.filter(|_| size.known() != Some(1) || *size == output.shape[axis])
    };
    let from_the_end = |index: usize, count: usize| {
        unless_single(index, inputs.get(index)?.rank().checked_sub(count))
    };
    let broadcast = |index: usize| from_the_end(index, rank - axis);
    let of_all = || (0..inputs.0.len()).map(broadcast).collect();
    let of_data = |apart: bool| apart.then(|| vec![Some(axis)]);

    if is_elementwise(node, output) {
        Some(of_all())
    } else if let Some(matmul) = op.downcast::<MatMul>() {
        let left_rank = inputs[0].rank();
        if left_rank < 2 || inputs[WEIGHTS].rank() < 2 {
            return None;
        }
        let left = match rank - axis {
            2 => Some(left_rank - if matmul.transposed[0] { 1 } else { 2 }),
            3.. if broadcast(WEIGHTS).is_none() => broadcast(0),
            _ => return None,
        };
        Some(vec![left, None, broadcast(BIAS), broadcast(RESIDUAL)])
    } else if let Some(attention) = op.downcast::<Attention>() {
        // A window moves with the position of its query, which picking would change.
        if axis != query_axis(attention, rank) || attention.rules.window != [None; 2] {
            return None;
        }
        let queries = unless_single(0, (attention.orders[0][2] + rank).checked_sub(4));
        Some(vec![queries, None, None, from_the_end(MASK, 2), from_the_end(CONDITION, 2)])
    } else if op.downcast::<BlockMatMul>().is_some() {
        of_data(axis + 1 < rank)
    } else if let Some(norm) = op.downcast::<LayerNorm>() {
        of_data(axis < output.axis(norm.axis).ok()?)
    } else if let Some(softmax) = op.downcast::<Softmax>() {
        of_data(axis < output.axis(softmax.axis).ok()?)
    } else if let Some(reduce) = op.downcast::<Reduce>() {
        of_data(!reduce.reduced(inputs).ok()?[..=axis].contains(&true))
    } else if let Some(transpose) = op.downcast::<Transpose>() {
        Some(vec![Some(transpose.order(rank)[axis])])
    } else if op.downcast::<Slice>().is_some() {
        of_data(Selection::made_by(op, inputs)?.iter().all(|(cut, _)| *cut != axis))
    } else if op.downcast::<Gather>().is_some() {
        of_data(Selection::made_by(op, inputs)?.iter().all(|(cut, _)| *cut > axis))
    } else if op.downcast::<Concat>().is_some() {
        inputs.present().all(|input| input.shape[axis] == output.shape[axis]).then(of_all)
    } else {
        None
    }
}

/// The axis of attention's output that has a row for each query.
pub(super) fn query_axis(attention: &Attention, rank: usize) -> usize {
    rank - if attention.interleaved { 3 } else { 2 }
}

/// Integer arithmetic is left out, because a division by zero in any row is an error.
fn is_elementwise(Node { op, .. }: &Node, output: &Fact) -> bool {
    let combines = op.downcast::<Binary>().is_some() || op.downcast::<Pairwise>().is_some();
    combines && !output.dtype.is_integer()
        || op.downcast::<Unary>().is_some()
        || op.downcast::<Function>().is_some()
        || op.downcast::<Cast>().is_some()
        || op.downcast::<Where>().is_some()
}

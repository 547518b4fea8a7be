//! Einsum, as transposes, sums and one matrix product for each further input.

mod axes;
mod equation;

use despina_tensor::{DType, Result};

use super::{MatMul, multiply};
use crate::attributes::required;
use crate::builder::Builder;
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Wire};
use axes::{Axis, Diagonal, Regroup};
use equation::Label;

pub(super) fn read(attributes: &mut Attributes) -> Result<Form> {
    let equation = required("equation", attributes.text("equation")?)?;
    expanded(move |g, inputs| g.in_f32(inputs, |inputs| Ok(vec![einsum(g, &equation, inputs)?])))
}

fn einsum(g: &Builder, equation: &str, inputs: &[Option<Wire>]) -> Result<Wire> {
    let mut wires = Vec::from_iter(inputs.iter().flatten().copied());
    for (wire, rank) in wires.iter_mut().zip(equation::stated_ranks(equation)) {
        *wire = rank.map_or(Ok(*wire), |rank| g.assume_rank(*wire, rank))?;
    }
    let ranks = wires.iter().map(|&wire| g.rank(wire)).collect::<Result<Vec<_>>>()?;
    let (labels, output) = equation::parse(equation, &ranks)?;
    let dtype = g.dtype(wires[0]);
    // The low bits of a wider product are the same.
    let wide = if dtype.is_integer() && dtype.size() < 4 { DType::I32 } else { dtype };
    let term = |index: usize| {
        g.fact(wires[0]).expect_same_type(&g.fact(wires[index]))?;
        Term { wire: g.cast(wires[index], wide)?, labels: labels[index].clone() }.diagonal(g)
    };
    let mut result = term(0)?;
    for index in 1..wires.len() {
        let needed = [output.clone(), labels[index + 1..].concat()].concat();
        result = result.times(g, term(index)?, &needed)?;
    }
    g.cast(result.sum(g, |label| output.contains(label))?.arrange(g, &output)?, dtype)
}

/// A tensor with a label for each axis.
#[derive(Clone)]
struct Term {
    wire: Wire,
    labels: Vec<Label>,
}

impl Term {
    fn axes(&self, wanted: impl Fn(&Label) -> bool) -> Vec<usize> {
        (0..self.labels.len()).filter(|&axis| wanted(&self.labels[axis])).collect()
    }

    fn axis(&self, label: &Label) -> usize {
        self.labels.iter().position(|own| own == label).expect("a label of this term")
    }

    fn those(&self, wanted: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(wanted).collect()
    }

    /// Leaves one axis of each label.
    fn diagonal(self, g: &Builder) -> Result<Self> {
        let firsts = self.labels.iter().enumerate().filter(|&(at, label)| self.axis(label) == at);
        let labels = Vec::from_iter(firsts.map(|(_, &label)| label));
        if labels == self.labels {
            return Ok(self);
        }
        let axes = labels.iter().map(|label| self.axes(|own| own == label)).collect();
        Ok(Self { wire: g.apply("Diagonal", Diagonal(axes), &[Some(self.wire)])?[0], labels })
    }

    /// Sums over the axes that are not `kept`.
    fn sum(&self, g: &Builder, kept: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes = Vec::from_iter(self.axes(|label| !kept(label)).iter().map(|&axis| axis as i64));
        if axes.is_empty() {
            return Ok(self.clone());
        }
        let inputs = [self.wire, g.ints(&axes)?];
        let wire = g.op_with("ReduceSum", inputs, &[("keepdims", Attribute::Int(0))])?;
        Ok(Self { wire, labels: self.those(kept) })
    }

    fn arrange(&self, g: &Builder, labels: &[Label]) -> Result<Wire> {
        g.transpose(self.wire, &Vec::from_iter(labels.iter().map(|label| self.axis(label))))
    }

    /// A stack of matrices, each axis of which merges some labels.
    fn stack(&self, g: &Builder, [batch, rows, columns]: [&[Label]; 3]) -> Result<Option<Wire>> {
        let wire = self.arrange(g, &[batch, rows, columns].concat())?;
        if rows.len() == 1 && columns.len() == 1 {
            return Ok(Some(wire));
        }
        let mut axes = (0..).map(|axis| (0, axis));
        let lengths = batch.iter().map(|_| 1).chain([rows.len(), columns.len()]);
        let sizes = lengths.map(|len| axes.by_ref().take(len).collect()).collect();
        let merge = Regroup { sizes, matched: Vec::new() };
        Ok(Some(g.apply("Reshape", merge, &[Some(wire)])?[0]))
    }

    /// The product, summed over the labels that are not `needed` afterwards.
    fn times(self, g: &Builder, other: Self, needed: &[Label]) -> Result<Self> {
        let single = |term: &Self, label: &Label| {
            g.fact(term.wire).shape[term.axis(label)].known() == Some(1)
        };
        // An axis that broadcasts is a common factor of its sum.
        let shared = self.those(|label| {
            other.labels.contains(label) && single(&self, label) == single(&other, label)
        });
        let kept = |label: &Label| needed.contains(label) || shared.contains(label);
        let (left, right) = (self.sum(g, kept)?, other.sum(g, kept)?);

        let batch = left.those(|label| right.labels.contains(label) && needed.contains(label));
        let depth = left.those(|label| !needed.contains(label));
        let rows = left.those(|label| !right.labels.contains(label));
        let columns = right.those(|label| !left.labels.contains(label));
        let a = left.stack(g, [&batch, &rows, &depth])?;
        // Packing transposes the right operand at no further cost.
        let transposed = right.labels.last().is_some_and(|label| depth.contains(label));
        let (first, second) = if transposed { (&columns, &depth) } else { (&depth, &columns) };
        let b = right.stack(g, [&batch, first, second])?;
        let product = if depth.is_empty() {
            g.node("Mul", &[a, b], &[], 1)?[0]
        } else {
            let op = MatMul { transposed: [false, transposed], ..MatMul::PLAIN };
            multiply(g, "MatMul", op, &[a, b])?
        };

        let of_left = |label: &Label| -> Axis { (1, left.axis(label)) };
        let of_right = |label: &Label| -> Axis { (2, right.axis(label)) };
        let axes = (0..batch.len()).map(|axis| (0, axis));
        let axes = axes.chain(rows.iter().map(of_left)).chain(columns.iter().map(of_right));
        let split = Regroup {
            sizes: axes.map(|axis| vec![axis]).collect(),
            matched: depth.iter().map(|label| [of_left(label), of_right(label)]).collect(),
        };
        let wire = g.apply("Reshape", split, &[product, left.wire, right.wire].map(Some))?[0];
        Ok(Self { wire, labels: [batch, rows, columns].concat() })
    }
}

//! LSTM, GRU and RNN: one product for the inputs of all the steps, and then the recurrence.

mod layer;
mod settings;

use despina_kernels::Cell;
use despina_tensor::{Result, ensure};

use super::products::{MatMul, multiply};
use crate::registry::{Form, Operator, expanded};
use crate::{Attribute, Attributes};
use layer::Layer;

const LIMITS: &str = "No float64";

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("GRU", 3..=6, |a| {
        read("GRU", Cell::Gru { late_reset: a.flag("linear_before_reset", false)? }, a)
    })
    .limits(LIMITS),
    Operator::new("LSTM", 3..=8, |a| {
        read("LSTM", Cell::Lstm { coupled: a.flag("input_forget", false)? }, a)
    })
    .limits(LIMITS),
    Operator::new("RNN", 3..=6, |a| read("RNN", Cell::Simple, a)).limits(LIMITS),
];

fn read(label: &'static str, cell: Cell, attributes: &mut Attributes) -> Result<Form> {
    let layer = Layer::read(cell, attributes)?;
    expanded(move |g, inputs| {
        g.in_f32(inputs, |inputs| {
            let weights = inputs[1].expect("mandatory");
            let (fact, directions) = (g.fact(weights), layer.directions.len());
            let fits = fact.rank() == 3 && fact.shape[0].size().is_none_or(|own| own == directions);
            ensure!(
                fits || !fact.ranked,
                InvalidModel,
                "W must have a matrix for each of {directions} directions, and is {fact}"
            );
            let weights = g.op_with("Flatten", [weights], &[("axis", Attribute::Int(2))])?;
            let product = MatMul { transposed: [false, true], ..MatMul::PLAIN };
            let projected = multiply(g, "MatMul", product, &[inputs[0], Some(weights)])?;
            g.apply(label, layer, &[&[Some(projected)], &inputs[2..]].concat())
        })
    })
}

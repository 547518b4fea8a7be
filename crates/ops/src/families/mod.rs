pub(crate) mod containers;
pub(crate) mod elementwise;
pub(crate) mod ml;
pub(crate) mod movement;
pub(crate) mod products;
pub(crate) mod quantized;
pub(crate) mod recurrent;
pub(crate) mod reductions;
pub(crate) mod signal;
pub(crate) mod spatial;
pub(crate) mod text;
pub(crate) mod transformer;

pub use elementwise::*;
pub use movement::*;
pub use products::*;
pub use quantized::*;
pub use reductions::*;
pub use spatial::*;

use crate::Operator;

pub(crate) const FAMILIES: &[&[Operator]] = &[
    containers::OPERATORS,
    elementwise::OPERATORS,
    ml::OPERATORS,
    movement::OPERATORS,
    products::OPERATORS,
    quantized::OPERATORS,
    recurrent::OPERATORS,
    reductions::OPERATORS,
    signal::OPERATORS,
    spatial::OPERATORS,
    text::OPERATORS,
    transformer::OPERATORS,
];

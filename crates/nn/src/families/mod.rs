//! The operators. Each takes the graph and PyTorch's arguments, and gives its results.

pub mod activation;
pub mod arithmetic;
pub mod creation;
pub mod ctc;
pub mod indexing;
pub mod logic;
pub mod movement;
pub mod rotary;
pub mod unary;

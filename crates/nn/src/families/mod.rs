//! The operators. Each takes the graph and PyTorch's arguments, and gives its results.

pub mod activation;
pub mod arithmetic;
pub mod attention;
pub mod creation;
pub mod ctc;
pub mod indexing;
pub mod logic;
pub mod movement;
pub mod normalization;
pub mod ordering;
pub mod product;
pub mod quantized;
pub mod reduction;
pub mod resampling;
pub mod rotary;
pub mod silent_check;
pub mod softmax;
pub mod solve;
pub mod unary;
pub mod window;

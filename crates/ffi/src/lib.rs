//! What the C interfaces share. Each has its own form of error, which is the `E` of these types.

#![allow(unsafe_code)]

mod argument;
mod table;

pub use argument::{Address, Argument, Array, BadArgument, Out, Text, c_string};
pub use table::{Missing, Table};

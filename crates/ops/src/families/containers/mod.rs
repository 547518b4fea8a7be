//! Sequences and optionals.
//!
//! The fact of a sequence is ranked only if all its items are sure to have that rank. Its sizes
//! mean nothing, since the items may differ.

mod optional;
mod pieces;
mod sequence;

use crate::registry::{ANY, Operator, eager};
use optional::Optional;
use pieces::{ConcatFromSequence, SplitToSequence};
use sequence::Sequence;

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("ConcatFromSequence", 1..=1, |a| eager(ConcatFromSequence::read(a)?)),
    Operator::new("Optional", 0..=1, |a| eager(Optional::read(a)?)),
    Operator::new("OptionalGetElement", 1..=1, |_| optional::get_element()),
    Operator::new("OptionalHasElement", 0..=1, |_| optional::has_element()),
    Operator::new("SequenceAt", 2..=2, |_| eager(Sequence::At)),
    Operator::new("SequenceConstruct", 1..=ANY, |_| eager(Sequence::Construct)),
    Operator::new("SequenceEmpty", 0..=0, |a| eager(Sequence::empty(a)?)),
    Operator::new("SequenceErase", 1..=2, |_| eager(Sequence::Erase)),
    Operator::new("SequenceInsert", 2..=3, |_| eager(Sequence::Insert)),
    Operator::new("SequenceLength", 1..=1, |_| eager(Sequence::Length)),
    Operator::new("SplitToSequence", 1..=2, |a| eager(SplitToSequence::read(a)?)),
];

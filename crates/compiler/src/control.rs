//! Steps that run other steps.

use despina_ops::{Fact, Host, Kernel, Op, Operands, Site};
use despina_tensor::{Result, bail};

#[derive(Debug)]
pub enum Control {
    /// Runs its first body if its input is true, and otherwise its second.
    If,
    Repeat(Repeat),
}

/// `Loop`, `Scan` and `SequenceMap`.
///
/// Its inputs are the most turns and the first condition, both optional, then the carried values,
/// then the scanned ones. Its outputs are the carried values, then the gathered ones.
#[derive(Debug)]
pub struct Repeat {
    /// Whether the body first takes the turn's number and the condition, and first gives the next
    /// condition.
    pub counted: bool,
    pub carried: usize,
    /// The body is given one part of each of these in a turn.
    pub scanned: Vec<Along>,
    /// The body gives one part of each of these in a turn.
    pub gathered: Vec<Along>,
}

/// How a value divides among the turns.
#[derive(Clone, Copy, Debug)]
pub enum Along {
    Axis { axis: i64, reversed: bool },
    Sequence,
}

/// The importer works out the outputs from the bodies, and the runtime knows these operators.
impl Op for Control {
    fn infer(&self, _: Operands) -> Result<Vec<Fact>> {
        bail!(Undecided, "its outputs are those of its bodies")
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        unreachable!("{self:?} has no kernel")
    }

    fn is_foldable(&self) -> bool {
        false
    }
}

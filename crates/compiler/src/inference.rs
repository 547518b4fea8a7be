//! What is known of an operator's outputs, when not even the ranks of its inputs may be.

use despina_ops::{Fact, Op, Operand, Operands, infer_with_values};
use despina_tensor::{Container, Dim, ErrorKind, Result, bail};

/// A run checks what was concluded, so a tensor of a higher rank gets an error at worst.
const HIGHEST_TRIED_RANK: usize = 8;

pub(crate) fn infer(op: &dyn Op, inputs: &[Option<&Fact>]) -> Result<Vec<Fact>> {
    let takes_any = op.eager().is_some_and(|eager| eager.takes_any_fact());
    let mut present = inputs.iter().flatten();
    let outputs = if takes_any || present.clone().all(|fact| fact.is_shaped()) {
        infer_with_values(op, Operands(inputs))
    } else if let Some(fact) = present.find(|fact| fact.container != Container::Tensor) {
        bail!(InvalidModel, "it takes tensors, and was given a {fact}");
    } else {
        across_ranks(op, inputs)
    };
    match outputs {
        Err(error) if error.kind() == ErrorKind::Undecided => {
            let types = Vec::from_iter(inputs.iter().map(|fact| Some((*fact)?.dtype)));
            Ok(op.types(&types).into_iter().map(Fact::unranked).collect())
        }
        other => other,
    }
}

/// Asks `question` once for each rank that the inputs of unknown rank might have.
pub(crate) fn try_ranks<T>(
    inputs: &[Option<&Fact>],
    question: impl Fn(Operands) -> T,
) -> impl Iterator<Item = T> {
    (0..=HIGHEST_TRIED_RANK).map(move |rank| {
        let mut symbols = (0..usize::MAX).rev().map(|index| Dim::symbol(index, ""));
        let stand_ins = Vec::from_iter(inputs.iter().map(|fact| match (*fact)? {
            fact if fact.ranked => Some(fact.clone()),
            fact => Some(Fact::new(fact.dtype, symbols.by_ref().take(rank).collect())),
        }));
        question(Operands(&Vec::from_iter(stand_ins.iter().map(Option::as_ref))))
    })
}

/// Whether [`try_ranks`] misses no case. It gives all the inputs of unknown rank the same one.
pub(crate) fn tries_all_ranks(op: &dyn Op, inputs: &[Option<&Fact>]) -> bool {
    let mut unranked = (0..inputs.len()).filter(|&i| inputs[i].is_some_and(|fact| !fact.ranked));
    unranked.clone().count() == 1 || unranked.all(|index| op.operand(index) == Operand::Planned)
}

/// What holds at every rank. A `Reshape` or a `Conv`, for one, makes the rank known again.
fn across_ranks(op: &dyn Op, inputs: &[Option<&Fact>]) -> Result<Vec<Fact>> {
    let (mut common, mut errors) = (None::<Vec<Fact>>, Vec::new());
    for outputs in try_ranks(inputs, |inputs| op.infer(inputs)) {
        match outputs {
            Ok(outputs) => {
                let so_far = common.as_ref().unwrap_or(&outputs).iter();
                common = Some(so_far.zip(&outputs).map(|(a, b)| sized_only(&join(a, b))).collect());
            }
            Err(error) if error.kind() == ErrorKind::Undecided => return Err(error),
            Err(error) => errors.push(error),
        }
    }
    let refusal = errors.iter().find(|error| error.kind() == ErrorKind::Unsupported);
    match (common, refusal, tries_all_ranks(op, inputs)) {
        (Some(outputs), _, true) => Ok(outputs),
        (None, Some(refusal), _) => Err(refusal.clone()),
        (None, None, true) => Err(errors.swap_remove(0)),
        _ => bail!(Undecided, "the ranks of its inputs are not known before the run"),
    }
}

/// What is true of both. They have the same type of element.
pub(crate) fn join(a: &Fact, b: &Fact) -> Fact {
    let optional = matches!(b.container, Container::OptionalTensor | Container::OptionalSequence);
    let container = if optional { b.container } else { a.container };
    if !(a.ranked && b.ranked && a.rank() == b.rank()) {
        return Fact::unranked(a.dtype).within(container);
    }
    let common = |(a, b): (&Dim, &Dim)| if a == b { a.clone() } else { Dim::unknown() };
    Fact::new(a.dtype, a.shape.iter().zip(&b.shape).map(common).collect()).within(container)
}

/// Forgets the sizes that are symbolic, for use where their symbols mean nothing.
pub(crate) fn sized_only(fact: &Fact) -> Fact {
    let shape = fact.shape.iter().map(|dim| dim.known().map_or_else(Dim::unknown, Dim::from));
    Fact { shape: shape.collect(), ..fact.like() }
}

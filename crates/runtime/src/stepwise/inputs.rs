//! Checks a run's inputs against the model's.

use despina_compiler::{Program, Slot};
use despina_tensor::{Bindings, Container, DType, Datum, DatumView, Result, ensure};

/// Gives the sizes of the open axes.
pub(super) fn check(program: &Program, inputs: &[DatumView]) -> Result<Bindings> {
    let mut shapes = Vec::new();
    for (&input, &slot) in inputs.iter().zip(&program.inputs) {
        let Slot { name, fact, .. } = &program.slots[slot];
        ensure!(
            fits(input, fact.container, fact.dtype),
            InvalidInput,
            "input {name:?} must be {}, not {}",
            fact.container.describe(fact.dtype),
            describe(input)
        );
        shapes.push(input.as_tensor().map_or(&[][..], |tensor| tensor.shape()));
    }
    program.bind(&shapes)
}

fn fits(input: DatumView, container: Container, dtype: DType) -> bool {
    let all = |items: &[Datum], container| {
        items.iter().all(|item| fits(DatumView::Datum(item), container, dtype))
    };
    match (container, input) {
        (
            Container::OptionalTensor | Container::OptionalSequence,
            DatumView::Datum(Datum::None),
        ) => true,
        (Container::Tensor | Container::OptionalTensor, _) => {
            input.as_tensor().is_ok_and(|tensor| tensor.dtype() == dtype)
        }
        (
            Container::Sequence | Container::OptionalSequence,
            DatumView::Datum(Datum::Sequence(items)),
        ) => all(items, Container::Tensor),
        (Container::MapSequence(keys), DatumView::Datum(Datum::Sequence(items))) => {
            all(items, Container::Map(keys))
        }
        (Container::Map(key_type), DatumView::Datum(Datum::Map { keys, values })) => {
            (keys.dtype(), values.dtype()) == (key_type, dtype)
                && keys.shape().len() == 1
                && keys.shape() == values.shape()
        }
        _ => false,
    }
}

fn describe(input: DatumView) -> String {
    match input {
        DatumView::Datum(Datum::Sequence(items)) => {
            let mut kinds =
                Vec::from_iter(items.iter().map(|item| describe(DatumView::Datum(item))));
            kinds.sort();
            kinds.dedup();
            format!(
                "sequence of {}",
                if kinds.is_empty() { "nothing".into() } else { kinds.join(" and ") }
            )
        }
        DatumView::Datum(Datum::Map { keys, values }) => format!("map from {keys:?} to {values:?}"),
        _ => input.as_tensor().map_or("nothing".into(), |tensor| tensor.dtype().to_string()),
    }
}

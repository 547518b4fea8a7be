//! Optionals. One that holds something is that datum itself.

use despina_tensor::{Container, DType, Datum, DatumView, Result, Tensor, bail, error};

use crate::eager::Unplanned;
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Eager, EagerCall, Fact, Operands};

#[derive(Debug)]
pub enum Optional {
    /// With the kind of its contents, for when there is no input.
    Wrap(Option<(Container, DType)>),
    HasElement,
    GetElement,
}

impl Optional {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        match attributes.any("type") {
            Some(Attribute::Type(container, dtype)) => Ok(Self::Wrap(Some((container, dtype)))),
            Some(_) => bail!(Unsupported, "attribute \"type\" must be a tensor or sequence type"),
            None => Ok(Self::Wrap(None)),
        }
    }
}

/// The answer is a constant unless the input is an optional.
pub fn has_element() -> Result<Form> {
    expanded(|g, inputs| match inputs[0] {
        Some(input) if is_optional(&g.fact(input)) => {
            g.apply("OptionalHasElement", Unplanned(Optional::HasElement), inputs)
        }
        input => Ok(vec![g.constant(boolean(input.is_some())?)?]),
    })
}

pub fn get_element() -> Result<Form> {
    expanded(|g, inputs| match inputs[0] {
        Some(input) if !is_optional(&g.fact(input)) => Ok(vec![input]),
        _ => g.apply("OptionalGetElement", Unplanned(Optional::GetElement), inputs),
    })
}

fn is_optional(fact: &Fact) -> bool {
    matches!(fact.container, Container::OptionalTensor | Container::OptionalSequence)
}

fn boolean(value: bool) -> Result<Tensor> {
    Tensor::from_bytes(DType::Bool, &[], &[value.into()])
}

impl Eager for Optional {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let output = match self {
            Self::Wrap(declared) => {
                let declared = declared.map(|(kind, dtype)| Fact::unranked(dtype).within(kind));
                let contents = inputs.get(0).map(Fact::like).or(declared).ok_or_else(|| {
                    error!(InvalidModel, "with no input, it needs the attribute \"type\"")
                })?;
                match contents.container {
                    Container::Tensor => contents.within(Container::OptionalTensor),
                    Container::Sequence => contents.within(Container::OptionalSequence),
                    _ => bail!(Unsupported, "an optional cannot hold {contents}"),
                }
            }
            Self::HasElement => Fact::sized(DType::Bool, &[]),
            Self::GetElement => inputs[0].like().within(match inputs[0].container {
                Container::OptionalTensor => Container::Tensor,
                Container::OptionalSequence => Container::Sequence,
                other => other,
            }),
        };
        Ok(vec![output])
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        let input = inputs.first().copied().flatten();
        Vec::from_iter(match self {
            Self::Wrap(declared) => input.or(declared.map(|(_, dtype)| dtype)),
            Self::HasElement => Some(DType::Bool),
            Self::GetElement => input,
        })
    }

    fn takes_any_fact(&self) -> bool {
        true
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let held = call.input(0).filter(|input| !matches!(input, DatumView::Datum(Datum::None)));
        let output = match (self, held) {
            (Self::HasElement, _) => boolean(held.is_some())?.into(),
            (_, Some(held)) => held.to_datum()?,
            (Self::Wrap(_), None) => Datum::None,
            (Self::GetElement, None) => bail!(InvalidInput, "the optional holds nothing"),
        };
        Ok(vec![output])
    }
}

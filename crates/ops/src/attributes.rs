//! A node's attributes, with a record of which of them its operator has read.

use despina_tensor::{Result, bail, error};

#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    /// Of a type that no operator here takes.
    Other,
}

pub struct Attributes {
    /// The version of the operator set that the node is written in.
    pub opset: i64,
    unread: Vec<(String, Attribute)>,
}

impl Attributes {
    pub fn new(opset: i64, attributes: Vec<(String, Attribute)>) -> Self {
        Self { opset, unread: attributes }
    }

    fn take<T>(
        &mut self,
        name: &str,
        kind: &str,
        convert: fn(Attribute) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(index) = self.unread.iter().position(|(key, _)| key == name) else {
            return Ok(None);
        };
        let value = convert(self.unread.remove(index).1);
        value.map(Some).ok_or_else(|| error!(InvalidModel, "attribute {name:?} must be {kind}"))
    }

    pub(crate) fn int(&mut self, name: &str) -> Result<Option<i64>> {
        self.take(name, "an integer", |value| match value {
            Attribute::Int(value) => Some(value),
            _ => None,
        })
    }

    pub(crate) fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }

    pub(crate) fn float(&mut self, name: &str) -> Result<Option<f32>> {
        self.take(name, "a float", |value| match value {
            Attribute::Float(value) => Some(value),
            _ => None,
        })
    }

    pub(crate) fn text(&mut self, name: &str) -> Result<Option<String>> {
        self.take(name, "a string", |value| match value {
            Attribute::Text(value) => Some(value),
            _ => None,
        })
    }

    pub(crate) fn ints(&mut self, name: &str) -> Result<Option<Vec<i64>>> {
        self.take(name, "a list of integers", |value| match value {
            Attribute::Ints(value) => Some(value),
            _ => None,
        })
    }

    /// A list that was an attribute before opset `since`, and is an input from then on.
    pub(crate) fn ints_before(&mut self, since: i64, name: &str) -> Result<Option<Vec<i64>>> {
        if self.opset < since { self.ints(name) } else { Ok(None) }
    }

    /// An attribute that nobody read would have been ignored, so it is an error.
    pub(crate) fn finish(self) -> Result<()> {
        match self.unread.first() {
            Some((name, _)) => {
                bail!(Unsupported, "attribute {name:?} is not supported in opset {}", self.opset)
            }
            None => Ok(()),
        }
    }
}

pub(crate) fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| error!(InvalidModel, "attribute {name:?} is missing"))
}

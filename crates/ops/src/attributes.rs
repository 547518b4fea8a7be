//! A node's attributes, with a record of which of them its operator has read.

use std::sync::Arc;

use despina_tensor::{Container, DType, Result, Tensor, bail, error};

#[derive(Clone, Debug)]
pub enum Attribute {
    Int(i64),
    Float(f32),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    Tensor(Arc<Tensor>),
    Type(Container, DType),
    /// Of a type that no operator here takes.
    Other,
}

pub struct Attributes {
    /// The version of the operator set that the node is written in.
    pub opset: i64,
    /// Which of its outputs the node has.
    pub outputs: Vec<bool>,
    /// For a random operator with no seed of its own. It differs from node to node.
    pub seed: u64,
    unread: Vec<(String, Attribute)>,
}

impl Attributes {
    pub fn new(opset: i64, attributes: Vec<(String, Attribute)>, outputs: Vec<bool>) -> Self {
        Self { opset, outputs, seed: 0, unread: attributes }
    }

    pub(crate) fn wants_output(&self, index: usize) -> bool {
        self.outputs.get(index) == Some(&true)
    }

    pub(crate) fn set_default(&mut self, name: &str, value: Attribute) {
        if self.unread.iter().all(|(key, _)| key != name) {
            self.unread.push((name.into(), value));
        }
    }

    pub(crate) fn any(&mut self, name: &str) -> Option<Attribute> {
        let index = self.unread.iter().position(|(key, _)| key == name)?;
        Some(self.unread.remove(index).1)
    }

    fn take<T>(
        &mut self,
        name: &str,
        kind: &str,
        convert: fn(Attribute) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.any(name).map(convert) else { return Ok(None) };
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

    pub(crate) fn floats(&mut self, name: &str) -> Result<Option<Vec<f32>>> {
        self.take(name, "a list of floats", |value| match value {
            Attribute::Floats(value) => Some(value),
            _ => None,
        })
    }

    pub(crate) fn texts(&mut self, name: &str) -> Result<Option<Vec<String>>> {
        self.take(name, "a list of strings", |value| match value {
            Attribute::Texts(value) => Some(value),
            _ => None,
        })
    }

    pub(crate) fn tensor(&mut self, name: &str) -> Result<Option<Arc<Tensor>>> {
        self.take(name, "a tensor", |value| match value {
            Attribute::Tensor(value) => Some(value),
            _ => None,
        })
    }

    /// An element type, given by its code.
    pub(crate) fn dtype(&mut self, name: &str) -> Result<Option<DType>> {
        self.int(name)?.map(crate::onnx_dtype).transpose()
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

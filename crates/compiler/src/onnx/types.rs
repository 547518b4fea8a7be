//! ONNX's descriptions of tensors, sequences, maps and optionals.

use despina_ops::{onnx_dtype, onnx_type_code};
use despina_tensor::{Container, DType, Result, bail, error};

use super::{HolderType, MapType, ShapeProto, TensorType, TypeProto};

impl TypeProto {
    /// What holds the elements, and their type.
    pub(super) fn read(&self) -> Result<(Container, DType)> {
        let inner = |held: &Option<Box<Self>>| {
            held.as_ref()
                .ok_or_else(|| error!(InvalidModel, "a container has no element type"))?
                .read()
        };
        let nested =
            || error!(Unsupported, "containers that are nested in this way are not supported");
        if let Some(tensor) = &self.tensor_type {
            Ok((Container::Tensor, onnx_dtype(tensor.elem_type.into())?))
        } else if let Some(sequence) = &self.sequence_type {
            match inner(&sequence.elem_type)? {
                (Container::Tensor, dtype) => Ok((Container::Sequence, dtype)),
                (Container::Map(keys), dtype) => Ok((Container::MapSequence(keys), dtype)),
                _ => Err(nested()),
            }
        } else if let Some(optional) = &self.optional_type {
            match inner(&optional.elem_type)? {
                (Container::Tensor, dtype) => Ok((Container::OptionalTensor, dtype)),
                (Container::Sequence, dtype) => Ok((Container::OptionalSequence, dtype)),
                _ => Err(nested()),
            }
        } else if let Some(map) = &self.map_type {
            match inner(&map.value_type)? {
                (Container::Tensor, dtype) => {
                    Ok((Container::Map(onnx_dtype(map.key_type.into())?), dtype))
                }
                _ => Err(nested()),
            }
        } else {
            bail!(Unsupported, "its type is no tensor, sequence, map or optional")
        }
    }

    pub(super) fn new(container: Container, dtype: DType, shape: Option<ShapeProto>) -> Self {
        let held = |container| Some(Box::new(Self::new(container, dtype, None)));
        let holder = |container| Some(HolderType { elem_type: held(container) });
        let mut this = Self::default();
        match container {
            Container::Sequence => this.sequence_type = holder(Container::Tensor),
            Container::MapSequence(keys) => this.sequence_type = holder(Container::Map(keys)),
            Container::OptionalTensor => this.optional_type = holder(Container::Tensor),
            Container::OptionalSequence => this.optional_type = holder(Container::Sequence),
            Container::Map(keys) => {
                let (key_type, value_type) = (onnx_type_code(keys), held(Container::Tensor));
                this.map_type = Some(MapType { key_type, value_type });
            }
            _ => this.tensor_type = Some(TensorType { elem_type: onnx_type_code(dtype), shape }),
        }
        this
    }
}

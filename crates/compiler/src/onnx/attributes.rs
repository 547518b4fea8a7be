//! The values of a node's attributes.

use despina_ops::{Attribute, onnx_type_code};
use despina_tensor::{Context, DType, Result, bail, error};

use super::tensors::utf8;
use super::{AttributeProto, NodeProto, TensorProto, Tensors};
use crate::Constant;

impl Tensors {
    /// It gives the node its own copy of each tensor, so that the node can outlive the file.
    pub(super) fn attributes(&mut self, node: &mut NodeProto) -> Result<Vec<(String, Attribute)>> {
        let read = |proto: &mut AttributeProto| {
            let value = self.attribute(proto).context(|| format!("attribute {:?}", proto.name))?;
            Ok((proto.name.clone(), value))
        };
        node.attribute.iter_mut().map(read).collect()
    }

    fn attribute(&mut self, proto: &mut AttributeProto) -> Result<Attribute> {
        if let Some(stored) = &mut proto.t {
            let tensor = self.constant(stored)?.tensor()?;
            **stored = TensorProto::holding(&tensor);
            return Ok(Attribute::Tensor(tensor));
        }
        if let Some(kind) = &proto.tp {
            return kind.read().map(|(container, dtype)| Attribute::Type(container, dtype));
        }
        Ok(match proto.kind {
            AttributeProto::FLOAT => Attribute::Float(proto.f),
            AttributeProto::INT => Attribute::Int(proto.i),
            AttributeProto::STRING => Attribute::Text(utf8(&proto.s)?),
            AttributeProto::FLOATS => Attribute::Floats(proto.floats.clone()),
            AttributeProto::INTS => Attribute::Ints(proto.ints.clone()),
            AttributeProto::STRINGS => Attribute::Texts(
                proto.strings.iter().map(|text| utf8(text)).collect::<Result<_>>()?,
            ),
            _ => Attribute::Other,
        })
    }

    /// The value of a `Constant` node.
    pub(super) fn literal(&mut self, attributes: &[AttributeProto]) -> Result<Constant> {
        let [attribute] = attributes else {
            bail!(InvalidModel, "it must have exactly one attribute")
        };
        let AttributeProto { name, f, i, s, t, floats, ints, strings, sparse_tensor, .. } =
            attribute;
        let missing = || error!(InvalidModel, "its value is no tensor");
        let mut proto = TensorProto::default();
        let (dtype, count) = match name.as_str() {
            "value" => return self.constant(t.as_ref().ok_or_else(missing)?),
            "sparse_value" => {
                return self.sparse_constant(sparse_tensor.as_ref().ok_or_else(missing)?);
            }
            "value_float" | "value_floats" => {
                proto.float_data = if name == "value_float" { vec![*f] } else { floats.clone() };
                (DType::F32, floats.len())
            }
            "value_int" | "value_ints" => {
                proto.int64_data = if name == "value_int" { vec![*i] } else { ints.clone() };
                (DType::I64, ints.len())
            }
            "value_string" | "value_strings" => {
                proto.string_data =
                    if name == "value_string" { vec![s.clone()] } else { strings.clone() };
                (DType::String, strings.len())
            }
            other => bail!(Unsupported, "attribute {other:?} is not supported"),
        };
        proto.data_type = onnx_type_code(dtype);
        proto.dims.extend(name.ends_with('s').then_some(count as i64));
        self.constant(&proto)
    }
}

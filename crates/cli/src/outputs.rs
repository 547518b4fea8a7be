//! An output of any kind as tensors, since a `.npy` file holds no sequence or map.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use despina::{Container, DType, Datum, Tensor};

pub struct Part {
    /// Follows the output's name. It is empty, or starts with a `%` that no encoded name has.
    pub suffix: String,
    pub tensor: Arc<Tensor>,
}

/// An empty sequence or optional has none.
pub fn parts(container: Container, datum: &Datum) -> Result<Vec<Part>> {
    let part =
        |suffix: &str, tensor: &Arc<Tensor>| Part { suffix: suffix.into(), tensor: tensor.clone() };
    Ok(match datum {
        Datum::Tensor(tensor) => vec![part("", tensor)],
        Datum::Map { keys, values } => vec![part("%keys", keys), part("%values", values)],
        Datum::Sequence(maps) if matches!(container, Container::MapSequence(_)) => {
            match maps.first() {
                Some(Datum::Map { keys, values }) => {
                    vec![
                        part("%keys", keys),
                        part("%values", &stack(maps, keys, values.dtype())?.into()),
                    ]
                }
                _ => Vec::new(),
            }
        }
        Datum::Sequence(items) => {
            let item = |(index, item): (usize, &Datum)| match item {
                Datum::Tensor(tensor) => Ok(part(&format!("%item{index}"), tensor)),
                _ => bail!("item {index} of the sequence is no tensor"),
            };
            items.iter().enumerate().map(item).collect::<Result<_>>()?
        }
        Datum::None => Vec::new(),
        _ => bail!("a .npy file cannot hold {}", container.describe("anything")),
    })
}

/// A row for each map. Those that a classifier gives all have the same keys.
fn stack(maps: &[Datum], shared_keys: &Arc<Tensor>, dtype: DType) -> Result<Tensor> {
    let mut bytes = Vec::new();
    for map in maps {
        let Datum::Map { keys, values } = map else { bail!("an item of the sequence is no map") };
        ensure!(Arc::ptr_eq(keys, shared_keys), "its maps do not share their keys");
        bytes.extend_from_slice(values.bytes());
    }
    Ok(Tensor::from_bytes(dtype, &[&[maps.len()], shared_keys.shape()].concat(), &bytes)?)
}

//! The attributes that the recurrent operators share.

use despina_kernels::{Cell, GateFunction};
use despina_tensor::{Result, bail, ensure, error};

use super::Layer;
use crate::Attributes;

impl Layer {
    pub fn read(cell: Cell, attributes: &mut Attributes) -> Result<Self> {
        let backwards: &[bool] = match attributes.text("direction")?.as_deref() {
            None | Some("forward") => &[false],
            Some("reverse") => &[true],
            Some("bidirectional") => &[false, true],
            Some(other) => bail!(InvalidModel, "there is no direction {other:?}"),
        };
        let functions = functions(cell, backwards.len(), attributes)?;
        let clip = attributes.float("clip")?;
        ensure!(clip.is_none_or(|clip| clip > 0.0), InvalidModel, "clip must be positive");
        let layout = attributes.int("layout")?.unwrap_or(0);
        ensure!(matches!(layout, 0 | 1), InvalidModel, "layout is {layout}, not 0 or 1");
        Ok(Self {
            cell,
            hidden: attributes.int("hidden_size")?,
            directions: backwards.iter().copied().zip(functions).collect(),
            clip,
            batch_first: layout == 1,
        })
    }
}

/// Those of each direction. A cell with fewer than three repeats its last.
fn functions(
    cell: Cell,
    directions: usize,
    attributes: &mut Attributes,
) -> Result<Vec<[GateFunction; 3]>> {
    let defaults: &[&str] = match cell {
        Cell::Simple => &["Tanh"],
        Cell::Gru { .. } => &["Sigmoid", "Tanh"],
        Cell::Lstm { .. } => &["Sigmoid", "Tanh", "Tanh"],
    };
    let (each, names) = (defaults.len(), attributes.texts("activations")?);
    let names = names
        .unwrap_or_else(|| defaults.repeat(directions).into_iter().map(String::from).collect());
    let (expected, found) = (each * directions, names.len());
    // The default that RNN's specification writes out has two, whatever the direction.
    let fits = found == expected || (cell, found) == (Cell::Simple, 2);
    ensure!(fits, InvalidModel, "it has {found} activations, and needs {expected}");
    let mut parameters = [
        attributes.floats("activation_alpha")?.unwrap_or_default().into_iter(),
        attributes.floats("activation_beta")?.unwrap_or_default().into_iter(),
    ];
    let all = names.iter().map(|name| function(name, &mut parameters));
    let all = all.collect::<Result<Vec<_>>>()?;
    Ok(all.chunks(each).map(|own| [0, 1, 2].map(|index| own[index.min(each - 1)])).collect())
}

/// A function takes from the lists only the parameters that it has.
fn function(
    name: &str,
    [alphas, betas]: &mut [impl Iterator<Item = f32>; 2],
) -> Result<GateFunction> {
    use GateFunction::*;
    let missing = || error!(InvalidModel, "the activation {name} needs an alpha and a beta");
    Ok(match &*name.to_ascii_lowercase() {
        "sigmoid" => Sigmoid,
        "tanh" => Tanh,
        "relu" => Relu,
        "softsign" => Softsign,
        "softplus" => Softplus,
        "leakyrelu" => LeakyRelu(alphas.next().unwrap_or(0.01)),
        "thresholdedrelu" => ThresholdedRelu(alphas.next().unwrap_or(1.0)),
        "elu" => Elu(alphas.next().unwrap_or(1.0)),
        "hardsigmoid" => HardSigmoid(alphas.next().unwrap_or(0.2), betas.next().unwrap_or(0.5)),
        "affine" => Affine(alphas.next().ok_or_else(missing)?, betas.next().ok_or_else(missing)?),
        "scaledtanh" => {
            ScaledTanh(alphas.next().ok_or_else(missing)?, betas.next().ok_or_else(missing)?)
        }
        _ => bail!(Unsupported, "the activation {name:?} is not supported"),
    })
}

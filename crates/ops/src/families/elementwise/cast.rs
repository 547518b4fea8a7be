//! Conversion between element types.

use despina_kernels::Conversion;
use despina_tensor::{DType, Result, bail, ensure};

use super::composed::{apply, of_first};
use super::narrow::Rounding;
use super::symbolic;
use super::text_cast::TextCast;
use crate::attributes::required;
use crate::builder::{Builder, Wire};
use crate::eager::Unplanned;
use crate::registry::{Form, kernel};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site};

#[derive(Clone, Copy, Debug)]
pub struct Cast {
    pub to: DType,
    /// This and the rounding concern floats of 8 bits alone.
    saturate: bool,
    rounding: Rounding,
}

impl Cast {
    pub fn to(to: DType) -> Self {
        Self { to, saturate: true, rounding: Rounding::Up }
    }

    fn read(attributes: &mut Attributes, to: DType) -> Result<Self> {
        let rounding = match attributes.text("round_mode")?.as_deref() {
            None | Some("up") => Rounding::Up,
            Some("down") => Rounding::Down,
            Some("nearest") => Rounding::Nearest,
            Some(other) => {
                bail!(InvalidModel, "round_mode is {other:?}, not \"up\", \"down\" or \"nearest\"")
            }
        };
        Ok(Self { to, saturate: attributes.flag("saturate", true)?, rounding })
    }

    pub(super) fn conversion(&self, from: DType) -> Conversion {
        Conversion { from, to: self.to, saturate: self.saturate, rounding: self.rounding }
    }

    fn add_to(self, g: &Builder, x: Wire) -> Result<Wire> {
        if (g.dtype(x) == DType::String) != (self.to == DType::String) {
            return apply(g, "Cast", Unplanned(TextCast(self)), [x]);
        }
        apply(g, "Cast", self, [x])
    }
}

pub(super) fn cast(attributes: &mut Attributes) -> Result<Form> {
    let to = required("to", attributes.dtype("to")?)?;
    let cast = Cast::read(attributes, to)?;
    of_first(move |g, x, _| cast.add_to(g, x))
}

pub(super) fn cast_like(attributes: &mut Attributes) -> Result<Form> {
    let cast = Cast::read(attributes, DType::F32)?;
    of_first(move |g, x, rest| {
        Cast { to: g.dtype(rest[0].expect("mandatory")), ..cast }.add_to(g, x)
    })
}

impl Op for Cast {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (from, to) = (inputs[0].dtype, self.to);
        let numeric = (from == DType::String) == (to == DType::String);
        ensure!(numeric, Unsupported, "{from} cannot be converted to {to} here");
        Ok(vec![symbolic::cast(&inputs[0], Fact::new(to, inputs[0].shape.clone()))?])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![self.to]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let conversion = self.conversion(site.inputs[0].dtype);
        Kernel::new(move |call| conversion.run(call.cpu, call.inputs.get(0), call.outputs[0]))
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

/// The same bits as another type.
#[derive(Debug)]
struct BitCast(DType);

pub(super) fn bit_cast(attributes: &mut Attributes) -> Result<Form> {
    kernel(BitCast(required("to", attributes.dtype("to")?)?))
}

impl Op for BitCast {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (from, to) = (inputs[0].dtype, self.0);
        ensure!(![from, to].contains(&DType::String), InvalidModel, "strings have no bits to cast");
        ensure!(
            from.bits() == to.bits(),
            InvalidModel,
            "{from} has {} bits, and {to} has {}",
            from.bits(),
            to.bits()
        );
        Ok(vec![Fact::new(to, inputs[0].shape.clone())])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![self.0]
    }

    fn prepare(&self, _: &Site, _: Host) -> Kernel {
        Kernel::new(|call| call.outputs[0].copy_from_slice(call.inputs.get(0)))
    }

    fn is_view(&self) -> bool {
        true
    }
}

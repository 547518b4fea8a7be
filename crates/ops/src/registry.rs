//! ONNX's names for our operators. Each family lists its own.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use despina_tensor::{Result, bail, ensure, error};

use crate::builder::{Builder, Sink, Wire};
use crate::eager::Unplanned;
use crate::families::FAMILIES;
use crate::upgrade::Upgrade;
use crate::{Attributes, Eager, Op};

/// The versions of the standard operator set whose meaning is known.
pub const OPSETS: RangeInclusive<i64> = 7..=29;
/// No kernel has more outputs.
pub const MAX_OUTPUTS: usize = 8;

pub(crate) const ML: &str = "ai.onnx.ml";
pub(crate) const MICROSOFT: &str = "com.microsoft";
pub(crate) const PREVIEW: &str = "ai.onnx.preview";
const DOMAINS: [(&str, RangeInclusive<i64>); 4] =
    [("", OPSETS), (ML, 1..=5), (MICROSOFT, 1..=1), (PREVIEW, 1..=1)];

/// The most inputs of an operator that takes any number, none of which may be absent.
pub(crate) const ANY: usize = usize::MAX;

/// A row of the registry, and of the table in `docs/operators.md`.
pub struct Operator {
    pub domain: &'static str,
    pub name: &'static str,
    /// Those up to the least are mandatory.
    inputs: RangeInclusive<usize>,
    read: fn(&mut Attributes) -> Result<Form>,
    /// For users: the types and attributes of the specification that it refuses.
    pub limits: &'static str,
}

impl Operator {
    pub(crate) const fn new(
        name: &'static str,
        inputs: RangeInclusive<usize>,
        read: fn(&mut Attributes) -> Result<Form>,
    ) -> Self {
        Self { domain: "", name, inputs, read, limits: "" }
    }

    pub(crate) const fn of(self, domain: &'static str) -> Self {
        Self { domain, ..self }
    }

    pub(crate) const fn limits(self, limits: &'static str) -> Self {
        Self { limits, ..self }
    }
}

/// It is given one entry for each input that the operator can have, and returns the outputs up to
/// the last that the node wants.
type Expansion = Box<dyn FnOnce(&Builder, &[Option<Wire>]) -> Result<Vec<Wire>>>;

pub(crate) enum Form {
    Own(Arc<dyn Op>),
    Expanded(Expansion),
}

/// An operator with a kernel of its own.
pub(crate) fn kernel(op: impl Op) -> Result<Form> {
    Ok(Form::Own(Arc::new(op)))
}

pub(crate) fn eager(op: impl Eager) -> Result<Form> {
    kernel(Unplanned(op))
}

/// An operator that is written in terms of others.
pub(crate) fn expanded(
    expansion: impl FnOnce(&Builder, &[Option<Wire>]) -> Result<Vec<Wire>> + 'static,
) -> Result<Form> {
    Ok(Form::Expanded(Box::new(expansion)))
}

pub fn operators() -> impl Iterator<Item = &'static Operator> {
    FAMILIES.iter().copied().flatten()
}

/// A node whose attributes have been read.
pub struct Definition {
    operator: &'static Operator,
    form: Form,
    upgrade: Upgrade,
}

/// `present` says which of its inputs the node has.
pub fn read(
    domain: &str,
    name: &str,
    mut attributes: Attributes,
    present: &[bool],
) -> Result<Definition> {
    static BY_NAME: LazyLock<HashMap<(&str, &str), &Operator>> =
        LazyLock::new(|| operators().map(|row| ((row.domain, row.name), row)).collect());
    let operator = *BY_NAME
        .get(&(domain, name))
        .ok_or_else(|| error!(Unsupported, "the operator is not supported"))?;
    check_opset(domain, attributes.opset)?;
    let mut present = present.to_vec();
    let upgrade = match domain {
        "" => Upgrade::new(name, &mut attributes, &mut present)?,
        _ => Upgrade::default(),
    };
    let form = (operator.read)(&mut attributes)?;
    attributes.finish()?;
    let (least, most, found) = (*operator.inputs.start(), *operator.inputs.end(), present.len());
    ensure!(found <= most, InvalidModel, "it has {found} inputs, and takes at most {most}");
    let mandatory = if most == ANY { found.max(least) } else { least };
    match (0..mandatory).find(|&index| present.get(index) != Some(&true)) {
        Some(index) => bail!(InvalidModel, "input {index} is missing"),
        None => Ok(Definition { operator, form, upgrade }),
    }
}

pub fn check_opset(domain: &str, opset: i64) -> Result<()> {
    let (_, known) =
        DOMAINS.iter().find(|(own, _)| *own == domain).expect("a domain of the registry");
    ensure!(
        known.contains(&opset),
        Unsupported,
        "opset {opset} is not among {} to {}",
        known.start(),
        known.end()
    );
    Ok(())
}

impl Definition {
    /// Adds the node to a graph, and gives its outputs.
    pub fn build(self, sink: &mut dyn Sink, inputs: &[Option<Wire>]) -> Result<Vec<Wire>> {
        self.add_to(&Builder::new(sink), inputs)
    }

    pub(crate) fn add_to(self, g: &Builder, inputs: &[Option<Wire>]) -> Result<Vec<Wire>> {
        let mut inputs = inputs.to_vec();
        self.upgrade.supply(g, &mut inputs)?;
        match self.form {
            Form::Own(op) => g.apply_shared(self.operator.name, op, &inputs),
            Form::Expanded(expansion) => {
                if *self.operator.inputs.end() != ANY {
                    inputs.resize(*self.operator.inputs.end(), None);
                }
                expansion(g, &inputs)
            }
        }
    }
}

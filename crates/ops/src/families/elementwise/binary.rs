//! Functions of two tensors, with broadcasting.

use std::array::from_fn;

use despina_kernels::{Broadcast, Pairwise, Walk, has_zero};
use despina_tensor::{DType, Error, Result, bail, ensure, error};

use super::{FLOATS, INTEGERS, NUMBERS, symbolic};
use crate::attributes::required;
use crate::fact::{broadcast, expect_broadcast_to, expect_shape};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site};

impl Op for Pairwise {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (a, b) = (&inputs[0], &inputs[1]);
        let supported = match self {
            Self::And | Self::Or | Self::Xor | Self::ShiftLeft | Self::ShiftRight => INTEGERS,
            Self::Equal => &[NUMBERS, &[DType::Bool, DType::String]].concat(),
            Self::NotEqual => FLOATS,
            _ => NUMBERS,
        };
        if *self != Self::Pow {
            a.expect_same_type(b)?;
        }
        inputs.present().try_for_each(|fact| fact.expect_type(supported))?;
        if *self == Self::PRelu {
            expect_broadcast_to(b, &a.shape)?;
            return Ok(vec![a.like()]);
        }
        let dtype = if self.compares() { DType::Bool } else { a.dtype };
        let output = Fact::new(dtype, broadcast(&a.shape, &b.shape)?);
        Ok(vec![symbolic::pairwise(*self, a, b, output)?])
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        Vec::from_iter(if self.compares() { Some(DType::Bool) } else { inputs[0] })
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (function, broadcast) = (*self, broadcast_of(site));
        let types = [0, 1].map(|index| site.inputs[index].dtype);
        Kernel::fallible(move |call| {
            let inputs = [call.inputs.get(0), call.inputs.get(1)];
            if function.divides() && types[1].is_integer() && has_zero(inputs[1], types[1].size()) {
                return Err(Binary::division_by_zero());
            }
            function.run(call.cpu, &broadcast, types, inputs, call.outputs[0]);
            Ok(())
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

pub(super) fn broadcast_of<const N: usize>(site: &Site) -> Broadcast<N> {
    let strides: [_; N] = from_fn(|index| site.broadcast_strides(index));
    let inputs = from_fn(|index| (&strides[index][..], site.inputs[index].dtype.size()));
    Broadcast::new(&site.stored_order(&site.outputs[0].sizes()), inputs)
}

pub(super) fn remainder(attributes: &mut Attributes) -> Result<Pairwise> {
    match attributes.int("fmod")? {
        None | Some(0) => Ok(Pairwise::Mod),
        Some(1) => Ok(Pairwise::Rem),
        Some(other) => bail!(InvalidModel, "fmod is {other}, not 0 or 1"),
    }
}

pub(super) fn shift(attributes: &mut Attributes) -> Result<Pairwise> {
    match &*required("direction", attributes.text("direction")?)? {
        "LEFT" => Ok(Pairwise::ShiftLeft),
        "RIGHT" => Ok(Pairwise::ShiftRight),
        other => bail!(InvalidModel, "direction is {other:?}, not \"LEFT\" or \"RIGHT\""),
    }
}

/// The arithmetic that fusions look for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
}

impl Binary {
    fn function(self) -> Pairwise {
        match self {
            Self::Add => Pairwise::Add,
            Self::Sub => Pairwise::Sub,
            Self::Mul => Pairwise::Mul,
            Self::Div => Pairwise::Div,
            Self::Pow => Pairwise::Pow,
        }
    }

    pub fn walk(site: &Site) -> Walk<2> {
        let shape = site.stored_order(&site.outputs[0].sizes());
        Walk::new(&shape, [&site.broadcast_strides(0), &site.broadcast_strides(1)])
    }

    pub fn division_by_zero() -> Error {
        error!(InvalidInput, "an integer is divided by zero")
    }
}

impl Op for Binary {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        self.function().infer(inputs)
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        self.function().prepare(site, host)
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

/// And, or, or exclusive or, of booleans.
#[derive(Debug)]
pub(super) struct Logic(pub Pairwise);

impl Op for Logic {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        for fact in inputs.present() {
            ensure!(fact.dtype == DType::Bool, InvalidModel, "it takes booleans, not {fact}");
        }
        let (a, b) = (&inputs[0], &inputs[1]);
        let output = Fact::new(DType::Bool, broadcast(&a.shape, &b.shape)?);
        Ok(vec![symbolic::pairwise(self.0, a, b, output)?])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        self.0.prepare(site, host)
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

/// The product of a gate and a value, which may not broadcast.
#[derive(Debug)]
pub(super) struct Gate;

impl Op for Gate {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        expect_shape("second input", &inputs[1], &inputs[0].shape)?;
        Pairwise::Mul.infer(inputs)?;
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        Pairwise::Mul.prepare(site, host)
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

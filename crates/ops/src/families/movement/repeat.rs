//! Operators that repeat their input.

use despina_kernels::Walk;
use despina_tensor::shape::List;
use despina_tensor::{DType, Dim, Result, Tensor, ensure};

use super::transpose::copy;
use super::{Relayout, list_length};
use crate::fact::{broadcast, decided, expect_shape};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site};

pub(super) fn constant_of_shape(attributes: &mut Attributes) -> Result<Form> {
    let value = match attributes.tensor("value")? {
        Some(value) => {
            let single = value.bytes().len() == value.dtype().size();
            ensure!(single, InvalidModel, "the value must have one element, not {value:?}");
            value.view().reshaped(&[]).to_tensor()?
        }
        None => Tensor::zeros(DType::F32, &[])?,
    };
    expanded(|g, inputs| g.apply("ConstantOfShape", Expand, &[Some(g.constant(value)?), inputs[0]]))
}

pub(super) fn expand(_: &mut Attributes) -> Result<Form> {
    expanded(|g, inputs| {
        let [input, shape] = [0, 1].map(|index| inputs[index].expect("mandatory"));
        // Exporters expand masks and indices to the shape that they have already.
        let (own, shape) = (g.fact(input), g.fact(shape));
        let idle =
            shape.ints().filter(|_| own.is_shaped() && shape.rank() == 1).is_some_and(|to| {
                let mut pairs = to.iter().rev().zip(own.shape.iter().rev());
                to.len() <= own.rank() && pairs.all(|(to, own)| to == own || to.known() == Some(1))
            });
        if idle { Ok(vec![g.op("Identity", [input])?]) } else { g.apply("Expand", Expand, inputs) }
    })
}

fn expect_no_negative(role: &str, list: &[Dim]) -> Result<()> {
    let negative = list.iter().any(|size| size.known().is_some_and(i64::is_negative));
    ensure!(!negative, InvalidModel, "the {role} {} must not be negative", List(list));
    Ok(())
}

#[derive(Debug)]
pub struct Expand;

impl Op for Expand {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        if let Some(shape) = decided(inputs.dims(1, "shape"))?.flatten() {
            expect_no_negative("shape", &shape)?;
            return Ok(vec![Fact::new(input.dtype, broadcast(&input.shape, &shape)?)]);
        }
        let length = list_length(&inputs[1], "shape")?;
        let mut output = Fact::of_rank(input.dtype, length.max(input.rank()));
        let pairs = output.shape.iter_mut().rev().zip(input.shape.iter().rev());
        for (from_the_end, (size, own)) in pairs.enumerate() {
            if from_the_end >= length || own.conflicts_with(&1.into()) {
                *size = own.clone();
            }
        }
        Ok(vec![output])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        copy(site, Relayout::walk(site))
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Planned }
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}

#[derive(Debug)]
pub(super) struct Tile;

impl Op for Tile {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        expect_shape("repeats", &inputs[1], &[Dim::of(input.rank())])?;
        let Some(repeats) = decided(inputs.dims(1, "repeats"))?.flatten() else {
            return Ok(vec![Fact::of_rank(input.dtype, input.rank())]);
        };
        expect_no_negative("repeats", &repeats)?;
        let shape = input.shape.iter().zip(&repeats).map(|(size, repeats)| size * repeats);
        Ok(vec![Fact::new(input.dtype, shape.collect())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let [own, tiled] =
            [&site.inputs[0], &site.outputs[0]].map(|x| site.stored_order(&x.sizes()));
        let shape = own.iter().zip(tiled).flat_map(|(&own, tiled)| [tiled / own, own]);
        let strides = site.broadcast_strides(0).into_iter().flat_map(|stride| [0, stride]);
        copy(site, Walk::new(&Vec::from_iter(shape), [&Vec::from_iter(strides)]))
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Moved } else { Operand::Planned }
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}
